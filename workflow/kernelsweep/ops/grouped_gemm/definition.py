"""The keys and tensors of a grouped GEMM, and the plain GEMMs that it amounts to."""

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple

from kernelsweep.data.dtypes import DTYPES, DType
from kernelsweep.data.tensor import Tensor, packed_strides
from kernelsweep.ops.base import ParameterError, Problem, Scalars
from kernelsweep.ops.gemm import Gemm
from kernelsweep.ops.grouped_gemm.routing import EMPTY, ROUTING, group_sizes
from kernelsweep.ops.parameters import Shape, element_type, integer

PLAIN_SCALARS: Scalars = {"alpha": 1, "beta": 0}
_MOST_GROUPS = 2**16


class Run(NamedTuple):
    """Consecutive tokens of one group."""

    group: int
    start: int
    tokens: int


class Groups(Problem):
    headline: ClassVar = "m,k dtype"
    operands: ClassVar = ("x", "w")

    m: int = integer("Rows of each group's weights, and the width of y.", least=1)
    k: int = integer("Length of each dot product, and the width of x.", least=1)
    groups: int = integer("Number of groups. Given sizes imply it.", None, least=1)
    tokens: int = integer("Rows of x and y, over all groups. Given sizes imply it.", None, least=1)
    routing: str | Shape = ROUTING
    dtype: DType = element_type()

    def validate(self) -> None:
        if isinstance(self.routing, tuple):
            self._take_sizes(self.routing)
        for name, most in (("groups", _MOST_GROUPS), ("tokens", 2**31 - 1)):
            if (count := getattr(self, name)) is None:
                raise ParameterError(name, f"{name} must be given, unless routing has the sizes")
            if count > most:
                raise ParameterError(name, f"{name} is {count:,}, and may be at most {most:,}")
        if self.routing == EMPTY and self.groups < 3:
            cause = "leaves the first and the last group empty, so it needs 3 groups or more"
            raise ParameterError("routing", f"routing {EMPTY} {cause}")

    def _take_sizes(self, sizes: Shape) -> None:
        if self.groups not in (None, len(sizes)):
            cause = f"groups is {self.groups}, but routing gives the tokens of {len(sizes)}"
            advice = "; join the sizes in one word, such as 5x0x3" * (len(sizes) == 1)
            raise ParameterError("routing", cause + advice)
        if self.tokens not in (None, sum(sizes)):
            cause = f"the sizes in routing add up to {sum(sizes)}, but tokens is {self.tokens}"
            raise ParameterError("routing", cause)
        if not any(sizes):
            raise ParameterError("routing", "routing leaves every group empty")
        self.groups, self.tokens = len(sizes), sum(sizes)

    @cached_property
    def sizes(self) -> Shape:
        if isinstance(self.routing, tuple):
            return self.routing
        return group_sizes(self.routing, self.groups, self.tokens)

    @cached_property
    def runs(self) -> list[Run]:
        """One for each group that has tokens."""
        starts = itertools.accumulate(self.sizes[:-1], initial=0)
        return [run for run in map(Run, itertools.count(), starts, self.sizes) if run.tokens]

    def offsets(self, run: Run) -> Mapping[str, int]:
        """In bytes, of its part of each matrix."""
        m, k, size = self.m, self.k, self.dtype.size
        return {"x": run.start * k * size, "w": run.group * m * k * size, "y": run.start * m * size}

    def gemm(self, tokens: int, **more: object) -> Gemm:
        """A group's product. GEMM is column-major, so its A is w, its B is x and its D is y."""
        sizes = {"m": self.m, "n": tokens, "k": self.k, "workspace": self.workspace}
        return Gemm.of(**sizes, trans="TN", dtype=self.dtype.name, **more)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        def packed(name: str, dtype: DType, **axes: int) -> Tensor:
            shape = tuple(axes.values())
            strides = packed_strides(shape)
            return Tensor(name, "out" if name == "y" else "in", dtype, shape, strides, tuple(axes))

        return (
            packed("x", self.dtype, token=self.tokens, column=self.k),
            packed("w", self.dtype, group=self.groups, row=self.m, column=self.k),
            packed("offs", DTYPES["i32"], group=self.groups),
            packed("y", self.dtype, token=self.tokens, column=self.m),
        )

    @property
    def flops(self) -> int:
        return 2 * self.m * self.k * self.tokens

    @property
    def bytes_moved(self) -> int:
        elements = len(self.runs) * self.m * self.k + self.tokens * (self.m + self.k)
        return elements * self.dtype.size + 4 * self.groups
