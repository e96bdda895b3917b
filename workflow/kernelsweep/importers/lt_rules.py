"""Rules of cuBLASLt's and hipBLASLt's matmul that hold whichever log describes it."""

from collections.abc import Mapping

from kernelsweep.importers.base import SkipError
from kernelsweep.importers.fields import Fields

_COMPLEX = {"f32": "c64", "f64": "c128"}


def compute_type(types: Mapping[str, str], compute: str, narrowed_to: str | None) -> str:
    """A fast mode lets the library round wider inputs to `narrowed_to`."""
    inputs = {types["a"], types["b"]}
    if narrowed_to == "tf32" and inputs == {"f32"}:
        return "tf32"
    if narrowed_to and inputs & {"f32", "c64"}:
        raise SkipError(
            f"rounding {' and '.join(sorted(inputs))} to {narrowed_to} is not supported"
        )
    return _COMPLEX.get(compute, compute) if types["a"] in _COMPLEX.values() else compute


def refuse_scaled_c(given: Fields, scaled: bool, beta: object) -> None:
    if scaled and beta != 0:
        raise SkipError("a scale for C is not supported")
    if scaled:
        given.notes.append("the scale for C is left out: with beta 0 it has no effect")
