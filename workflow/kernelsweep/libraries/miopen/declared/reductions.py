"""What miopen.h declares for `ops.reductions`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
