"""Filling, scaling and combining tensors."""

from typing import ClassVar

import numpy as np

from kernelsweep.data.bounded import Arithmetic, Bounded
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import Shape, key, real, sizes
from kernelsweep.ops.parameters import choice

_BINARY = {
    "add": Bounded.__add__,
    "mul": Bounded.__mul__,
    "min": Bounded.minimum,
    "max": Bounded.maximum,
}


class TensorOp(Formula):
    """c = mode(alpha1 a, alpha2 b) + beta c.

    Modes `set` and `scale` have only `c`, which they fill with `value` or multiply by it.
    """

    op: ClassVar = "tensorop"
    operands: ClassVar = ("a", "b", "c")
    bases: ClassVar = bases("tensorop")
    fixed: ClassVar = {"-F/forw=1": "tensorop has only a forward pass"}

    shape: Shape = key(
        sizes("Of each tensor."), "-n/batchsize=64", "-c/in_channels=3", "-H/in_h=32", "-W/in_w=32"
    )
    mode: str = key(
        choice("The operation.", "mode", [*_BINARY, "set", "scale"]),
        "-o/tensor_op=0",
        read=codes("set", "scale", *_BINARY),
    )
    alpha1: float = key(real("The factor of `a`.", 1), "-A/alpha1=1")
    alpha2: float = key(real("The factor of `b`.", 1), "-B/alpha2=1")
    beta: float = key(real("The factor of `c`, which is not read if this is 0.", 0), "-G/beta=0")
    value: float = key(real("For set and scale.", 1), "-v/tensor_val=1")

    def settle(self) -> None:
        if self.mode in _BINARY:
            self.value = 1.0
        else:
            self.alpha1, self.alpha2, self.beta = 1.0, 1.0, 0.0

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        c = self.tensor("c", "inout" if self.beta or self.mode == "scale" else "out", self.shape)
        if self.mode not in _BINARY:
            return (c,)
        return self.tensor("a", "in", self.shape), self.tensor("b", "in", self.shape), c

    def compute(self, given: Values) -> Values:
        if self.mode == "set":
            ones = Bounded.exactly(np.ones(self.shape), Arithmetic.of(self.dtype, loose=False))
            return {"c": ones * self.value}
        if self.mode == "scale":
            return {"c": given["c"] * self.value}
        result = _BINARY[self.mode](given["a"] * self.alpha1, given["b"] * self.alpha2)
        return {"c": result + given["c"] * self.beta if self.beta else result}
