"""Calling libMIOpen. Its functions are looked up when first used, since many are still beta."""

import ctypes
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.miopen.enums import MATH_TYPE, STATUSES, STRICT_F32
from kernelsweep.libraries.miopen.signatures import SIGNATURES
from kernelsweep.libraries.shared_object import SharedObject

_NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "long": ctypes.c_long,
    "unsigned long long": ctypes.c_ulonglong,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
_HANDLES = ("Handle", "Queue", "Descriptor", "Args", "Problem", "FindOptions", "Solution")
# BadParm is how MIOpen refuses a shape, a layout or a type.
_DECLINED = ("miopenStatusNotImplemented", "miopenStatusUnsupportedOp", "miopenStatusBadParm")


class ConvSolution(ctypes.Structure):
    _fields_ = (
        ("time", ctypes.c_float),
        ("workspace_size", ctypes.c_size_t),
        ("solution_id", ctypes.c_uint64),
        ("algorithm", ctypes.c_int),
    )


def ctype(kind: str) -> Any:
    """For a type in `SIGNATURES`. What is neither a number nor a pointer is an enum."""
    if kind.endswith("*") or kind.removesuffix("_t").endswith(_HANDLES):
        return ctypes.c_void_p
    return ctypes.c_int if kind.startswith("miopen") else _NUMBERS[kind]


def ints(values: Sequence[int]) -> ctypes.Array[ctypes.c_int]:
    if max(values, default=0) >= 2**31:
        raise UnsupportedError("MIOpen takes sizes and strides that fit 32 bits")
    return (ctypes.c_int * len(values))(*values)


def _failure(status: int, function: str = "GetVersion") -> Exception:
    name = {number: name for name, number in STATUSES.items()}.get(status, f"status {status}")
    if name == "miopenStatusAllocFailed":
        return MemoryError(f"{name} from miopen{function}")
    kind = UnsupportedError if name in _DECLINED else LibraryError
    return kind(f"{name} from miopen{function}")


class Calls(SharedObject):
    def __init__(self, path: str) -> None:
        super().__init__(path, "miopen", {"GetVersion": [ctypes.c_void_p] * 3}, _failure)

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in SIGNATURES:
            raise AttributeError(name)

        def raise_on_failure(status: Any, *_: object) -> Any:
            if status:
                # A refused launch stays HIP's last error, which rocBLAS would take for its own.
                with suppress(AttributeError):
                    self.raw.hipGetLastError()
                raise _failure(status, name)
            return status

        try:
            function = self.raw[f"miopen{name}"]
        except AttributeError:
            raise UnsupportedError(f"this build of MIOpen has no miopen{name}") from None
        function.argtypes = [ctype(kind) for kind in SIGNATURES[name]]
        function.errcheck = raise_on_failure
        setattr(self, name, function)
        return function

    @cached_property
    def has_math_type(self) -> bool:
        """The version does not tell: 3.5.1 is that of many ROCm releases."""
        descriptor, errors = self.create("CreateConvolutionDescriptor"), os.dup(2)
        try:
            # MIOpen would print its refusal as an error.
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
            self.SetConvolutionAttribute(descriptor, MATH_TYPE, STRICT_F32)
        except UnsupportedError:
            return False
        finally:
            os.dup2(errors, 2)
            os.close(errors)
            self.DestroyConvolutionDescriptor(descriptor)
        return True

    def release(self) -> tuple[int, ...]:
        parts = [ctypes.c_size_t() for _ in range(3)]
        self.GetVersion(*map(ctypes.byref, parts))
        return tuple(part.value for part in parts)
