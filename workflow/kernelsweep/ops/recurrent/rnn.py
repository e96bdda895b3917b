"""The two recurrent ops, which differ in how a batch's sequences are described."""

from typing import ClassVar

from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.keys import Shape, integer, integers, key, parse_integer, parse_integers, word
from kernelsweep.ops.parameters import choice
from kernelsweep.ops.recurrent.problem import BATCH_MAJOR, PACKED, STEP_MAJOR, Recurrent

_BATCH = integer("The number of samples.", least=1)
_STEPS = integer("The number of time steps.", least=1)
_INPUT_SIZE = integer("The width of `x`.", least=1)
_LENGTHS = integers(
    "Each sample's steps, such as `9x7x4`; the last one repeats. Without it, all have `steps`.",
    (),
    least=1,
)
_LAYOUTS = "Of `x` and `y`. `packed` is step by step with no padding; `TNC` is steps x batch"


def _lengths(batch_sizes: str, steps_text: str) -> str | None:
    """From the number of samples at each step, whose last entry holds for all later steps."""
    steps = parse_integer(steps_text, 1)
    counts = parse_integers(batch_sizes, 1)[:steps]
    if list(counts) != sorted(counts, reverse=True):
        raise ValueError("the batch must not grow from one step to the next")
    if len(set(counts)) <= 1:
        return None
    shorter = (sum(n > sample for n in counts) for sample in range(counts[-1], counts[0]))
    return word((steps,) * counts[-1] + tuple(shorter))


class Rnn(Recurrent):
    """A recurrent network over samples that are sorted longest first.

    `w` holds every matrix and bias in MIOpen's order. Its init mode is scaled down, or rounding
    errors would grow without bound over the steps. Padding in `y` and `dx` must be zero.
    """

    op: ClassVar = "rnn"
    bases: ClassVar = bases("rnn", "fp16")

    batch: int = key(_BATCH, "-n/batchsize=4", read=lambda text: text.partition(",")[0])
    steps: int = key(_STEPS, "-k/seq_len=1")
    input_size: int = key(_INPUT_SIZE, "-W/in_h=32")
    lengths: Shape = key(_LENGTHS, "-n/batchsize=4", "-k/seq_len=1", read=_lengths)
    layout: str = key(
        choice(f"{_LAYOUTS}.", "layout", [PACKED, STEP_MAJOR]),
        "-q/use_padding=0",
        read=codes(PACKED, STEP_MAJOR),
    )

    @property
    def longest_first(self) -> bool:
        return True


class RnnSeq(Recurrent):
    """As `rnn`, but padded samples may come in any order, and the batch may be outermost."""

    op: ClassVar = "rnn_seq"
    bases: ClassVar = bases("rnn_seq", "fp16")

    batch: int = key(_BATCH, "-n/batch_size=4")
    steps: int = key(_STEPS, "-k/seq_len=10")
    input_size: int = key(_INPUT_SIZE, "-W/in_vec=32")
    lengths: Shape = key(_LENGTHS, "-K/seq_len_array=", read=lambda text: text or None)
    layout: str = key(
        choice(f"{_LAYOUTS}, and `NTC` the reverse.", "layout", [PACKED, STEP_MAJOR, BATCH_MAJOR]),
        "-I/io_layout=1",
        read=codes(None, PACKED, STEP_MAJOR, BATCH_MAJOR),
    )
