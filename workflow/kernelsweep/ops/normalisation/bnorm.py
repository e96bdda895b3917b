"""Batch normalisation."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import DTYPES, Array, DType
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.channels import DIRECTION, LAYOUT, memory_order, read_sizes, require_rank
from kernelsweep.ops.draw import Draw
from kernelsweep.ops.ends.spikes import (
    faint,
    gain,
)
from kernelsweep.ops.flags import codes
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import Shape, element_type, key, sizes
from kernelsweep.ops.normalisation.statistics import (
    EPS,
    MEAN,
    VARIANCE,
    moment_spikes,
    moments,
    reciprocal_deviation,
)
from kernelsweep.ops.parameters import choice, switch

_PASS_FLAGS = ("-F/forw=0", "-b/back=0")
_DRIVER_EPS = 1e-3
_BASE_TYPES = {
    "": ("f32", "f32"),
    "fp16": ("f16", "f16"),
    "bfp16": ("bf16", "bf16"),
    "fp16fp32": ("f16", "f32"),
    "bfp16fp32": ("bf16", "f32"),
}
_read_switch = codes(False, True)


def _read_pass(forw: str, back: str) -> str:
    """MIOpenDriver runs one pass: forward if asked for both, and training if for neither."""
    forward, backward = codes("off", "training", "inference")(forw), _read_switch(back)
    if forward == "off":
        return "bwd" if backward else "training"
    return str(forward)


def _read_save(forw: str, back: str, save: str) -> bool:
    return bool(_read_switch(save)) and _read_pass(forw, back) != "inference"


def _read_running(forw: str, back: str, run: str) -> str:
    uses = {"training": "update", "inference": "read", "bwd": "none"}
    return uses[_read_pass(forw, back)] if _read_switch(run) else "none"


class BatchNorm(Formula):
    """`(x - mean) * rstd * weight + bias`, with statistics over the batch.

    The backward pass is that of training, and gives `dx`, `dweight` and `dbias`.
    """

    op: ClassVar = "bnorm"
    operands: ClassVar = ("x", "dy", "weight", "bias", "running_mean", "running_var")
    bases: ClassVar = {
        f"bnorm{suffix}": {"dtype": dtype, "stats_dtype": stats, "eps": _DRIVER_EPS}
        for suffix, (dtype, stats) in _BASE_TYPES.items()
    }
    fixed: ClassVar = dict.fromkeys(("-A/alpha=1.0", "-B/beta=0."), "batch norm does not blend")
    momentum: ClassVar = 0.1
    """The batch's share in the updated running statistics."""

    shape: Shape = key(
        sizes("N x C, and up to three more sizes."),
        *("-n/batchsize=32", "-c/in_channels=3", "-D/in_d=0", "-H/in_h=32", "-W/in_w=32"),
        read=read_sizes,
    )
    direction: str = key(
        DIRECTION, *_PASS_FLAGS, read=lambda *texts: "bwd" if _read_pass(*texts) == "bwd" else "fwd"
    )
    mode: str = key(
        choice(
            "Statistics for each channel, or for each element of an image.",
            "mode",
            ["spatial", "per_activation"],
        ),
        "-m/mode=0",
        read=codes("per_activation", "spatial"),
    )
    layout: str = key(LAYOUT, "-L/layout=", read=lambda text: LAYOUT.parse(text) if text else None)
    save: bool = key(
        switch("The forward pass writes `mean` and `rstd`, and the backward pass is given them."),
        *_PASS_FLAGS,
        "-s/save=0",
        read=_read_save,
    )
    running: str = key(
        choice(
            "Running statistics: training can `update` them; inference is to `read` them instead"
            " of the batch's.",
            "use of running statistics",
            ["none", "update", "read"],
        ),
        *_PASS_FLAGS,
        "-r/run=0",
        read=_read_running,
    )
    stats_dtype: DType = key(
        element_type(description="Of weight, bias and statistics: f32 or dtype. With f64, f64.")
    )
    eps: float = key(EPS)

    def settle(self) -> None:
        require_rank(self.shape, 2, 5)
        if self.stats_dtype not in (self.dtype, DTYPES["f32"]):
            cause = f"{self.stats_dtype.name} statistics do not go with {self.dtype.name}"
            raise ParameterError("stats_dtype", cause)
        if self.dtype.name == "f64":
            self.stats_dtype = DTYPES["f32"]
        if self.running == "read" and (self.save or self.direction == "bwd"):
            raise ParameterError("running", "inference saves nothing and has no backward pass")
        if self.direction == "bwd":
            self.running = "none"

    @cached_property
    def data_key(self) -> str:
        return self._key(without=("direction", "workspace", "save", "running"))

    @property
    def stats(self) -> DType:
        """The type of every tensor that is not of x's shape."""
        return self.dtype if self.dtype.name == "f64" else self.stats_dtype

    @property
    def axes(self) -> Shape:
        return (0, *range(2, len(self.shape))) if self.mode == "spatial" else (0,)

    @property
    def count(self) -> int:
        """The elements behind each mean."""
        return math.prod(self.shape[d] for d in self.axes)

    @property
    def stats_shape(self) -> Shape:
        return tuple(1 if d in self.axes else n for d, n in enumerate(self.shape))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        order = memory_order(self.layout, len(self.shape))

        def small(role: Literal["in", "out", "inout"], *names: str) -> list[Tensor]:
            return [self.tensor(x, role, self.stats_shape, self.stats, order) for x in names]

        def large(role: Literal["in", "out"], *names: str) -> list[Tensor]:
            return [self.tensor(x, role, self.shape, order=order) for x in names]

        saved = ("mean", "rstd") if self.save else ()
        if self.direction == "bwd":
            inputs = large("in", "x", "dy") + small("in", "weight", *saved)
            return *inputs, *large("out", "dx"), *small("out", "dweight", "dbias")
        running = ("running_mean", "running_var") if self.running != "none" else ()
        inputs = large("in", "x") + small("in", "weight", "bias")
        inputs += small("in" if self.running == "read" else "inout", *running)
        return *inputs, *large("out", "y"), *small("out", *saved)

    def special_inputs(self, draw: Draw) -> Mapping[str, Bounded]:
        if self.direction == "bwd" and self.save:
            mean, variance = moments(draw("x", self.shape), self.axes)
            return {"mean": mean, "rstd": reciprocal_deviation(variance, self.eps)}
        return {"running_var": abs(draw("running_var", self.stats_shape, self.stats))}

    @property
    def exempt_reductions(self) -> Collection[str]:
        return (MEAN, VARIANCE) if self.direction == "bwd" and self.save else ()

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        if self.running == "read":
            return {}
        x = moment_spikes(self.shape, self.axes, draw.rng("x"))
        names = ("bias", "running_mean", "running_var")
        added = {name: faint(np.abs(draw(name, self.stats_shape).value)) for name in names}
        # A `dy` in proportion to `x` would cancel in `dx`, and a large `dbias` would hide the mean.
        heights = np.abs(x) / gain(self.count)
        return {"x": x, "dy": np.where(heights % 2, heights, -heights / 2), **added}

    def compute(self, given: Values) -> Values:
        if self.running == "read":
            mean, variance = given["running_mean"], given["running_var"]
        else:
            mean, variance = moments(given["x"], self.axes)
        rstd = reciprocal_deviation(variance, self.eps)
        if self.direction == "bwd":
            return self._backward(given, mean.stored(self.stats), rstd.stored(self.stats))
        y = (given["x"] - mean) * rstd * given["weight"] + given["bias"]
        # Libraries also fold the statistics into one scale and one shift, which rounds otherwise.
        scale = rstd * given["weight"]
        y = y.either(given["x"] * scale + (given["bias"] - mean * scale))
        results = {"y": y, "mean": mean, "rstd": rstd}
        if self.running == "update":
            unbiased = variance * (self.count / max(self.count - 1, 1))
            for name, batch in (("running_mean", mean), ("running_var", unbiased)):
                results[name] = given[name] * (1 - self.momentum) + batch * self.momentum
        return results

    def _backward(self, given: Values, mean: Bounded, rstd: Bounded) -> Values:
        x, dy = given["x"], given["dy"]
        dbias = dy.terms("dbias", self.axes).sum(self.axes, keepdims=True)
        # Every term shares the statistics' errors, so these are applied to the sum. Term by term,
        # they would add up to more than the sum itself.
        true_mean, true_rstd = x.within(mean.value, 0), x.within(rstd.value, 0)
        products = dy * (x - true_mean) * true_rstd
        total = products.terms("dweight", self.axes).sum(self.axes, keepdims=True)
        shift = x.within(np.zeros(mean.shape), mean.error)
        dweight = (total - shift * dbias * true_rstd) * (rstd / true_rstd)
        inner = dy - dbias / self.count - (x - mean) * rstd * dweight / self.count
        return {"dx": inner * rstd * given["weight"], "dweight": dweight, "dbias": dbias}
