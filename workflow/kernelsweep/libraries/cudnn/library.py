"""Convolution on cuDNN."""

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.base import Device
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec
from kernelsweep.libraries.cudnn.frontend import Frontend
from kernelsweep.libraries.cudnn.graph import graph_of
from kernelsweep.libraries.cudnn.plans import Plans
from kernelsweep.ops.base import Problem
from kernelsweep.ops.conv import Conv


class CuDnn(Library):
    variables = ("CUDNN", "NVIDIA_TF32_OVERRIDE")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        self._frontend = Frontend(device.stream)
        self.version, self.build = self._frontend.version, self._frontend.digest

    def open(self, problem: Problem) -> Catalogue:
        if not isinstance(problem, Conv):
            raise UnsupportedError(f"cuDNN has no {problem.op}")
        return Plans(self._frontend, graph_of(self._frontend, problem), problem.workspace)
