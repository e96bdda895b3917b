"""MIOpen: convolution with all its solvers, and the other ops with the one that it chooses."""

import os

from kernelsweep.cache import digest
from kernelsweep.devices import rocm
from kernelsweep.devices.base import Device
from kernelsweep.devices.gpu import Gpu
from kernelsweep.errors import UnsupportedError
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec
from kernelsweep.libraries.miopen import databases
from kernelsweep.libraries.miopen.api import Calls
from kernelsweep.libraries.miopen.conv import Solvers
from kernelsweep.libraries.miopen.session import Handle, Session
from kernelsweep.ops.base import Problem
from kernelsweep.ops.conv.problem import Conv


class MiOpen(Library):
    variables = ("MIOPEN_",)

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        assert isinstance(device, Gpu)
        # In its default mode, Find stops at a database hit and leaves out most solvers.
        os.environ.setdefault("MIOPEN_FIND_MODE", "NORMAL")
        calls = Calls(spec.path or rocm.library_path("MIOpen"))
        self.version = f"MIOpen {calls.version()}"
        self.build = digest(calls.digest, databases.system_digest(calls.path, device.compiler.chip))
        folder = databases.make_private(digest(self.identity(), device.info.model), spec.env)
        # The user's own database may change between runs, so its answers are not kept.
        self._kept = None if databases.USER_DB in spec.env else folder
        self._handle = Handle(calls, device)

    def identity(self) -> dict[str, str]:
        private = {databases.USER_DB, databases.KERNEL_CACHE} - self.spec.env.keys()
        return {name: value for name, value in super().identity().items() if name not in private}

    def open(self, problem: Problem) -> Catalogue:
        session = Session(self._handle)
        try:
            if isinstance(problem, Conv):
                return Solvers(session, problem, self._kept)
            raise UnsupportedError(f"MIOpen is not run on {problem.op}")
        except BaseException:
            session.close()
            raise
