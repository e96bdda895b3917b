"""MIOpen, through its C API."""

from kernelsweep import ops

OPS = tuple(name for name in ops.OPS if name != "gemm")
