"""The part of rocblas.h that is used here, in the header's own words for the ABI check."""

import ctypes
from ctypes import c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.shared_object import SharedObject

ENUMS = {
    "operation": {"none": 111, "transpose": 112, "conjugate_transpose": 113},
    "datatype": {
        "f16_r": 150,
        "f32_r": 151,
        "f64_r": 152,
        "f32_c": 154,
        "f64_c": 155,
        "i8_r": 160,
        "i32_r": 162,
        "bf16_r": 168,
    },
    "gemm_algo": {"standard": 0, "solution_index": 1},
    "gemm_flags": {"none": 0, "check_solution_index": 8},
    "status": {
        "invalid_handle": 1,
        "not_implemented": 2,
        "invalid_pointer": 3,
        "invalid_size": 4,
        "memory_error": 5,
        "internal_error": 6,
        "perf_degraded": 7,
        "invalid_value": 11,
        "check_numerics_fail": 13,
        "excluded_from_build": 14,
        "arch_mismatch": 15,
    },
}
MATH_MODES = {"default_math": 0, "xf32_xdl_math_op": 1}

_DECLINED = "not_implemented invalid_size invalid_value excluded_from_build arch_mismatch"

SCALAR_TYPES: dict[str, Any] = {
    **dict.fromkeys(("rocblas_handle", "hipStream_t"), c_void_p),
    **dict.fromkeys(("rocblas_int", "int32_t", "rocblas_math_mode"), c_int32),
    **dict.fromkeys(("rocblas_operation", "rocblas_datatype", "rocblas_gemm_algo"), c_int32),
    "uint32_t": c_uint32,
    "size_t": c_size_t,
    "rocblas_stride": c_int64,
}


def _problem(*, strided: bool) -> list[str]:
    """From the handle to the algorithm."""
    layout = ["rocblas_datatype", "rocblas_int", *["rocblas_stride"] * strided]
    matrix, scalar = ["const void *", *layout], "const void *"
    return [
        *("rocblas_handle", *["rocblas_operation"] * 2, *["rocblas_int"] * 3),
        *(scalar, *matrix, *matrix, scalar, *matrix, "void *", *layout),
        *(*["rocblas_int"] * strided, "rocblas_datatype", "rocblas_gemm_algo"),
    ]


_LISTING = ["uint32_t", "rocblas_int *", "rocblas_int *"]
SIGNATURES = {
    "create_handle": ["rocblas_handle *"],
    "destroy_handle": ["rocblas_handle"],
    "set_stream": ["rocblas_handle", "hipStream_t"],
    "set_math_mode": ["rocblas_handle", "rocblas_math_mode"],
    "set_workspace": ["rocblas_handle", "void *", "size_t"],
    "get_version_string_size": ["size_t *"],
    "get_version_string": ["char *", "size_t"],
    "gemm_ex": [*_problem(strided=False), "int32_t", "uint32_t"],
    "gemm_strided_batched_ex": [*_problem(strided=True), "int32_t", "uint32_t"],
    "gemm_ex_get_solutions": [*_problem(strided=False), *_LISTING],
    "gemm_strided_batched_ex_get_solutions": [*_problem(strided=True), *_LISTING],
    "gemm_ex_get_solutions_by_type": ["rocblas_handle", *["rocblas_datatype"] * 3, *_LISTING],
}


def _failure(status: int) -> Exception:
    name = {number: name for name, number in ENUMS["status"].items()}.get(status, status)
    declined = name in _DECLINED.split()
    return (UnsupportedError if declined else LibraryError)(f"rocblas_status_{name}")


def load(path: str) -> SharedObject:
    signatures = {
        name: [c_void_p if kind.endswith("*") else SCALAR_TYPES[kind] for kind in kinds]
        for name, kinds in SIGNATURES.items()
    }
    return SharedObject(path, "rocblas_", signatures, _failure)


def has_hipblaslt_backend(calls: SharedObject) -> bool:
    """A look-up goes on through the libraries that it is linked to."""
    return hasattr(calls.raw, "hipblasLtCreate")


def version(calls: SharedObject) -> str:
    size = c_size_t()
    calls.get_version_string_size(ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    calls.get_version_string(text, size.value)
    return text.value.decode(errors="replace")
