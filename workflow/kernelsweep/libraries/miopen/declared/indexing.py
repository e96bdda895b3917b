"""What miopen.h declares for `ops.indexing`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
