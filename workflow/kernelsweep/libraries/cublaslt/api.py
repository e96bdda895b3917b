"""The part of cublasLt.h that is used here."""

import ctypes
from ctypes import c_int, c_int64, c_size_t, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from kernelsweep.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.shared_object import SharedObject

DATA_TYPES = {"f32": 0, "tf32": 0, "f64": 1, "f16": 2, "i8": 3, "c64": 4, "c128": 5, "i32": 10}
DATA_TYPES |= {"bf16": 14, "f8_e4m3": 28, "f8_e5m2": 29}
COMPUTE_TYPES = {"f16": 64, "f32": 68, "c64": 68, "f64": 70, "c128": 70, "i32": 72, "tf32": 77}
OPERATIONS = {"N": 0, "T": 1, "C": 2}

DESC_TRANSA, DESC_TRANSB = 3, 4
LAYOUT_BATCH_COUNT, LAYOUT_BATCH_STRIDE, LAYOUT_BATCH_MODE = 5, 6, 8
BATCH_MODE_POINTER_ARRAY = 1
PREF_MAX_WORKSPACE = 1

_STATUSES = {1: "NOT_INITIALIZED", 3: "ALLOC_FAILED", 7: "INVALID_VALUE", 8: "ARCH_MISMATCH"}
_STATUSES |= {11: "MAPPING_ERROR", 13: "EXECUTION_FAILED", 14: "INTERNAL_ERROR"}
_STATUSES |= {15: "NOT_SUPPORTED"}
_DECLINED = (7, 8, 15)


class Capability(IntEnum):
    SPLITK_SUPPORT = 0
    REDUCTION_SCHEME_MASK = 1
    CTA_SWIZZLING_SUPPORT = 2
    TILE_IDS = 6
    CUSTOM_OPTION_MAX = 7
    STAGES_IDS = 13
    MIN_ALIGNMENT_A = 16
    MIN_ALIGNMENT_B = 17
    MIN_ALIGNMENT_C = 18
    MIN_ALIGNMENT_D = 19


Algo = c_uint64 * 8


class HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algo", Algo),
        ("workspace", c_size_t),
        ("state", c_int),
        ("waves", ctypes.c_float),
        ("reserved", c_int * 4),
    )


_SET: list[Any] = [c_void_p, c_int, c_void_p, c_size_t]
_SIGNATURES: dict[str, list[Any]] = {
    "Create": [c_void_p],
    "MatmulDescCreate": [c_void_p, c_int, c_int],
    "MatmulDescSetAttribute": _SET,
    "MatmulDescDestroy": [c_void_p],
    "MatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "MatrixLayoutSetAttribute": _SET,
    "MatrixLayoutDestroy": [c_void_p],
    "MatmulPreferenceCreate": [c_void_p],
    "MatmulPreferenceSetAttribute": _SET,
    "MatmulPreferenceDestroy": [c_void_p],
    "MatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "MatmulAlgoGetIds": [c_void_p, *[c_int] * 7, c_void_p, c_void_p],
    "MatmulAlgoInit": [c_void_p, *[c_int] * 7, c_void_p],
    "MatmulAlgoCheck": [c_void_p] * 8,
    "MatmulAlgoCapGetAttribute": [*_SET, c_void_p],
    "MatmulAlgoConfigSetAttribute": _SET,
    "MatmulAlgoConfigGetAttribute": [*_SET, c_void_p],
    "Matmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}


def _failure(status: int) -> Exception:
    name = f"CUBLAS_STATUS_{_STATUSES.get(status, status)}"
    return UnsupportedError(name) if status in _DECLINED else LibraryError(name)


def load(path: str | None) -> SharedObject:
    if path is None:
        from cuda import pathfinder

        try:
            path = str(pathfinder.load_nvidia_dynamic_lib("cublasLt").abs_path)
        except RuntimeError:
            raise UnsupportedError("libcublasLt is missing; pip install nvidia-cublas") from None
    return SharedObject(path, "cublasLt", _SIGNATURES, _failure)
