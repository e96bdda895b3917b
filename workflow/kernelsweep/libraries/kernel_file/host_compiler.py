"""Building a kernel file for the CPU with the system's C compiler."""

import ctypes
import functools
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.cache import cached, digest
from kernelsweep.devices import host
from kernelsweep.devices.base import Launch, pointers_to
from kernelsweep.errors import LibraryError, UnsupportedError

_COMPILE_LIMIT_S = 120
_STOPPED = re.compile("No space left|quota exceeded|size limit exceeded|Killed|Terminated")
_FLAGS = ["-O3", "-march=native", "-fPIC", "-shared", "-Wl,-z,defs", "-Wl,-Bsymbolic"]
_FLAGS += ["-Werror=implicit-function-declaration"]

# ctypes cannot pass _Float16 or complex values, so arguments go by pointer as they do on a GPU.
_ARGUMENT_TYPES = [*(f"TYPE_{x} *" for x in "ABCD"), *["TYPE_COMPUTE"] * 2, *["long"] * 12]
_CALL = ", ".join(f"*({kind} *)ks_at[{index}]" for index, kind in enumerate(_ARGUMENT_TYPES))
_ENTRY = f'\n#line 1 "the call of gemm"\nvoid ks_entry(void **ks_at) {{ gemm({_CALL}); }}\n'


class HostCompiler:
    def __init__(self) -> None:
        self._command = shlex.split(os.environ.get("CC") or "cc")
        try:
            answer = subprocess.run([*self._command, "--version"], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise UnsupportedError(f"no C compiler answers to {self._command[0]}; set CC") from None
        version = answer.stdout.decode(errors="replace").partition("\n")[0]
        self.compiler = " ".join([version, *self._command[1:]])

    def build(self, source: str, folder: Path) -> ctypes.CDLL:
        # -march=native, and a home folder may be shared between unlike machines.
        name = digest(source, _ENTRY, self.compiler, _FLAGS, host.processor_model())
        path = cached(f"{name}.so", functools.partial(self._compile, source + _ENTRY, folder))
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise LibraryError(f"does not load: {error}") from None

    def _compile(self, source: str, folder: Path) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "kernel.so")
            try:
                result = subprocess.run(
                    [*self._command, *_FLAGS, "-x", "c", "-", "-o", output, "-lm"],
                    input=source.encode(),
                    capture_output=True,
                    timeout=_COMPILE_LIMIT_S,
                    cwd=folder,
                    env={**os.environ, "LC_ALL": "C"},
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise LibraryError(f"does not compile within {_COMPILE_LIMIT_S} s") from None
            messages = result.stderr.decode(errors="replace").strip()
            if result.returncode < 0 or _STOPPED.search(messages):
                # Not the kernel's fault, so it must not become a record.
                raise OSError(f"the compiler was stopped: {messages or result.returncode}")
            if result.returncode:
                raise LibraryError(f"does not compile: {messages}")
            return output.read_bytes()


def host_launcher(library: ctypes.CDLL, arguments: Sequence[bytes]) -> Launch:
    library.ks_entry.restype = None
    return functools.partial(library.ks_entry, pointers_to(arguments))
