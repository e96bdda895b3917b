"""What miopen.h declares for `ops.recurrent`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
