"""What hipBLASLt's trace garbles: the name of i32, and scalars that are not floats."""

import cmath
import struct

from kernelsweep.importers.bench_keys import note_rounding
from kernelsweep.importers.fields import Fields

_SMALLEST_NORMAL = 2.0**-126


def with_i32_named(text: str) -> str:
    """It calls every type that it has no name for Invalid. Beside sums in i32, that is i32."""
    return text.replace("type=invalid", "type=r_32i") if "compute_32i" in text else text


def scalars(given: Fields, dtype: str, alpha: complex, beta: complex) -> tuple[complex, complex]:
    """For inputs of `dtype`. It prints a scalar's first four bytes as a float, whatever it is."""
    if dtype in ("f64", "c128"):
        # Those are the lowest bits of a double, and all zero for a number such as 1.
        beta = int(beta != 0)
        cause = "hipBLASLt's trace garbles an f64 alpha and beta; HIPBLASLT_LOG_MASK=32 does not"
        given.notes.append(f"{cause}: taken as 1 and {beta}")
        return 1, beta
    if dtype == "i8":
        return _integer(given, "alpha", alpha), _integer(given, "beta", beta)
    note_rounding(given, alpha, beta)
    return alpha, beta


def _integer(given: Fields, name: str, printed: complex) -> complex:
    if cmath.isnan(printed):
        given.notes.append(f"hipBLASLt's trace garbles a negative integer {name}: taken as -1")
        return -1
    if not 0 < printed.real < _SMALLEST_NORMAL:
        return printed
    bits: int = struct.unpack("i", struct.pack("f", printed.real))[0]
    return bits
