"""What each element of an output may hold."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kernelsweep.data.dtypes import Array, DType


class Claim(IntEnum):
    """`devices/kernels/elements.h` uses the same numbers."""

    GAP = 0
    """Between elements: the bits must stay as they were."""
    BETWEEN = 1
    NOT_FINITE = 2
    NOTHING = 3
    """The data can prove nothing here."""


class Images(NamedTuple):
    """An `Expected` on a device: the addresses of its arrays, each laid out as the output is."""

    reference: int
    low: int
    high: int
    claims: int
    scale: float
    unproved: int
    """The elements of which nothing is claimed."""


@dataclass(frozen=True)
class Expected:
    """Arrays in the output's shape. All but `claims` are of the output's own type.

    Rounding is monotonic, so a result within `error` of the true value before its last rounding
    lies between the rounded ends. That needs no allowance for the output type, and an error of
    zero gives the reference rounded once.
    """

    reference: Array
    low: Array
    high: Array
    claims: Array
    scale: float
    """The largest claimed magnitude, by which errors are divided."""

    @classmethod
    def within(
        cls, dtype: DType, value: Array, error: Array | None, claims: Array | None = None
    ) -> "Expected":
        """`value` is the true result; `error` bounds each of its parts, or None if it is exact."""
        parts = np.stack([value.real, value.imag], -1) if dtype.parts == 2 else value[..., None]
        size = np.abs(parts).max(-1)
        claims = np.full(value.shape, Claim.BETWEEN, np.uint8) if claims is None else claims.copy()
        with np.errstate(invalid="ignore", over="ignore"):
            fits = (size if error is None else size + error) <= dtype.largest
            # Beyond the type's range, libraries differ: some saturate, some give Inf or NaN.
            claims[(claims == Claim.BETWEEN) & ~fits] = Claim.NOTHING
            reference = low = high = dtype.pack(dtype.round_parts(parts))
            if error is not None:
                low = dtype.pack(dtype.round_parts(parts - error[..., None]))
                high = dtype.pack(dtype.round_parts(parts + error[..., None]))
        scale = float(size.max(initial=0, where=claims == Claim.BETWEEN))
        return cls(reference, low, high, claims, scale)
