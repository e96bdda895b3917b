"""AdamW as Hugging Face's Transformers has it."""

from dataclasses import replace
from typing import ClassVar

from kernelsweep.data.bounded import Bounded
from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.formula import Values
from kernelsweep.ops.keys import key
from kernelsweep.ops.optimisers.base import Optimiser
from kernelsweep.ops.parameters import switch


class TransformersAdamW(Optimiser):
    """One step of Transformers' AdamW, in place.

    Unlike `adamw`, it adds `eps` before the bias correction and decays the weights after the step.
    """

    op: ClassVar = "transformersadamw"
    bases: ClassVar = bases("transformersadamw", "fp16")
    amp_base: ClassVar = "transformersampadamw"

    correct_bias: bool = key(
        replace(switch("Correct the moments for having started at 0."), default=True),
        "-c/correct_bias=1",
        read=codes(False, True),
    )

    def update(self, given: Values, grad: Bounded) -> Values:
        state, size = self.moments(given, grad), grad.constant(self.lr)
        if self.correct_bias:
            size *= self.correction(grad.constant(self.beta2)).sqrt()
            size /= self.correction(grad.constant(self.beta1))
        param = given["param"] - size * state["exp_avg"] / (state["exp_avg_sq"].sqrt() + self.eps)
        if self.weight_decay:
            param -= param * self.lr * self.weight_decay
        return state | {"param": param}
