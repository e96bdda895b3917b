"""What miopen.h declares for `ops.optimisers`."""

WORDS: dict[str, str] = {}
ENUMS: dict[str, int] = {}
