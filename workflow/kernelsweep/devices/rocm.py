"""Finding ROCm's libraries, and calling hip-python so that every failure is one of our errors."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rocm.bindings.util import paths

from kernelsweep.errors import LibraryError, UnsupportedError


def library_path(name: str) -> str:
    """Where hip-python finds lib<name>.so. A bare name is left to the loader."""
    return os.fsdecode(paths.get_library_path(name))


def include_folder() -> Path:
    """Beside the HIP runtime that is in use."""
    runtime = Path(library_path("amdhip64"))
    root = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
    return (runtime.parents[1] if runtime.is_absolute() else Path(root)) / "include"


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
