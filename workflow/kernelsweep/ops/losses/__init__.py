"""Loss functions."""

from kernelsweep.ops.losses.ctc import Ctc
from kernelsweep.ops.losses.margins import MultiMarginLoss, SoftMarginLoss

OPS = (Ctc, SoftMarginLoss, MultiMarginLoss)
