"""What the reductions share. Each sees `x` as rows, one for every element of its output."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.fill import generator
from kernelsweep.data.recipes import Given
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import Data, ParameterError
from kernelsweep.ops.formula import Formula
from kernelsweep.ops.keys import Shape

Improvement = Callable[[Array, np.random.Generator], Array]

_INDEX = DTYPES["i32"]


class Reduction(Formula):
    operands: ClassVar[tuple[str, ...]] = ("x",)
    fixed: ClassVar = {"-F/forw=1": "a reduction has only a forward pass"}

    shape: Shape

    @property
    @abstractmethod
    def reduced(self) -> Shape:
        """The dimensions, in rising order."""

    @abstractmethod
    def improvement(self, probe: str) -> Improvement | None:
        """What to make of a probe's rows, if a wrong kernel could pass on them as they are."""

    @property
    def kept(self) -> Shape:
        return tuple(d for d in range(len(self.shape)) if d not in self.reduced)

    @property
    def length(self) -> int:
        return math.prod(self.shape[d] for d in self.reduced)

    @property
    def out_shape(self) -> Shape:
        return tuple(self.shape[d] for d in self.kept)

    @property
    def index_tensor(self) -> Tensor:
        return self.tensor("indices", "out", self.out_shape, _INDEX)

    def require_indices_fit(self) -> None:
        if self.length > _INDEX.largest:
            raise ParameterError("shape", f"indices up to {self.length} do not fit i32")

    def rows(self, x: Array) -> Array:
        return x.transpose(self.kept + self.reduced).reshape(-1, self.length)

    def probe(self, name: str, seed: int) -> Data:
        data = super().probe(name, seed)
        if (improve := self.improvement(name)) is None:
            return data
        drawn = self.rows(data.arrays["x"]).astype(np.float64)
        rows = improve(drawn, generator(seed, self.data_key, "rows"))
        order = self.kept + self.reduced
        x = rows.reshape([self.shape[d] for d in order]).transpose(np.argsort(order))
        return Data({**data.recipes, "x": Given(self.dtype.real_elements(x))})
