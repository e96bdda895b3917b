"""How an op is told to oneDNN: one primitive, its arguments and its tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import Problem

Step = Callable[[Mapping[str, Array]], None]
"""Untimed work on the problem's tensors and the call's own, by name."""


def packed_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def packed(name: str, shape: Sequence[int], dtype: str = "f32") -> Tensor:
    """Under a name that the problem lacks, it is memory of the call's own, zero at first."""
    axes = ("",) * len(shape)
    return Tensor(name, "inout", DTYPES[dtype], tuple(shape), packed_strides(shape), axes)


def reshaped(tensor: Tensor, *shape: int) -> Tensor:
    """Another view of a tensor that is packed with its last axis innermost."""
    return packed(tensor.name, shape, tensor.dtype.name)


def tensors_of(problem: Problem) -> dict[str, Tensor]:
    return {tensor.name: tensor for tensor in problem.tensors}


class Eltwise(NamedTuple):
    """A function of one element, with its `dnnl_alg_kind_t`."""

    algorithm: int
    alpha: float = 0
    beta: float = 0


@dataclass(frozen=True)
class Call:
    primitive: str
    """X in `dnnl_X_primitive_desc_create`."""
    arguments: Sequence[object]
    """That function's, between the engine and the attributes.

    A tensor stands for its layout, a float for a C float, a tuple for `dnnl_dims_t`, a list for an
    array of layouts, and a call for the forward primitive that a backward one takes as its hint.
    """
    tensors: Mapping[int, Tensor]
    """By `Arg`."""
    sum: float | None = None
    """The output starts as this multiple of what it held."""
    post_ops: Sequence[Eltwise] = ()
    scales: Mapping[int, float] = field(default_factory=dict)
    free_layouts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More ways to list solutions: their names' suffix, and the tensors that oneDNN lays out."""
    before: Step | None = None
    """Fills the call's own tensors."""
    after: Step | None = None
    """Derives the outputs in `derived` from the call's own tensors."""
    derived: tuple[str, ...] = ()
    slow_references: bool = True
    """False where an implementation that is named `ref` is a serious one."""

    @property
    def forward(self) -> Self | None:
        return next((each for each in self.arguments if isinstance(each, type(self))), None)
