"""What an op states for the formula checker. `ops/indexing/glu.py` is a whole example."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from kernelsweep.base.status import ENDS
from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import Array, DType
from kernelsweep.data.recipes import Given, Recipe
from kernelsweep.data.tensor import Tensor, packed_strides
from kernelsweep.ops.base import ParameterError, Problem
from kernelsweep.ops.formula.draw import Draw
from kernelsweep.ops.formula.slicing import NO_REPEATS, Repeats, Slicing
from kernelsweep.ops.formula.spikes import BOTH
from kernelsweep.ops.parameters import Shape, element_type, workspace_limit

Values = Mapping[str, Bounded]
"""By tensor name, each in its tensor's shape."""


class Definition(Problem):
    likely_share: ClassVar[float] = 1
    """How much of its worst-case error a 16-bit kernel is always allowed on an `ends` probe."""

    repeats: Repeats = NO_REPEATS

    dtype: DType = element_type()
    workspace: int = workspace_limit(2**28)

    @cached_property
    def data_key(self) -> str:
        return self.key_without("direction", "workspace")

    def axis(self, name: str, dim: int, rank: int) -> int:
        """For `validate`: a dimension that may count from the end."""
        if not -rank <= dim < rank:
            raise ParameterError(name, f"{name} {dim} is not one of {rank} dimensions")
        return dim % rank

    def tensor(
        self,
        name: str,
        role: Literal["in", "out", "inout"],
        shape: Shape,
        dtype: DType | None = None,
        order: Sequence[int] | None = None,
    ) -> Tensor:
        """Packed. `order` has its dimensions as they lie in memory, outermost first."""
        shape = shape or (1,)
        axes = tuple(f"dim {d}" for d in range(len(shape)))
        return Tensor(name, role, dtype or self.dtype, shape, packed_strides(shape, order), axes)

    @abstractmethod
    def compute(self, given: Values) -> Values:
        """Every output, from the inputs.

        One library reads a saved forward result and another works it out again. To allow both,
        work it out here and pass it through `Bounded.stored`.
        """

    def special_inputs(self, draw: Draw) -> Mapping[str, Bounded | Array]:
        """The inputs that cannot hold just anything: indices, variances, forward results."""
        return {}

    @property
    def end_probes(self) -> Mapping[str, Sequence[str]]:
        """By name, the ends of each reduction whose loss the probe must show."""
        return {ENDS: BOTH}

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        """The inputs that give each reduction's `ends` a large share; `spikes` makes such.

        The others are dense and near 1 in size. That is enough for short sums, and leaves long
        ones `inconclusive`.
        """
        return {}

    @property
    def exempt_reductions(self) -> Collection[str]:
        """Those that `compute` names but a kernel need not have, such as an earlier pass's."""
        return ()

    @property
    def slicing(self) -> Slicing:
        """Without it, the host works out a large problem's reference in full."""
        return Slicing()

    def resized(self, shape: Shape) -> Self:
        """For a sample, of which only the tensors' shapes matter, and not their strides."""
        return self.changed(shape=shape)

    def recipes(self, draw: Draw) -> dict[str, Recipe]:
        """For every input."""
        with np.errstate(all="ignore"):
            special = self.special_inputs(draw)
        recipes: dict[str, Recipe] = {}
        for t in (tensor for tensor in self.tensors if tensor.role != "out"):
            if (made := special.get(t.name)) is None:
                recipes[t.name] = draw.recipe(t.name, t.dtype, t.shape, draw.rng(t.name))
            else:
                values = made.value if isinstance(made, Bounded) else made
                recipes[t.name] = Given(t.dtype.real_elements(np.reshape(values, t.shape)))
        return recipes
