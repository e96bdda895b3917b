"""The margin losses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor, packed_strides
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.channels import DIRECTION
from kernelsweep.ops.formula import Formula, Slicing, Values
from kernelsweep.ops.formula.draw import Draw
from kernelsweep.ops.formula.spikes import SQUARED, SUMMED, gain, spike_rows, spikes
from kernelsweep.ops.parameters import Shape, choice, integer, integers, real, sizes, switch, word

_REDUCTION = choice("How the losses are combined.", "reduction", ["none", "sum", "mean"])
_NO_LOSS = 32
"""An `x` times `target` whose soft margin loss is too small to add up to anything."""


def _reduced(losses: Bounded, reduction: str, counts: Array | None) -> Bounded:
    if reduction == "none":
        return losses
    losses = losses.terms("the sum of the losses", None)
    return losses.sum(counts=counts) if reduction == "sum" else losses.mean(counts=counts)


def spread_strides(shape: Shape) -> Shape:
    """What the driver means by not contiguous."""
    first, *others = packed_strides(shape)
    return 2 * first, *others


class SoftMarginLoss(Formula):
    """log(1 + exp(-`x` * `target`)), for targets of 1 and -1. `dy` always has the shape of `x`."""

    op: ClassVar = "softmarginloss"
    operands: ClassVar = ("x", "dy")

    shape: Shape = sizes("Of `x`.")
    direction: str = DIRECTION
    reduction: str = _REDUCTION
    strides: Shape = integers("Of `x`, in elements. Without it, `x` is packed.", (), least=1)

    def validate(self) -> None:
        if self.strides in ((), packed_strides(self.shape)):
            self.strides = ()
            return
        if len(self.strides) != len(self.shape):
            cause = f"{len(self.strides)} strides do not fit {len(self.shape)} dimensions"
            raise ParameterError("strides", cause)
        span = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride < span:
                cause = f"with strides {word(self.strides)}, dimensions of x overlap"
                raise ParameterError("strides", cause)
            span += (size - 1) * stride

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        x, target = (self.tensor(name, "in", self.shape) for name in ("x", "target"))
        x = replace(x, strides=self.strides or x.strides)
        if self.direction == "fwd":
            reduced = self.shape if self.reduction == "none" else (1,)
            return x, target, self.tensor("y", "out", reduced)
        return x, target, self.tensor("dy", "in", self.shape), self.tensor("dx", "out", self.shape)

    @property
    def slicing(self) -> Slicing:
        """A mean's gradient sums nothing, but is divided by the number of terms."""
        every = [range(len(self.shape))]
        return Slicing(every) if self.reduction == "none" else Slicing(summed=every)

    def resized(self, shape: Shape) -> Self:
        return self.changed(shape=shape, strides=())

    @property
    def _terms(self) -> int:
        return math.prod(self.repeats.whole(self.shape))

    def special_inputs(self, draw: Draw) -> Mapping[str, Array]:
        return {"target": 2 * draw.rng("target").integers(2, size=self.shape, dtype=np.int8) - 1}

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        if self.direction == "bwd" or self.reduction == "none":
            # A gradient that is divided by the size must not underflow.
            size = min(self._terms, 2**14) if self.reduction == "mean" else 1
            return {"dy": draw("dy", self.shape).value * size}
        heights = spikes(
            self.shape, range(len(self.shape)), SUMMED, draw.rng("x"), repeats=self.repeats
        )
        # exp(11) is just within f16.
        margins = np.where(heights > 0, -heights * 7 / 8, _NO_LOSS)
        return {"x": margins * self.special_inputs(draw)["target"]}

    def compute(self, given: Values) -> Values:
        power = (-given["x"] * given["target"]).exp()
        # Libraries follow the formula as it is written, and overflow where this power does.
        power = power.where(power.high <= self.dtype.largest, np.inf)
        if self.direction == "fwd":
            return {"y": _reduced(power.log1p(), self.reduction, self.repeats.counts())}
        dx = -given["target"] * given["dy"] * (power / (1 + power))
        return {"dx": dx / self._terms if self.reduction == "mean" else dx}


class MultiMarginLoss(Formula):
    """For each sample, how far the other classes' scores come within a margin of its target's.

    The loss is `weight[target] * sum(max(0, margin - x[target] + x[other]) ** p) / classes`.
    """

    op: ClassVar = "multimarginloss"
    operands: ClassVar = ("x", "weight")

    shape: Shape = sizes("Of `x`: batch x classes.")
    direction: str = choice("The pass.", "direction", ["fwd"])
    reduction: str = _REDUCTION
    p: int = integer("The exponent: 1 or 2.", 1)
    margin: float = real("How far the target's score should lead.", 1)
    strided: bool = switch("Each input's outermost stride is doubled.")

    def validate(self) -> None:
        if len(self.shape) != 2:
            raise ParameterError("shape", f"expected batch x classes, got {word(self.shape)}")
        if self.p not in (1, 2):
            raise ParameterError("p", f"p must be 1 or 2, not {self.p}")

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        inputs = [
            self.tensor("x", "in", self.shape),
            self.tensor("target", "in", self.shape[:1], DTYPES["i32"]),
            self.tensor("weight", "in", self.shape[1:]),
        ]
        if self.strided:
            inputs = [replace(each, strides=spread_strides(each.shape)) for each in inputs]
        return *inputs, self.tensor("y", "out", self.shape[:1] if self.reduction == "none" else ())

    @property
    def slicing(self) -> Slicing:
        return Slicing([[0]]) if self.reduction == "none" else Slicing(summed=[[0]])

    def special_inputs(self, draw: Draw) -> Mapping[str, Array]:
        return {"target": draw.rng("target").integers(self.shape[1], size=self.shape[0])}

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        """A few classes come within the margin, and in only a few samples if these are added up."""
        (batch, classes), rng = self.shape, draw.rng("x")
        if classes == 1:
            return {}
        heights = spike_rows(batch, (classes - 1,), SQUARED, rng) * gain(classes)
        if self.reduction != "none":
            heights *= spikes((batch, 1), (0,), SQUARED, rng, repeats=self.repeats) > 0
        target = rng.integers(1, max(2, classes - 1), batch)
        x, others = np.zeros(self.shape), np.arange(classes) != target[:, np.newaxis]
        x[others] = (np.where(heights > 0, heights, -4 - abs(self.margin)) - self.margin).ravel()
        weight = np.abs(draw("weight", (classes,)).value) / 4 + 1
        return {"x": x, "target": target, "weight": weight}

    def compute(self, given: Values) -> Values:
        batch, classes = self.shape
        x, target = given["x"], given["target"].value.astype(int)[:, np.newaxis]
        own = x[np.arange(batch)[:, np.newaxis], target]
        terms = (self.margin - own + x).maximum(0) ** self.p * given["weight"][target] / classes
        others = np.arange(classes) != target
        losses = terms.where(others, 0).terms("the sum over classes", 1, present=others).sum(1)
        return {"y": _reduced(losses, self.reduction, self.repeats.counts(lambda x: x[:, 0]))}
