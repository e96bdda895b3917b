"""Ops over a sliding window."""

from kernelsweep.ops.windows.lrn import Lrn
from kernelsweep.ops.windows.pool import Pool

OPS = (Pool, Lrn)
