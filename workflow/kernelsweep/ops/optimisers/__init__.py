"""Optimisers' steps."""

from kernelsweep.ops.optimisers.adam import Adam, AdamW
from kernelsweep.ops.optimisers.transformers import TransformersAdamW

OPS = (Adam, AdamW, TransformersAdamW)
