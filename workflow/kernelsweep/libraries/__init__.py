"""The registry of libraries. One is imported only in the worker that runs it."""

import pkgutil
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.base.status import Admission
from kernelsweep.devices.base import Device
from kernelsweep.libraries import cudnn, miopen, onednn, pytorch
from kernelsweep.libraries.base import Library, LibrarySpec

KERNEL = "kernel"
"""The `name` of a spec for a user's kernel file."""
TABLE = "table"
"""The `name` of a spec for a selection table's picks."""
VENDOR = "vendor"
"""Stands for every vendor's library that the device has."""
PYTORCH = "pytorch"


class Entry(NamedTuple):
    devices: tuple[str, ...]
    target: str
    how_to_get: str = ""
    takes_path: bool = True
    ops: Collection[str] = ("gemm",)


ROCBLAS_BACKENDS = {
    "tensile": {"ROCBLAS_USE_HIPBLASLT": "0"},
    "hipblaslt": {"ROCBLAS_USE_HIPBLASLT": "1"},
}
"""With the environment that selects each. One process lists the solutions of only one."""

_FROM_ROCM = "install it from ROCm, set ROCM_PATH, or give its path"

LIBRARIES = {
    "rocblas": Entry(("hip",), "libraries.rocblas.library:RocBlas", _FROM_ROCM),
    "hipblaslt": Entry(("hip",), "libraries.hipblaslt.library:HipBlasLt", _FROM_ROCM),
    "cublaslt": Entry(
        ("cuda",), "libraries.cublaslt.library:CublasLt", "pip install 'kernelsweep[cuda]'"
    ),
    "miopen": Entry(("hip",), "libraries.miopen.library:MiOpen", _FROM_ROCM, ops=miopen.OPS),
    "cudnn": Entry(
        ("cuda",),
        "libraries.cudnn.library:CuDnn",
        "pip install 'kernelsweep[cuda]'",
        takes_path=False,
        ops=cudnn.OPS,
    ),
    "onednn": Entry(
        ("cpu",),
        "libraries.onednn.library:OneDnn",
        "pip install onednn-cpu-gomp (x86-64; needs libgomp), or give the path of a libdnnl.so.3",
        ops=onednn.OPS,
    ),
    "numpy": Entry(
        ("cpu",), "libraries.numpy_blas:NumpyBlas", "pip install numpy", takes_path=False
    ),
    PYTORCH: Entry(
        ("hip", "cuda", "cpu"),
        "libraries.pytorch.library:PyTorch",
        "pip install 'kernelsweep[torch]'",
        takes_path=False,
        ops=pytorch.OPS,
    ),
    KERNEL: Entry(("hip", "cuda", "cpu"), "libraries.kernel_file.library:KernelFile"),
    TABLE: Entry(("hip", "cuda", "cpu"), "selection.table_picks:TablePicks"),
}


def named_libraries(device_kind: str | None = None) -> list[str]:
    """Those that a sweep can ask for by name."""
    return [
        name
        for name, entry in LIBRARIES.items()
        if name not in (KERNEL, TABLE) and device_kind in (None, *entry.devices)
    ]


def vendor_libraries(device_kind: str, ops: Collection[str] = ("gemm",)) -> list[str]:
    """What `VENDOR` stands for in a sweep of these ops."""
    others = set(ops) - {"gemm"}
    # PyTorch's GEMM is one of the vendors' over again. It is asked for every other op, so that one
    # which no library has gets an `unsupported` record.
    return [
        name
        for name in named_libraries(device_kind)
        if (others if name == PYTORCH else any(op in LIBRARIES[name].ops for op in ops))
    ]


def left_out(specs: Iterable[LibrarySpec]) -> set[str]:
    """The libraries that `VENDOR` is told not to stand for."""
    return {name for x in specs if x.name == VENDOR for name in x.options.get("without", ())}


def admission_of(spec: LibrarySpec) -> Admission:
    """A kernel's author wants to hear of every fault. A vendor's user can mend none of them."""
    usual = Admission.STRICT if spec.name == KERNEL else Admission.PROBLEM
    return Admission(spec.options.get("admission", usual))


def with_admission(spec: LibrarySpec, admission: str | None) -> LibrarySpec:
    """The usual one is left unsaid, so that saying it starts no new run."""
    if admission in (None, admission_of(spec)):
        return spec
    return replace(spec, options={**spec.options, "admission": str(admission)})


def open_library(spec: LibrarySpec, device: Device) -> Library:
    entry = LIBRARIES[spec.name]
    if device.info.kind not in entry.devices:
        runs_on = " or ".join(entry.devices)
        raise UnsupportedError(f"it runs on device {runs_on}, not on {device.info.kind}")
    try:
        kind: type[Library] = pkgutil.resolve_name(f"kernelsweep.{entry.target}")
    except ImportError as error:
        raise UnsupportedError(f"a Python binding is missing: {error}") from None
    return kind(spec, device)
