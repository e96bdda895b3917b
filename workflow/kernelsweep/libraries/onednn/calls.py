"""How an op is told to oneDNN: one primitive, its arguments and its tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor, packed_strides
from kernelsweep.libraries.onednn.enums import Algorithm, Arg
from kernelsweep.ops.base import Problem

Tensors = dict[int, Tensor]
"""By `Arg`."""
Step = Callable[[Mapping[str, Array]], None]
"""Untimed work on the problem's tensors and the call's own, by name."""
_ROLES: dict[str, int] = {"x": Arg.SRC, "y": Arg.DST, "dx": Arg.DIFF_SRC, "dy": Arg.DIFF_DST}
_ROLES |= {"w": Arg.WEIGHTS, "dw": Arg.DIFF_WEIGHTS, "bias": Arg.BIAS}
_ROLES |= {"weight": Arg.WEIGHTS, "dweight": Arg.DIFF_WEIGHTS}


def packed(name: str, shape: Sequence[int], dtype: str = "f32") -> Tensor:
    """Under a name that the problem lacks, it is memory of the call's own, zero at first."""
    strides = packed_strides(shape)
    return Tensor(name, "inout", DTYPES[dtype], tuple(shape), strides, ("",) * len(shape))


def reshaped(tensor: Tensor, *shape: int) -> Tensor:
    """Another view of a tensor that has no gaps, with its elements in the order of memory."""
    return packed(tensor.name, shape, tensor.dtype.name)


def flat(tensor: Tensor) -> Tensor:
    return reshaped(tensor, tensor.elements)


def spare(tensor: Tensor) -> Tensor:
    """Memory of the call's own that is laid out alike, for a result that nobody asked for."""
    return replace(tensor, name=f"like_{tensor.name}")


def tensors_of(problem: Problem) -> dict[str, Tensor]:
    return {tensor.name: tensor for tensor in problem.tensors}


class Eltwise(NamedTuple):
    """A function of one element, with its `dnnl_alg_kind_t`."""

    algorithm: int
    alpha: float = 0
    beta: float = 0


class Sum(NamedTuple):
    """Adds this multiple of what the output held."""

    factor: float


class Binary(NamedTuple):
    """Combines the result with a tensor, which must also be among `Call.tensors`."""

    algorithm: int
    operand: Tensor


PostOp = Eltwise | Sum | Binary


def scaling(factor: float) -> list[PostOp]:
    """Nothing for 1, since some implementations take no post-ops."""
    return [] if factor == 1 else [Eltwise(Algorithm.LINEAR, factor)]


@dataclass(frozen=True)
class Call:
    primitive: str
    """X in `dnnl_X_primitive_desc_create`."""
    arguments: Sequence[object]
    """That function's, between the engine and the attributes.

    A tensor stands for its layout, a float for a C float, a tuple for `dnnl_dims_t`, a list for an
    array of layouts, and a call for the forward primitive that a backward one takes as its hint.
    A hint that has tensors is also run, once and untimed, for what the backward pass reads.
    """
    tensors: Mapping[int, Tensor]
    """By `Arg`. One whose dtype is not the problem's is converted, untimed."""
    offsets: Mapping[int, int] = field(default_factory=dict)
    """By `Arg`: how many bytes into the tensor of its name it starts."""
    post_ops: Sequence[PostOp] = ()
    scales: Mapping[int, float] = field(default_factory=dict)
    free_layouts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More ways to list solutions: their names' suffix, and the tensors that oneDNN lays out.

    The empty suffix takes the place of the first way, in which it lays out none.
    """
    before: Step | None = None
    """Fills the call's own tensors."""
    after: Step | None = None
    """Derives the outputs in `derived` from the call's own tensors."""
    derived: tuple[str, ...] = ()
    slow_references: bool = True
    """False where an implementation that is named `ref` is a serious one."""
    since: tuple[int, int] = (3, 0)
    """The first version of oneDNN that takes it."""

    @classmethod
    def of(cls, primitive: str, *arguments: object, **fields: Any) -> Self:
        """Its tensors are those among `arguments`, and their names tell their roles."""
        tensors = {_ROLES[each.name]: each for each in arguments if isinstance(each, Tensor)}
        return cls(primitive, arguments, tensors, **fields)

    @property
    def forward(self) -> Self | None:
        return next((each for each in self.arguments if isinstance(each, type(self))), None)
