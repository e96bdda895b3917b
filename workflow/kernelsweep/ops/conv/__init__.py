"""Convolution, its gradients and what it may fuse."""

from kernelsweep.ops.conv.problem import Conv

OPS = (Conv,)

__all__ = ["OPS", "Conv"]
