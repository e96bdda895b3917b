"""The two families of fp8. hipBLASLt has one name for both, and a chip has only one of them.

A problem whose family is open goes by the OCP names until the device is known.
"""

import re

from kernelsweep.base.values import parse_choice
from kernelsweep.libraries.builds import has_fnuz
from kernelsweep.ops import problem_from_key

KEY = "fp8_family"
"""In a sweep's entry."""
FAMILIES = GIVEN, DEVICE = "given", "device"
OPEN_NAMES = frozenset({"f8_r", "bf8_r"})
NOTE = (
    "the file does not say which family of fp8 it means: "
    "a run takes its device's, which is fnuz on gfx90a and gfx942"
)

_TYPE = re.compile(r"\b(f8_e4m3|f8_e5m2)(?:_fnuz)?\b")


def settled(key: str, model: str) -> str:
    """The problem's key with this device's family."""
    if "f8_" not in key:
        return key
    changed = _TYPE.sub(r"\1_fnuz" if has_fnuz(model) else r"\1", key)
    return key if changed == key else problem_from_key(changed).key


def parse_family(value: object) -> str:
    return parse_choice(value, "fp8 family", FAMILIES)
