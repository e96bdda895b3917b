"""Loading cuDNN and its Python frontend, and turning their errors into ours."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernelsweep.base.cache import files_digest
from kernelsweep.base.errors import LibraryError, UnsupportedError, recast
from kernelsweep.libraries.shared_object import nvidia_library

_LONGEST_DETAIL = 300


def load_libraries() -> Path:
    """Returns libcudnn's path.

    The frontend and the engines open these by bare name, which finds a wheel's copy only if it is
    loaded already.
    """
    nvidia_library("cudart", "nvidia-cuda-runtime")
    nvidia_library("nvrtc", "nvidia-cuda-nvrtc")
    nvidia_library("cublasLt", "nvidia-cublas")
    return Path(nvidia_library("cudnn", "nvidia-cudnn-cu13"))


def import_frontend() -> Any:
    """Without PyTorch, which it would import if it could, at a cost of seconds in each worker."""
    modules: dict[str, Any] = sys.modules
    hidden = "torch" not in modules
    if hidden:
        modules["torch"] = None
    try:
        return importlib.import_module("cudnn")
    finally:
        if hidden:
            del modules["torch"]


class Frontend:
    def __init__(self, stream: int) -> None:
        with recast(ImportError, UnsupportedError, "a Python binding is missing: "):
            path = load_libraries()
            self.cudnn = import_frontend()
        self.errors = self.cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError
        # libcudnn only dispatches; the kernels and the heuristics are in the files beside it.
        parts = {path.resolve(), *(x.resolve() for x in path.parent.glob("libcudnn*.so.*"))}
        self.digest = files_digest(sorted(parts))
        with self.translating():
            self.version = f"cuDNN {self.cudnn.backend_version_string()}"
            self.handle = self.cudnn.create_handle()
            self.cudnn.set_stream(self.handle, stream)

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise self.translated(error) from None

    def translated(self, error: Exception) -> Exception:
        text = " ".join(str(error).split())
        # A descriptor that the backend declines arrives as a plain RuntimeError.
        declined = "NOT_SUPPORTED" in text or "ARCH_MISMATCH" in text
        declined |= isinstance(error, self.cudnn.cudnnGraphNotSupportedError)
        return (UnsupportedError if declined else LibraryError)(text[:_LONGEST_DETAIL])
