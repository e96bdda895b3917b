"""A sweep's `budget`: a time with its unit."""

import re

from kernelsweep.base.errors import shown

_UNITS = {"s": 1, "min": 60, "h": 3600}
PATTERN = r"^([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([sS]|[mM][iI][nN]|[hH])$"
NO_BUDGET = "none"


def parse_budget(value: object) -> float | None:
    """In seconds."""
    if value is None or str(value).lower() == NO_BUDGET:
        return None
    found = re.fullmatch(PATTERN, value) if isinstance(value, str) else None
    if not found or not float(found[1]):
        expected = f"a time above 0, such as 90s, 10min or 1.5h, or {NO_BUDGET}"
        raise ValueError(f"expected {expected}, got {shown(value)}")
    return float(found[1]) * _UNITS[found[2].lower()]
