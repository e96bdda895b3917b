"""The gradient of indexing."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.flags import bases
from kernelsweep.ops.formula import Draw, Formula, Values
from kernelsweep.ops.keys import Shape, integer, key, parse_integer, parse_shape, sizes, word

_SHAPE, _DIM = "-N/dinput=128x128", "-3/dims=0"
_ONE_INDEX = "getitem takes one list of indices, along one dimension, and no slices"


def _read_count(indices: str, dy: str, dx: str, dim: str) -> int:
    count, shape = parse_integer(indices, 1), list(parse_shape(dx))
    shape[parse_integer(dim) % len(shape)] = count
    if parse_shape(dy) != tuple(shape):
        raise ValueError(f"these indices give an output of {word(tuple(shape))}")
    return count


class GetItem(Formula):
    """The gradient of picking slices of `x` by index. Those of a repeated index are summed."""

    op: ClassVar = "getitem"
    operands: ClassVar = ("dy",)
    bases: ClassVar = bases("getitem", "fp16", "bfp16")
    fixed: ClassVar = {
        "-F/forw=0": "getitem has only a backward pass",
        **dict.fromkeys(
            ("-1/indexcount=1", "-2/dimcount=1", "-4/slicecount=0", "-5/slices=", "-6/offset=0"),
            _ONE_INDEX,
        ),
    }

    shape: Shape = key(sizes("Of `x` and `dx`."), _SHAPE)
    indices: int = key(
        integer("How many are drawn.", least=1),
        *("-D/indexs=128", "-O/doutput=128x128", _SHAPE, _DIM),
        read=_read_count,
    )
    dim: int = key(integer("The dimension that is indexed.", 0), _DIM)

    def settle(self) -> None:
        self.dim = self.axis("dim", self.dim, len(self.shape))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        picked = tuple(self.indices if d == self.dim else n for d, n in enumerate(self.shape))
        index = self.tensor("index", "in", (self.indices,), DTYPES["i32"])
        return self.tensor("dy", "in", picked), index, self.tensor("dx", "out", self.shape)

    def special_inputs(self, draw: Draw) -> Mapping[str, Array]:
        return {"index": draw.rng("index").integers(self.shape[self.dim], size=self.indices)}

    def compute(self, given: Values) -> Values:
        dy, index = given["dy"], given["index"].value.astype(np.intp)

        def scattered(slices: Array) -> Array:
            total = np.zeros(self.shape)
            np.add.at(np.moveaxis(total, self.dim, 0), index, np.moveaxis(slices, self.dim, 0))
            return total

        # Atomic adds come in any order, and each rounds a sum no larger than that of the sizes.
        adds = np.maximum(scattered(np.ones(dy.shape)) - 1, 0)
        error = adds * dy.arithmetic.unit * scattered(np.abs(dy.value))
        return {"dx": dy.within(scattered(dy.value), error)}
