"""What miopen.h declares for `ops.losses`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
