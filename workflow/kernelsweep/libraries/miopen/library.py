"""MIOpen: convolution with all its solvers, and the other ops with the one that it chooses."""

import os
from pathlib import Path

from kernelsweep.base.cache import digest, file_digest
from kernelsweep.devices import rocm
from kernelsweep.devices.base import Device
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec
from kernelsweep.libraries.miopen import databases
from kernelsweep.libraries.miopen.api import Calls
from kernelsweep.libraries.miopen.conv import Solvers
from kernelsweep.libraries.miopen.ops.adapter import Chosen
from kernelsweep.libraries.miopen.session import Handle, Session
from kernelsweep.ops.base import Problem
from kernelsweep.ops.conv import Conv


class MiOpen(Library):
    variables = ("MIOPEN_",)

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        # In its default mode, Find stops at a database hit and leaves out most solvers.
        os.environ.setdefault("MIOPEN_FIND_MODE", "NORMAL")
        calls = Calls(spec.path or rocm.library_path("MIOpen"))
        self.version = f"MIOpen {'.'.join(map(str, calls.release()))}"
        model, imported = device.info.model, spec.options.get("find_db")
        installed = databases.installed(calls.path, model)
        kernels = databases.kernel_libraries(calls.path, model)
        self.build = digest(calls.digest, databases.databases_digest([*installed, *kernels]))
        # Taken before the variables below are set, since those folders differ between machines.
        private = {databases.USER_DB, databases.KERNEL_CACHE} - spec.env.keys()
        self._identity = {k: v for k, v in super().identity().items() if k not in private}
        if imported:
            self._identity["find_db"] = file_digest(Path(imported))
        name = f"miopen/{digest(self._identity, model)}"
        folder = databases.make_private(name, spec.env)
        if imported:
            databases.overlay(folder / "system", installed, Path(imported), model)
        # The user's own database may change between runs, so its answers are not kept.
        self._kept = None if databases.USER_DB in spec.env else name
        self._handle = Handle(calls, device)

    def identity(self) -> dict[str, str]:
        return dict(self._identity)

    def open(self, problem: Problem) -> Catalogue:
        session = Session(self._handle)
        try:
            if isinstance(problem, Conv):
                return Solvers(session, problem, self._kept)
            return Chosen(session, problem)
        except BaseException:
            session.close()
            raise
