"""Ops that scale by statistics of their input."""

from kernelsweep.ops.normalisation.bnorm import BatchNorm
from kernelsweep.ops.normalisation.groupnorm import GroupNorm
from kernelsweep.ops.normalisation.layernorm import AddLayerNorm, LayerNorm, T5LayerNorm
from kernelsweep.ops.normalisation.softmax import Softmax

OPS = (Softmax, BatchNorm, LayerNorm, AddLayerNorm, T5LayerNorm, GroupNorm)
