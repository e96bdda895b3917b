"""oneDNN 3 on the CPU: each implementation of a primitive is a solution."""

from collections.abc import Callable
from typing import Any

from kernelsweep.devices.base import Device
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec
from kernelsweep.libraries.onednn.api import Api
from kernelsweep.libraries.onednn.calls import Call
from kernelsweep.libraries.onednn.conv import convolution
from kernelsweep.libraries.onednn.matmul import Matmuls
from kernelsweep.libraries.onednn.primitives import Primitives
from kernelsweep.ops.base import Problem

CALLS: dict[str, Callable[[Any], Call]] = {"conv": convolution}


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
