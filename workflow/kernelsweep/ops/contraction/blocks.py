"""Block scales: factors of an operand that change along K, and so stand inside the sum."""

from typing import NamedTuple

import numpy as np

from kernelsweep.data.dtypes import DTYPES, E8M0, Array, DType
from kernelsweep.data.tensor import Tensor, packed_strides

MX = "mx"


class Block(NamedTuple):
    """The numbers that share a scale. A line is a row of op(A) or a column of op(B)."""

    lines: int
    depth: int
    dtype: DType
    """Of the scale."""

    def tensor(self, name: str, matrices: int, lines: int, k: int) -> Tensor:
        shape = matrices, -(-lines // self.lines), -(-k // self.depth)
        axes = "batch", "row", "block"
        return Tensor(name, "in", self.dtype, shape, packed_strides(shape), axes)

    def spread(self, scales: Array, lines: int, k: int) -> Array:
        """Each number's own, as [matrix, line, k]."""
        by_line = scales[:, np.arange(lines) // self.lines]
        return np.repeat(by_line, self.depth, -1)[..., :k]


BLOCKS = {
    "1x128": Block(1, 128, DTYPES["f32"]),
    "128x128": Block(128, 128, DTYPES["f32"]),
    MX: Block(1, 32, E8M0),
}
