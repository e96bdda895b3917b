"""GEMM on hipBLASLt."""

import ctypes
import functools
from collections.abc import Callable, Sequence

from kernelsweep.devices.base import Device
from kernelsweep.devices.gpu import Gpu
from kernelsweep.errors import UnsupportedError
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec, Solution
from kernelsweep.libraries.builds import build_of
from kernelsweep.libraries.candidates import Candidates, asked_first
from kernelsweep.libraries.gemms import any_gemm
from kernelsweep.libraries.hipblaslt.api import Algo, HeuristicResult, HipBlasLtApi
from kernelsweep.libraries.hipblaslt.candidates import describe
from kernelsweep.libraries.hipblaslt.names import Namer, tile_in
from kernelsweep.libraries.lt import LtMatmuls
from kernelsweep.ops.base import Problem

_HEURISTIC_COUNT = 32
_FIRST_FULL_COUNT = 4096
_FNUZ = ("gfx90", "gfx94")
"""Later chips have the OCP formats."""


class HipBlasLt(Library):
    variables = ("HIPBLASLT_", "TENSILE_")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        assert isinstance(device, Gpu)
        self._device, self._api = device, HipBlasLtApi(spec.path)
        file = self._api.file
        self._named = spec.options.get("kernel_names", True)
        self._namer = Namer(file.raw, self._api.handle)
        self.version = f"hipBLASLt {'.'.join(map(str, self._api.version))}"
        self.build = build_of("hipblaslt", file.path, device.compiler.chip)

    def identity(self) -> dict[str, str]:
        return super().identity() | ({} if self._named else {"kernel_names": "false"})

    def open(self, problem: Problem) -> Catalogue:
        gemm = any_gemm(problem, "hipBLASLt")
        # It takes both of these without complaint, and then computes something else.
        if gemm.epilogue.activation == "swish" and self._api.version < (1,):
            raise UnsupportedError("hipBLASLt has swish from version 1.0")
        chip = self._device.compiler.chip
        for name in (dtype.name for dtype in gemm.types):
            if name.startswith("f8") and name.endswith("fnuz") != chip.startswith(_FNUZ):
                raise UnsupportedError(f"{chip} has the other family of fp8, not {name}")
        return _Matmuls(self._api, self._device, problem, self._name)

    def _name(self, algo: Algo) -> str:
        return (self._named and self._namer.name(algo)) or f"index_{algo.index}"


class _Matmuls(LtMatmuls):
    def __init__(
        self, api: HipBlasLtApi, device: Gpu, problem: Problem, name: Callable[[Algo], str]
    ) -> None:
        super().__init__(api, device, problem)
        self._name = name

    def _with(
        self, known: dict[str, HeuristicResult], more: list[HeuristicResult]
    ) -> dict[str, HeuristicResult]:
        found = dict(known)
        for result in more:
            if not result.state:
                # Two indices with one name are one kernel with the same settings.
                found.setdefault(self._name(result.algo), result)
        return found

    @functools.cached_property
    def _heuristic(self) -> dict[str, HeuristicResult]:
        # An application asks for one, and a longer list need not start with the same.
        found = self._with({}, self.ask_heuristic(1) + self.ask_heuristic(_HEURISTIC_COUNT))
        if not found:
            raise UnsupportedError("hipBLASLt's heuristic finds no solution")
        return found

    @functools.cached_property
    def _all(self) -> dict[str, HeuristicResult]:
        """The C API has no call for it, but fills a long list with all that fit the problem."""
        count = _FIRST_FULL_COUNT
        while len(results := self.ask_heuristic(count)) == count:
            count *= 8
        return self._with(self._heuristic, results)

    def heuristic(self) -> list[str]:
        return list(self._heuristic)

    def all(self) -> list[str]:
        return list(self._all)

    def candidates(self, asked: Sequence[str]) -> Candidates | None:
        return describe(asked_first(self.all(), asked), self.gemm, self._device.multiprocessors)

    def prepare(self, name: str) -> Solution:
        result = self._heuristic.get(name) or self._all.get(name)
        if result is None:
            # A tuning file knows only the index, although we have the name.
            result = next((x for x in self._all.values() if f"index_{x.algo.index}" == name), None)
        if result is None:
            raise UnsupportedError("hipBLASLt does not list it for this problem")
        workspace = result.workspaceSize
        bind = functools.partial(self.bind, ctypes.addressof(result.algo), workspace)
        alignment = self.least_alignment()
        return Solution(bind, workspace, alignment, index=result.algo.index, tile=tile_in(name))
