"""Connectionist temporal classification."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from kernelsweep.data.bounded import Bounded, stack
from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.formula.draw import Draw
from kernelsweep.ops.lengths import full_list, shortest_list, total
from kernelsweep.ops.losses.alignments import align, end_logits
from kernelsweep.ops.parameters import Shape, choice, integer, integers

LOGITS, LOG_PROBABILITIES = "logits", "log_probabilities"
_MAXIMUM = "the maximum"


def _log_softmax(x: Bounded) -> Bounded:
    shifted = x - x.terms(_MAXIMUM, -1, -np.inf).max(-1, keepdims=True)
    return shifted - shifted.exp().terms("the sum over classes", -1).sum(-1, keepdims=True).log()


class Ctc(Formula):
    """Each sample's CTC `loss` and its gradient `dx`, in one call. `x` is steps x batch x classes.

    The labels are drawn at random, such that they fit into their sample's steps.
    """

    op: ClassVar = "ctc"
    operands: ClassVar = ("x",)
    # The result is the same whatever is subtracted first.
    exempt_reductions = (_MAXIMUM,)

    direction: str = choice("The pass.", "direction", ["fwd"])
    batch: int = integer("The number of samples.", least=1)
    classes: int = integer("The number of classes, with the blank.", least=2)
    lengths: Shape = integers(
        "Each sample's steps, such as `20x17`; the last one repeats.", least=1
    )
    label_lengths: Shape = integers(
        "Each sample's number of labels; the last one repeats.", least=1
    )
    blank: int = integer("The class of the blank.", 0, 0)
    mode: str = choice(
        "What `x` holds. With `log_probabilities`, `dx` is the gradient of the probabilities.",
        "mode",
        [LOGITS, LOG_PROBABILITIES],
    )

    def validate(self) -> None:
        if self.dtype.precision < DTYPES["f32"].precision:
            raise ParameterError("dtype", f"ctc takes f32 or f64, not {self.dtype.name}")
        if self.blank >= self.classes:
            cause = f"blank {self.blank} is not one of {self.classes} classes"
            raise ParameterError("blank", cause)
        self.lengths = shortest_list("lengths", self.lengths, self.batch)
        self.label_lengths = shortest_list("label_lengths", self.label_lengths, self.batch)
        for steps, labels in self._samples(max(len(self.lengths), len(self.label_lengths))):
            # With only one label to choose from, each repeats the last and needs a blank first.
            if steps < (needed := labels if self.classes > 2 else 2 * labels - 1):
                cause = f"{labels} labels need {needed} steps, but their sample has {steps}"
                raise ParameterError("label_lengths", cause)

    def _samples(self, count: int) -> list[tuple[int, int]]:
        lists = full_list(self.lengths, count), full_list(self.label_lengths, count)
        return list(zip(*lists, strict=True))

    @property
    def samples(self) -> list[tuple[int, int]]:
        """The steps and the number of labels of each."""
        return self._samples(self.batch)

    @property
    def shape(self) -> Shape:
        return max(self.lengths), self.batch, self.classes

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (
            self.tensor("x", "in", self.shape),
            self.tensor("labels", "in", (total(self.label_lengths, self.batch),), DTYPES["i32"]),
            self.tensor("loss", "out", (self.batch,)),
            self.tensor("dx", "out", self.shape),
        )

    def _labels(self, steps: int, count: int, rng: np.random.Generator) -> Array:
        kinds = self.classes - 1
        moves = rng.integers(1, max(kinds, 2), count)
        # Repeats take a branch of their own, so make some. Each needs a spare step.
        moves[1 + np.flatnonzero(rng.random(count - 1) < 1 / 4)[: steps - count]] = 0
        labels = (rng.integers(kinds) + moves.cumsum()) % kinds
        return np.asarray(labels + (labels >= self.blank))

    def special_inputs(self, draw: Draw) -> Mapping[str, Bounded | Array]:
        rng = draw.rng("labels")
        labels = np.concatenate([self._labels(*sample, rng) for sample in self.samples])
        if self.mode == LOGITS:
            return {"labels": labels}
        return {"labels": labels, "x": _log_softmax(draw("x", self.shape))}

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        rng, x = draw.rng("labels"), np.zeros(self.shape)
        labels = [self._labels(*sample, rng) for sample in self.samples]
        for sample, (steps, _) in enumerate(self.samples):
            x[:steps, sample] = end_logits(labels[sample], self.blank, steps, self.classes, rng)
        if self.mode == LOG_PROBABILITIES:
            x -= np.logaddexp.reduce(x, -1, keepdims=True)
        return {"x": x, "labels": np.concatenate(labels)}

    def compute(self, given: Values) -> Values:
        logarithms = _log_softmax(given["x"]) if self.mode == LOGITS else given["x"]
        ends = np.cumsum([count for _, count in self.samples])
        labels = np.split(given["labels"].value.astype(int), ends[:-1])
        losses, value, error = [], np.zeros(self.shape), np.zeros(self.shape)
        for sample, (steps, _) in enumerate(self.samples):
            own = logarithms[:steps, sample]
            loss, shares = align(own.terms("the steps", 0), labels[sample], self.blank)
            probabilities = own.exp()
            dx = probabilities - shares
            if self.mode == LOG_PROBABILITIES:
                # -shares / probabilities, as a library gets it that has only the logits' gradient.
                dx = dx / probabilities - 1
            losses.append(loss)
            value[:steps, sample], error[:steps, sample] = dx.value, dx.error
        return {"loss": stack(losses), "dx": logarithms.within(value, error)}
