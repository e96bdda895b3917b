"""Concatenation."""

from typing import ClassVar

from kernelsweep.data.bounded import concatenate
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.flags import bases
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import Shape, integer, integers, key, parse_integer, parse_shape, sizes

_NAMES = tuple(f"x{number}" for number in range(1, 9))
_DIM = "-d/dim=0"
_INPUTS = tuple(f"-{n}/input{n}={'2x32x128x128x128' * (n <= 2)}" for n in range(1, 9))


def _read_others(dim: str, *inputs: str) -> str:
    first, *others = (parse_shape(text) for text in (inputs[0], *filter(None, inputs[1:])))
    axis = parse_integer(dim) % len(first)
    for each in others:
        if len(each) != len(first) or any(n != first[d] for d, n in enumerate(each) if d != axis):
            raise ValueError(f"the inputs may differ only in dimension {axis}")
    return "x".join(str(each[axis]) for each in others) or "none"


class Cat(Formula):
    """Up to eight inputs, joined along one dimension."""

    op: ClassVar = "cat"
    operands: ClassVar = _NAMES
    bases: ClassVar = bases("cat", "fp16", "bfp16")
    fixed: ClassVar = {"-F/forw=1": "cat has only a forward pass"}

    shape: Shape = key(sizes("Of the first input."), _INPUTS[0])
    others: Shape = key(
        integers("The size of each further input along `dim`, such as 4x2.", least=1),
        _DIM,
        *_INPUTS,
        read=_read_others,
    )
    dim: int = key(integer("The dimension along which they are joined.", 0), _DIM)

    def settle(self) -> None:
        self.dim = self.axis("dim", self.dim, len(self.shape))
        if len(self.others) >= len(_NAMES):
            raise ParameterError("others", f"cat takes at most {len(_NAMES)} inputs")

    @property
    def inputs(self) -> dict[str, int]:
        """Each one's size along `dim`."""
        return dict(zip(_NAMES, (self.shape[self.dim], *self.others), strict=False))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        before, after = self.shape[: self.dim], self.shape[self.dim + 1 :]
        parts = (self.tensor(x, "in", (*before, n, *after)) for x, n in self.inputs.items())
        return *parts, self.tensor("y", "out", (*before, sum(self.inputs.values()), *after))

    def compute(self, given: Values) -> Values:
        return {"y": concatenate([given[name] for name in self.inputs], self.dim)}
