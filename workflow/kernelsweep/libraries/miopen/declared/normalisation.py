"""What miopen.h declares for `ops.normalisation`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
