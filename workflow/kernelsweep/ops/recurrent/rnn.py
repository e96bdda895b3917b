"""The two recurrent ops, which differ in how a batch's sequences are described."""

from typing import ClassVar

from kernelsweep.ops.parameters import choice
from kernelsweep.ops.recurrent.problem import BATCH_MAJOR, LAYOUTS, PACKED, STEP_MAJOR, Recurrent


class Rnn(Recurrent):
    """A recurrent network over samples that are sorted longest first.

    `w` holds every matrix and bias in MIOpen's order. Its init mode is scaled down, or rounding
    errors would grow without bound over the steps. Padding in `y` and `dx` must be zero.
    """

    op: ClassVar = "rnn"
    longest_first = True


class RnnSeq(Recurrent):
    """As `rnn`, but padded samples may come in any order, and the batch may be outermost."""

    op: ClassVar = "rnn_seq"

    # Again, so that they stay before `layout` in a problem's key.
    batch, steps = Recurrent.batch, Recurrent.steps
    input_size, lengths = Recurrent.input_size, Recurrent.lengths

    layout: str = choice(
        f"{LAYOUTS}, and `NTC` the reverse.", "layout", [PACKED, STEP_MAJOR, BATCH_MAJOR]
    )
