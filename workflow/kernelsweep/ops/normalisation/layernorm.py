"""Layer normalisation, with a fused addition, and in T5's form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.channels import DIRECTION, read_directions, read_sizes, read_tensor
from kernelsweep.ops.draw import Draw
from kernelsweep.ops.ends.spikes import (
    SQUARED,
    faint,
    spike_rows,
)
from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import Shape, integer, key, sizes
from kernelsweep.ops.normalisation.statistics import (
    AFFINE,
    EPS,
    EPS_FLAG,
    FORWARD,
    moment_spikes,
    moments,
    read_forward,
    reciprocal_deviation,
)

_DEFAULT_INPUT = "100x3x32x32"
_LOGGED_FLAGS = ("-n/batchsize=", "-c/in_channels=", "-D/in_d=", "-H/in_h=", "-W/in_w=")


def _read_shape(tensor: str, *logged: str) -> str:
    """MIOpen logs the sizes one by one, although its driver takes only a whole tensor."""
    if any(logged):
        if tensor != _DEFAULT_INPUT:
            raise ValueError("give the whole tensor or its sizes one by one, not both")
        return read_sizes(*logged)
    shape, layout = read_tensor(tensor)
    if layout != "NCHW":
        raise ValueError(f"{layout} cannot be honoured: the last dimension must be the innermost")
    return shape


_SHAPE = key(sizes("Of `x`."), f"-X/input={_DEFAULT_INPUT}", *_LOGGED_FLAGS, read=_read_shape)


class LayerNorm(Formula):
    """`(x - mean) * rstd`, over the last dimensions. It also writes `mean` and `rstd`."""

    op: ClassVar[str] = "layernorm"
    operands: ClassVar[tuple[str, ...]] = ("x", "weight", "bias")
    bases: ClassVar = bases("layernorm", "fp16", "bfp16")
    addends: ClassVar[tuple[str, ...]] = ("x",)

    shape: Shape = _SHAPE
    direction: str = key(FORWARD, "-F/forw=1", read=read_forward)
    dim: int = key(integer("The first of the normalised dimensions.", -1), "-o/normalized_dim=3")
    affine: bool = key(AFFINE, "-m/mode=0", read=codes(False, True))
    eps: float = key(EPS, EPS_FLAG)

    def settle(self) -> None:
        self.dim = self.axis("dim", self.dim, len(self.shape))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        outer, inner = self.shape[: self.dim], self.shape[self.dim :]
        return (
            *(self.tensor(name, "in", self.shape) for name in self.addends),
            *(self.tensor(name, "in", inner) for name in ("weight", "bias") if self.affine),
            self.tensor("y", "out", self.shape),
            *(self.tensor(name, "out", outer) for name in ("mean", "rstd")),
        )

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        x = moment_spikes(self.shape, tuple(range(self.dim, len(self.shape))), draw.rng("x"))
        dense = {name: np.rint(2 * draw(name, self.shape).value) for name in self.addends[1:]}
        bias = faint(draw("bias", self.shape[self.dim :]).value)
        return {"x": x - sum(dense.values()), **dense, "bias": bias}

    def compute(self, given: Values) -> Values:
        x = sum((given[name] for name in self.addends[1:]), given["x"])
        mean, variance = moments(x, tuple(range(self.dim, len(self.shape))))
        rstd = reciprocal_deviation(variance, self.eps)
        y = (x - mean) * rstd
        if self.affine:
            y = y * given["weight"] + given["bias"]
        return {"y": y, "mean": mean, "rstd": rstd}


class AddLayerNorm(LayerNorm):
    """`layernorm` of `x + x2`."""

    op: ClassVar = "addlayernorm"
    operands: ClassVar = ("x", "x2", "weight", "bias")
    bases: ClassVar = bases("addlayernorm", "fp16", "bfp16")
    addends: ClassVar = ("x", "x2")

    affine: bool = key(AFFINE, "-m/mode=2", read=codes(None, None, False, True))


class T5LayerNorm(Formula):
    """RMS norm: `x` over the root of its last dimension's mean square. It also writes `rstd`."""

    op: ClassVar = "t5layernorm"
    operands: ClassVar = ("x", "dy", "weight")
    bases: ClassVar = bases("t5layernorm", "fp16", "bfp16")

    shape: Shape = _SHAPE
    direction: str = key(DIRECTION, "-F/forw=0", read=read_directions)
    # miopenNormMode_t has 4 and 5. The driver's help says 5 and 6, but both give it a weight.
    affine: bool = key(
        replace(AFFINE, description="Multiply by `weight`."),
        "-m/mode=5",
        read=codes(None, None, None, None, False, True, True),
    )
    eps: float = key(replace(EPS, description="Added to the mean square."), EPS_FLAG)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        outer, inner = self.shape[:-1], self.shape[-1:]
        inputs = [self.tensor("x", "in", self.shape)]
        inputs += [self.tensor("weight", "in", inner)] * self.affine
        if self.direction == "fwd":
            return *inputs, self.tensor("y", "out", self.shape), self.tensor("rstd", "out", outer)
        inputs += [self.tensor("dy", "in", self.shape), self.tensor("rstd", "in", outer)]
        dweight = [self.tensor("dweight", "out", inner)] * self.affine
        return *inputs, self.tensor("dx", "out", self.shape), *dweight

    def _rstd(self, x: Bounded) -> Bounded:
        squares = (x * x).terms("the mean square", -1)
        return reciprocal_deviation(squares.mean(-1, keepdims=True), self.eps)

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        x = moment_spikes(self.shape, (len(self.shape) - 1,), draw.rng("x"))
        if self.direction == "fwd":
            return {"x": x}
        # Only a few rows add to `dweight`. Where `x` is 0, `dy` adds to no sum and can be dense.
        outer = self.shape[:-1]
        rows = spike_rows(1, outer, SQUARED, draw.rng("rows")).reshape(*outer, 1)
        dy = np.where(x == 0, draw("dy", self.shape).value, rows / 4)
        return {"x": x, "dy": dy, "weight": np.abs(draw("weight", self.shape[-1:]).value) / 4 + 1}

    def special_inputs(self, draw: Draw) -> Mapping[str, Bounded]:
        return {"rstd": self._rstd(draw("x", self.shape))} if self.direction == "bwd" else {}

    def compute(self, given: Values) -> Values:
        x, weight = given["x"], given.get("weight", 1)
        rstd = self._rstd(x)
        if self.direction == "fwd":
            return {"y": x * rstd * weight, "rstd": rstd}
        rstd, scaled = rstd.stored(self.dtype), given["dy"] * weight
        along = (scaled * x).terms("the mean of x dy", -1).mean(-1, keepdims=True)
        along = along * rstd * rstd * rstd
        dweight = (given["dy"] * x * rstd).reshape(-1, self.shape[-1]).terms("dweight", 0).sum(0)
        return {"dx": scaled * rstd - x * along, "dweight": dweight}
