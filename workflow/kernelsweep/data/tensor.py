"""A named, strided tensor, and its image: the bytes from its first element to its last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from kernelsweep.data.dtypes import Array, DType


@dataclass(frozen=True)
class Tensor:
    name: str
    role: Literal["in", "out", "inout"]
    dtype: DType
    shape: tuple[int, ...]
    """Outermost first, as in NumPy: a column-major matrix is (batch, columns, rows)."""
    strides: tuple[int, ...]
    """In elements. No two elements overlap."""
    axes: tuple[str, ...]
    """What to call each axis when saying where an output is wrong."""
    full_shape: tuple[int, ...] | None = None
    """As a solution sees it. Along an axis with a stride of 0, `shape` has only 1."""

    @cached_property
    def elements(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def span(self) -> int:
        """Elements from the first to the last, gaps included."""
        if not self.elements:
            return 0
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    @cached_property
    def nbytes(self) -> int:
        return self.span * self.dtype.size

    def view(self, image: Array) -> Array:
        """The tensor's elements within a flat array of `span` items."""
        strides = [step * image.itemsize for step in self.strides]
        return np.ndarray(self.shape, image.dtype, image.view(np.uint8), 0, strides)

    def image(self, elements: Array, gap_byte: int) -> Array:
        """`elements` laid out as in memory. Their items may be of any type."""
        packed = self.span == self.elements and list(self.strides) == sorted(self.strides)[::-1]
        if packed:
            return np.ascontiguousarray(elements).reshape(-1)
        image = np.full(self.span * elements.itemsize, gap_byte, np.uint8).view(elements.dtype)
        self.view(image)[...] = elements
        return image


def packed_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> tuple[int, ...]:
    """`order` has the dimensions as they lie in memory, outermost first."""
    order = order or range(len(shape))
    inner = (order[order.index(axis) + 1 :] for axis in range(len(shape)))
    return tuple(math.prod(shape[each] for each in axes) for axes in inner)
