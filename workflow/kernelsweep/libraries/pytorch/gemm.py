"""PyTorch's call for GEMM."""

import torch

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.libraries.gemms import plain_gemm
from kernelsweep.libraries.pytorch.adapter import Step, Tensors, adapter
from kernelsweep.ops.gemm import Gemm


def _vet(problem: Gemm) -> None:
    *stored, compute = (each.name for each in plain_gemm(problem, "PyTorch").types)
    usual = "f32" if stored[0] in ("f16", "bf16") else stored[0]
    if len(set(stored)) > 1 or compute != usual or problem.types.a.kind == "int":
        raise UnsupportedError(f"PyTorch has no GEMM of {problem.types}")


@adapter(Gemm, vet=_vet)
def gemm(problem: Gemm, t: Tensors) -> Step:
    def operand(x: str, op: str) -> torch.Tensor:
        matrices = t[x] if op == "N" else t[x].mT if op == "T" else t[x].mH
        return matrices.expand(problem.batch, -1, -1)

    a, b = (operand(x, op) for x, op in zip("ab", problem.trans, strict=True))
    alpha, beta = t.scalars["alpha"], t.scalars["beta"]
    # It is row-major, so it computes D^T = op(B)^T op(A)^T.
    return lambda: {problem.output: torch.baddbmm(t["c"], b, a, alpha=alpha, beta=beta)}
