"""oneDNN 3 on the CPU: each implementation of a primitive is a solution."""

from collections.abc import Callable
from typing import Any

from kernelsweep.devices.base import Device
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec
from kernelsweep.libraries.onednn import (
    elementwise,
    indexing,
    normalisation,
    recurrent,
    reductions,
    windows,
)
from kernelsweep.libraries.onednn.api import Api
from kernelsweep.libraries.onednn.calls import Call
from kernelsweep.libraries.onednn.conv import convolution
from kernelsweep.libraries.onednn.matmul import Matmuls
from kernelsweep.libraries.onednn.primitives import Primitives
from kernelsweep.ops.base import Problem

CALLS: dict[str, Callable[[Any], Call]] = {
    "conv": convolution,
    "pool": windows.pool,
    "lrn": windows.lrn,
    "activ": elementwise.activ,
    "tensorop": elementwise.tensorop,
    "prelu": elementwise.prelu,
    "dropout": elementwise.dropout,
    "softmax": normalisation.softmax,
    "bnorm": normalisation.bnorm,
    "layernorm": normalisation.layernorm,
    "t5layernorm": normalisation.t5layernorm,
    "groupnorm": normalisation.groupnorm,
    "reduce": reductions.reduce,
    "reducecalculation": reductions.reducecalculation,
    "cat": indexing.cat,
    "glu": indexing.glu,
    "rnn": recurrent.network,
    "rnn_seq": recurrent.network,
}


class OneDnn(Library):
    variables = ("ONEDNN_", "DNNL_")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        self.api = Api(spec.path)
        self.version = "oneDNN " + ".".join(map(str, self.api.version))
        self.build = self.api.digest

    def open(self, problem: Problem) -> Catalogue:
        if problem.op in CALLS:
            return Primitives(self.api, problem, CALLS[problem.op](problem))
        return Matmuls(self.api, problem)
