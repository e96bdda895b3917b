"""The general reduction."""

from functools import partial
from typing import ClassVar

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import EXACT, ParameterError
from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.formula import Values
from kernelsweep.ops.keys import Shape, integers, key, real, sizes
from kernelsweep.ops.parameters import choice, switch
from kernelsweep.ops.reductions.base import Improvement, Reduction
from kernelsweep.ops.reductions.product import mostly_signs, product
from kernelsweep.ops.reductions.selection import select, without_ties, without_ties_in_size

MODES = ["sum", "prod", "min", "max", "amax", "mean", "norm1", "norm2"]
"""In the order of `miopenReduceTensorOp_t`."""
SELECTING = ("min", "max", "amax")


class Reduce(Reduction):
    """y = alpha mode(x) + beta y, over any dimensions. `amax` is the largest magnitude."""

    op: ClassVar = "reduce"
    operands: ClassVar = ("x", "y")
    bases: ClassVar = bases("reduce", "fp16", "fp64")
    fixed: ClassVar = {
        **Reduction.fixed,
        "-C/CompType=1": "reductions are computed in f32, or in f64 for f64 tensors",
    }

    shape: Shape = key(
        sizes("Of `x`."), "-D/DimLengths=100,60,16,240", read=lambda x: x.replace(",", "x")
    )
    dims: Shape = key(
        integers("The dimensions that are reduced, such as '0,2'.", (0,)), "-R/DimsToReduce=0,2"
    )
    # The driver's help gives "0,2" and "0,1" as the defaults of -O and -I, and reads both as 0.
    mode: str = key(choice("The reduction.", "mode", MODES), "-O/ReduceOp=0", read=codes(*MODES))
    indices: bool = key(
        switch("For min, max and amax: also give the place among the reduced elements."),
        "-I/IndicesUsed=0",
        read=codes(False, True),
    )
    propagate_nan: bool = key(
        switch("Passed to libraries that have a choice. Results that NaN reaches are not checked."),
        "-N/NanPropagation=0",
        read=codes(False, True),
    )
    alpha: float = key(real("The factor of the result.", 1), "-A/alpha=1.0")
    beta: float = key(real("The factor of `y`, which is not read if this is 0.", 0), "-B/beta=0.0")

    def settle(self) -> None:
        dims = [self.axis("dims", dim, len(self.shape)) for dim in self.dims]
        if not dims or len(set(dims)) < len(dims):
            raise ParameterError("dims", "dims must name at least one dimension, and none twice")
        self.dims = tuple(sorted(dims))
        self.indices &= self.mode in SELECTING
        if self.indices:
            self.require_indices_fit()

    @property
    def reduced(self) -> Shape:
        return self.dims

    @property
    def out_shape(self) -> Shape:
        return tuple(1 if d in self.dims else n for d, n in enumerate(self.shape))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        x = self.tensor("x", "in", self.shape)
        y = self.tensor("y", "inout" if self.beta else "out", self.out_shape)
        return (x, y, self.index_tensor) if self.indices else (x, y)

    @property
    def _rank(self) -> int:
        return 0 if self.mode == "min" else self.length - 1

    def improvement(self, probe: str) -> Improvement | None:
        if self.mode in SELECTING and probe == EXACT:
            return (
                without_ties_in_size if self.mode == "amax" else partial(without_ties, self._rank)
            )
        return mostly_signs if self.mode == "prod" else None

    def compute(self, given: Values) -> Values:
        rows = given["x"].moved(self.rows)
        if self.mode in SELECTING:
            results = select(abs(rows) if self.mode == "amax" else rows, self._rank)
        else:
            results = {"y": self._total(rows)}
        if self.alpha != 1:
            results["y"] *= self.alpha
        if self.beta:
            results["y"] += given["y"].reshape(-1) * self.beta
        return results

    def _total(self, rows: Bounded) -> Bounded:
        match self.mode:
            case "sum":
                return rows.sum(1)
            case "prod":
                return product(rows, self.dtype)
            case "mean":
                return rows.mean(1)
            case "norm1":
                return abs(rows).sum(1)
        return (rows * rows).sum(1).sqrt()
