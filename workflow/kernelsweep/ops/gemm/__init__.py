"""Column-major D = alpha op(A) op(B) + beta C."""

from kernelsweep.ops.gemm.problem import Gemm

__all__ = ["Gemm"]
