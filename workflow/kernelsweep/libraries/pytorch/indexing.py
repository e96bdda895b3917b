"""PyTorch's calls for the ops that split, join and pick."""

import torch
from torch.nn import functional

from kernelsweep.libraries.pytorch.adapter import Step, Tensors, adapter, gradients
from kernelsweep.ops.indexing.glu import Glu


@adapter(Glu)
def glu(problem: Glu, t: Tensors) -> Step:
    def forward(x: torch.Tensor) -> torch.Tensor:
        return functional.glu(x, problem.dim)

    if problem.direction == "fwd":
        return lambda: {"y": forward(t["x"])}
    return gradients(forward, t["dy"], dx=t["x"])
