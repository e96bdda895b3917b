"""Calling a C library whose functions return a status."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsweep.base.cache import file_digest
from kernelsweep.base.errors import UnsupportedError, recast


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def nvidia_library(name: str, package: str) -> str:
    """Loads lib<name>.so, from a wheel or from the system, and gives its path."""
    from cuda import pathfinder

    try:
        return str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except RuntimeError:
        raise UnsupportedError(f"lib{name} is missing; pip install {package}") from None


class SharedObject:
    """Has an attribute per signature, named without `prefix`, that raises `failure(status)`."""

    def __init__(
        self,
        path: str,
        prefix: str,
        signatures: Mapping[str, Sequence[Any]],
        failure: Callable[[int], Exception],
    ) -> None:
        def raise_on_failure(status: Any, *_: object) -> Any:
            if status:
                raise failure(status)
            return status

        with recast((OSError, AttributeError), UnsupportedError):
            self.raw = ctypes.CDLL(path)
            """Item access gives the same functions with the status left to the caller."""
            for name, arguments in signatures.items():
                function = self.raw[prefix + name]
                function.argtypes, function.errcheck = arguments, raise_on_failure
                setattr(self, name, function)
        # Ask the loader, since `path` may be a bare name that it looked up.
        where = _DlInfo()
        ctypes.CDLL("libdl.so.2").dladdr(function, ctypes.byref(where))
        self.path = Path(os.fsdecode(where.file))
        self.digest = file_digest(self.path)

    def __getattr__(self, name: str) -> Callable[..., int]:
        raise AttributeError(name)

    def create(self, name: str, *arguments: object) -> ctypes.c_void_p:
        """Call a function that returns a new handle through its first argument."""
        handle = ctypes.c_void_p()
        getattr(self, name)(ctypes.byref(handle), *arguments)
        return handle
