"""NVIDIA's run-time compiler. It needs no GPU."""

from collections.abc import Sequence
from typing import Any

from cuda.bindings import nvrtc

from kernelsweep.errors import LibraryError, UnsupportedError


def _call(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise LibraryError(result[0].name)
    return result[-1]


def version() -> str:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise UnsupportedError("NVRTC is missing; pip install nvidia-cuda-nvrtc") from None
    return f"NVRTC {major}.{minor}"


def compile_cubin(source: str, architecture: str, options: Sequence[str] = ()) -> bytes:
    """Machine code, not PTX: a driver older than the compiler could not load the PTX."""
    flags = [flag.encode() for flag in (f"--gpu-architecture={architecture}", *options)]
    program = _call(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        if nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0]:
            log = bytearray(_call(nvrtc.nvrtcGetProgramLogSize(program)))
            _call(nvrtc.nvrtcGetProgramLog(program, log))
            raise LibraryError("does not compile: " + log.decode(errors="replace").strip("\0\n "))
        image = bytearray(_call(nvrtc.nvrtcGetCUBINSize(program)))
        _call(nvrtc.nvrtcGetCUBIN(program, image))
        return bytes(image)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
