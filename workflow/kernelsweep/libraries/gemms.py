"""What the GEMM libraries ask of a problem before they look at its types."""

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.ops.base import Problem
from kernelsweep.ops.gemm import Gemm


def any_gemm(problem: Problem, library: str) -> Gemm:
    if not isinstance(problem, Gemm):
        raise UnsupportedError(f"{library} has no {problem.op}")
    return problem


def plain_gemm(problem: Problem, library: str) -> Gemm:
    gemm = any_gemm(problem, library)
    if gemm.epilogue:
        raise UnsupportedError(f"{library} is not run with an epilogue ({gemm.epilogue})")
    return gemm
