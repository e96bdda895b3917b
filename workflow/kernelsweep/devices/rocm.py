"""Finding ROCm's libraries, and calling hip-python so that every failure is one of our errors."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rocm.bindings.util import paths

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.devices import hip_runtime

RUNTIME = "amdhip64"
_SYSTEM_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
_SYSTEM_HEADERS = Path("/usr/include")
_PARTS = ("hip", "rocblas", "hipblaslt", "miopen")
_LOADER_CACHE = Path("/etc/ld.so.cache")


def library_path(name: str) -> str:
    """Where lib<name>.so is, or a version of it. If nowhere, that bare name, for the loader.

    The places are hip-python's, but it finds only the names that development packages add.
    """
    if given := os.environ.get(hip_runtime.VARIABLE):
        if name == RUNTIME:
            return given
        if beside := _first(name, [Path(given).parent]):
            return beside
    if wheels := wheel_folders():
        if found := _first(name, wheels):
            return found
        # Another tree's library is of another release, and may bring its own runtime.
        raise UnsupportedError(
            f"HIP is that of ROCm's wheels, which have no lib{name}.so here; "
            "pip install 'rocm[libraries]' adds it"
        )
    return _first(name, [_root() / "lib"]) or _first(name, _loader_folders(name)) or f"lib{name}.so"


def include_folder() -> Path:
    """Beside the HIP runtime that is in use, or else where a distribution puts ROCm's headers."""
    runtime = Path(library_path(RUNTIME))
    own = (runtime.parent.parent if runtime.is_absolute() else _root()) / "include"
    folders = (x for x in (own, _SYSTEM_HEADERS) if any((x / part).is_dir() for part in _PARTS))
    return next(folders, own)


def wheel_folders() -> list[Path]:
    """Those of TheRock's runtime and libraries, if this environment has its wheels.

    Its registry lacks rocBLAS and has MIOpen in lower case, so they are looked for beside others.
    """
    folders = []
    # What it raises for a package that is not installed depends on its release.
    with suppress(Exception):
        for anchor in (RUNTIME, "hipblaslt"):
            folders.append(importlib.import_module("rocm_sdk").find_libraries(anchor)[0].parent)
    return folders


def _root() -> Path:
    return Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")


def _loader_folders(name: str) -> list[Path]:
    folders = [*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))]
    folders.append(f"{sys.base_prefix}/lib")  # Conda's Python has it as its run path.
    with suppress(OSError):
        cached = os.fsdecode(_LOADER_CACHE.read_bytes()).split("\0")
        folders += [x.rpartition("/")[0] for x in cached if f"/lib{name}.so" in x]
    return [Path(folder) for folder in (*folders, *_SYSTEM_FOLDERS)]


def _first(name: str, folders: Iterable[Path]) -> str | None:
    """The plain name in any folder, or else the highest version in the first that has one."""

    def rank(file: Path) -> tuple[int, int]:
        numbers = file.name.split(".")[2:]
        return int(numbers[0]), -len(numbers)

    plain, versions = f"lib{name}.so", []
    for folder in folders:
        with suppress(OSError):
            if (folder / plain).exists():
                return str((folder / plain).absolute())
            files = folder.glob(f"{plain}.*")
            found = [x for x in files if re.search(r"\.so(\.[0-9]+)+$", x.name) and x.exists()]
            versions += [max(found, key=rank)] if found else []
    return str(versions[0].absolute()) if versions else None


@contextmanager
def binding_opens(path: str) -> Iterator[None]:
    """A module of the binding takes no path, but asks this function for one at its first call."""
    usual, paths.get_library_path = paths.get_library_path, lambda _name: os.fsencode(path)
    try:
        yield
    finally:
        paths.get_library_path = usual


def caller(failure: Callable[[Any], Exception]) -> Callable[..., Any]:
    """A `call(function, *arguments)` that returns the value after the status, if there is one.

    Addresses must be Python ints: the binding takes a NumPy integer for a buffer on the host.
    """

    def call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
        try:
            result = function(*arguments)
        except RuntimeError as error:  # The library or the symbol is missing.
            raise UnsupportedError(_loader_message(str(error))) from None
        except ValueError as error:  # A status that is newer than the binding.
            raise LibraryError(f"{function.__name__}: {error}") from None
        if result[0]:
            raise failure(result[0])
        return result[-1]

    return call


def _loader_message(text: str) -> str:
    """The binding gives the reason as the repr of bytes: `failed to dlopen '...': b'reason'`."""
    reason = text.partition("': b")[2]
    return reason[1:-1] if reason else text
