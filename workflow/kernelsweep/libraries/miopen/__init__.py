"""MIOpen, through its C API."""

from kernelsweep import ops

OPS = ops.Ops(family for family in ops.FAMILIES if family != "gemm")
