"""Column-major D = alpha op(A) op(B) + beta C."""

from kernelsweep.ops.gemm.problem import Gemm

OPS = (Gemm,)

__all__ = ["OPS", "Gemm"]
