"""A kernel file as a library: each combination of its parameters is a solution."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from kernelsweep.cache import digest
from kernelsweep.devices.base import Device, Launch
from kernelsweep.devices.gpu import Gpu
from kernelsweep.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.base import Addresses, Catalogue, Library, LibrarySpec, Solution
from kernelsweep.libraries.kernel_file import geometry
from kernelsweep.libraries.kernel_file.host_compiler import HostCompiler, host_launcher
from kernelsweep.libraries.kernel_file.source import KernelSource, variants
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.gemm import Gemm

Launcher = Callable[[Sequence[bytes]], Launch]


class KernelFile(Library):
    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        self._source = KernelSource(Path(str(spec.path)))
        self.variants = variants(spec.options["parameters"])
        if isinstance(device, Gpu) != bool(spec.options["grid"]):
            raise UnsupportedError(
                "a kernel file on a GPU needs grid and block; for a C file, set device: cpu"
                if isinstance(device, Gpu)
                else "it has a grid and a block, but the device is the CPU"
            )
        self._builder: Gpu | HostCompiler = device if isinstance(device, Gpu) else HostCompiler()
        self.version = self._builder.compiler
        self.build = self._source.digest
        self._built: dict[str, object] = {}

    def identity(self) -> dict[str, str]:
        return {**super().identity(), "parameters": digest(list(self.variants), self.spec.options)}

    def open(self, problem: Problem) -> Catalogue:
        if not isinstance(problem, Gemm):
            raise UnsupportedError(f"a kernel file has no entry for {problem.op}")
        if problem.batch_mode == "pointers" or "C" in problem.trans:
            raise UnsupportedError("gemm() has no arguments for pointer arrays or conjugation")
        return _Variants(self, problem)

    def launcher(self, gemm: Gemm, parameters: Mapping[str, str]) -> Launcher:
        builder, folder = self._builder, self._source.path.parent
        text = self._source.translation_unit(gemm, parameters, host=not isinstance(builder, Gpu))
        if not isinstance(builder, Gpu):
            return functools.partial(host_launcher, builder.build(text, folder))

        if text not in self._built:
            self._built[text] = builder.load(builder.compile(text, [f"-I{folder}"]))("gemm")
        names = {name: int(value) for name, value in parameters.items() if value.isdecimal()}
        names |= {name: getattr(gemm, name) for name in geometry.SIZE_NAMES}
        try:
            grid, block = (
                geometry.dimensions(self.spec.options[x], names) for x in ("grid", "block")
            )
        except (ValueError, ZeroDivisionError) as error:
            raise LibraryError(f"grid or block: {error}") from None
        if min(grid) <= 0:
            return lambda _arguments: lambda: None  # No runtime launches an empty grid.
        return functools.partial(builder.launcher, self._built[text], grid, block)


class _Variants(Catalogue):
    def __init__(self, library: KernelFile, gemm: Gemm) -> None:
        self._library, self._gemm = library, gemm
        layouts = gemm.layouts.values()
        sizes = gemm.m, gemm.n, gemm.k, *(x.ld for x in layouts), gemm.batch
        self._sizes = [_long(size) for size in (*sizes, *(x.stride for x in layouts))]

    def heuristic(self) -> list[str]:
        return list(itertools.islice(self._library.variants, 1))

    def all(self) -> list[str]:
        return list(self._library.variants)

    def prepare(self, name: str) -> Solution:
        if name not in self._library.variants:
            raise UnsupportedError("the kernel file's parameters have no such combination")
        launcher = self._library.launcher(self._gemm, self._library.variants[name])
        return Solution(functools.partial(self._bind, launcher))

    def _bind(self, launcher: Launcher, addresses: Addresses, scalars: Scalars) -> Launch:
        gemm = self._gemm
        pointers = [_long(addresses[x]) for x in ("a", "b", "c", gemm.output)]
        factors = [gemm.types.compute.scalar(scalars[x]).tobytes() for x in ("alpha", "beta")]
        return launcher([*pointers, *factors, *self._sizes])


def _long(value: int) -> bytes:
    return np.int64(value).tobytes()
