"""From a kernel file and one combination of its parameters to something that can be launched."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kernelsweep.base.cache import digest
from kernelsweep.base.errors import LibraryError, UnsupportedError, recast
from kernelsweep.devices.base import Device, Launch
from kernelsweep.devices.compiler import Program
from kernelsweep.devices.gpu import Geometry, Gpu, Kernel
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.libraries.kernel_file import glue
from kernelsweep.libraries.kernel_file.call import Call
from kernelsweep.libraries.kernel_file.host_compiler import HostCompiler, host_launcher
from kernelsweep.libraries.kernel_file.source import KernelSource, read_kernel_file

IMAGE_SUFFIXES = (".co", ".hsaco", ".cubin")
# An ELF file, or clang's bundle of them, plain or compressed.
_IMAGE_STARTS = (b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")

Parameters = Mapping[str, str]
Launcher = Callable[[Geometry, Sequence[bytes]], Launch]


class Builder(ABC):
    version: str
    digest: str

    @abstractmethod
    def compile(self, call: Call, parameters: Parameters) -> object:
        """Into the cache. Several threads may call it at once."""

    @abstractmethod
    def launchers(self, call: Call, parameters: Parameters) -> list[Launcher]:
        """One for each pass."""

    def may_define(self, name: str) -> bool:
        return True


def builder_for(device: Device, spec: LibrarySpec) -> Builder:
    path, options = Path(str(spec.path)), spec.options
    folders, flags = list(map(Path, options.get("include", []))), options.get("flags", [])
    values = [value for each in options.get("parameters", {}).values() for value in each] + flags
    if not isinstance(device, Gpu):
        if options.get("grid"):
            raise UnsupportedError("it has a grid and a block, but the device is the CPU")
        return _HostSource(KernelSource(path, folders, values), flags)
    if not options.get("grid"):
        advice = "for a C file, set device: cpu"
        raise UnsupportedError(f"a kernel file on a GPU needs grid and block; {advice}")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return _GpuImage(device, path)
    return _GpuSource(device, KernelSource(path, folders, values), flags)


class _HostSource(Builder):
    def __init__(self, source: KernelSource, flags: Sequence[str]) -> None:
        self._source, self._flags, self._compiler = source, flags, HostCompiler()
        self.version, self.digest = self._compiler.version, source.digest

    def may_define(self, name: str) -> bool:
        return self._source.mentions(name)

    def compile(self, call: Call, parameters: Parameters) -> Path:
        text = self._source.translation_unit(call.signature, parameters, host=True)
        return self._compiler.compile(
            text + glue.host_entry(call), self._source.folders, self._flags
        )

    def launchers(self, call: Call, parameters: Parameters) -> list[Launcher]:
        launcher = host_launcher(self.compile(call, parameters))
        return [lambda _geometry, arguments: launcher(arguments)]


class _OnGpu(Builder):
    def __init__(self, device: Gpu) -> None:
        self._device = device
        self._module = functools.cache(self._load)

    @abstractmethod
    def compile(self, call: Call, parameters: Parameters) -> Program: ...

    def _load(self, image: bytes) -> Callable[[str], Kernel]:
        architecture = self._device.compiler.architecture
        with recast(LibraryError, LibraryError, f"does not load on {architecture}: "):
            return self._device.load(image)

    def launchers(self, call: Call, parameters: Parameters) -> list[Launcher]:
        program = self.compile(call, parameters)
        find = self._module(program.image)

        def launcher(entry: str) -> Launcher:
            with recast(LibraryError, LibraryError, f"has no kernel named {entry}: "):
                kernel = find(program.symbols.get(entry, entry))
            return functools.partial(self._device.launcher, kernel)

        return [launcher(each.entry_for(parameters)) for each in call.passes]


class _GpuSource(_OnGpu):
    def __init__(self, device: Gpu, source: KernelSource, flags: Sequence[str]) -> None:
        super().__init__(device)
        self._source, self._flags = source, flags
        self.version, self.digest = device.compiler.version, source.digest

    def may_define(self, name: str) -> bool:
        return self._source.mentions(name)

    def compile(self, call: Call, parameters: Parameters) -> Program:
        return self._device.compiler.compile(
            *glue.gpu_request(self._source, call, parameters, self._flags)
        )


class _GpuImage(_OnGpu):
    def __init__(self, device: Gpu, path: Path) -> None:
        super().__init__(device)
        if path.suffix.lower() not in device.image_suffixes:
            takes = " or ".join(device.image_suffixes)
            raise UnsupportedError(f"device {device.info.kind} loads {takes}, not {path.suffix}")
        self._image = read_kernel_file(path)
        if not self._image.startswith(_IMAGE_STARTS):
            raise UnsupportedError(f"{path.name} is not a code object: it has no ELF header")
        self.version, self.digest = f"ready {path.suffix}", digest(self._image.hex())

    def compile(self, call: Call, parameters: Parameters) -> Program:
        return Program(self._image, {})
