"""What miopen.h declares for `ops.elementwise`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
