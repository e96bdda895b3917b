"""rocBLAS's two backends, Tensile and hipBLASLt, and which of them an index belongs to."""

import re

from kernelsweep.libraries.builds import release_in

VARIABLE = "ROCBLAS_USE_HIPBLASLT"
FIRST_TENSILE = -11
"""From 5.0, Tensile's solutions count down from here, and positive indices are hipBLASLt's."""
_LAST_COUNTING_UP = (4, 4)


def tensile_counts_up(version: str, chip: str, variable: str | None) -> bool:
    """Whether positive indices are known to be Tensile's. Before 5.0 both backends have them."""
    if variable is not None:
        return variable == "0"
    return release_in(version)[:2] <= _LAST_COUNTING_UP and not chip.startswith("gfx12")


def tensile_index(index: int, *, counts_up: bool) -> int | None:
    """Tensile's own number, from 0, for an index of rocBLAS's."""
    if index <= FIRST_TENSILE:
        return FIRST_TENSILE - index
    return index - 1 if index > 0 and counts_up else None


def prefers_hipblaslt(model: str) -> bool:
    """Whether rocBLAS sends some GEMMs to hipBLASLt on this device, unless it is told not to."""
    return bool(re.search("gfx950|gfx12|MI300A", model))
