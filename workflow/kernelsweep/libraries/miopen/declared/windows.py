"""What miopen.h declares for `ops.windows`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
