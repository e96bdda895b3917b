"""Building a kernel file for the CPU with the system's C compiler."""

import ctypes
import functools
import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from kernelsweep.base.cache import cached, digest
from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.devices import host
from kernelsweep.devices.base import Launch, pointers_to
from kernelsweep.devices.compiler import run_compiler

_FLAGS = ["-O3", "-march=native", "-fPIC", "-shared", "-Wl,-z,defs", "-Wl,-Bsymbolic"]
_FLAGS += ["-Werror=implicit-function-declaration"]


class HostCompiler:
    def __init__(self) -> None:
        self._command = shlex.split(os.environ.get("CC") or "cc")
        try:
            answer = subprocess.run([*self._command, "--version"], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise UnsupportedError(f"no C compiler answers to {self._command[0]}; set CC") from None
        first_line = answer.stdout.decode(errors="replace").partition("\n")[0]
        self.version = " ".join([first_line, *self._command[1:]])

    def compile(self, source: str, folders: Sequence[Path]) -> Path:
        """The first of `folders` is the one that the source lies in."""
        # -march=native, and a home folder may be shared between unlike machines.
        name = digest(source, self.version, _FLAGS, host.processor_model())
        includes = [f"-I{folder.absolute()}" for folder in folders]
        command = [*self._command, *_FLAGS, *includes, "-x", "c", "-", "-lm", "-o"]
        make = functools.partial(
            run_compiler, command, source.encode(), name=self._command[0], folder=folders[0]
        )
        return cached(f"{name}.so", make)


def host_launcher(path: Path) -> Callable[[Sequence[bytes]], Launch]:
    try:
        entry = ctypes.CDLL(str(path)).ks_entry
    except OSError as error:
        raise LibraryError(f"does not load: {error}") from None
    entry.restype = None
    return lambda arguments: functools.partial(entry, pointers_to(arguments))
