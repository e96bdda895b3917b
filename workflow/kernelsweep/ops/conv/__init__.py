"""Convolution, its gradients and what it may fuse."""

from kernelsweep.ops.conv.problem import Conv

OPS = ()

__all__ = ["OPS", "Conv"]
