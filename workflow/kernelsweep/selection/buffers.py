"""A caller's buffer as an address, with as much checked as the buffer tells of itself."""

import math
import numbers
from typing import Any, NamedTuple

from kernelsweep.base.errors import BadInputError
from kernelsweep.data.tensor import Tensor

_KINDS = {"f": "float", "c": "complex", "i": "int"}


class _Described(NamedTuple):
    address: int
    on_host: bool
    writable: bool
    kind: str | None
    """None for unsigned or opaque elements, in which types that NumPy lacks are often kept."""
    itemsize: int
    shape: list[int]
    strides: list[int]
    """In bytes."""


def address_of(buffer: Any, tensor: Tensor, alignment: int, *, on_host: bool) -> int:
    """From an address, a PyTorch tensor, or an array with NumPy's or CUDA's array interface."""
    if isinstance(buffer, numbers.Integral):
        address, fault = int(buffer), None
    elif found := _describe(buffer):
        address, fault = found.address, _fault(found, tensor, on_host=on_host)
    else:
        address, fault = 0, f"is a {type(buffer).__name__}; give an address, a tensor or an array"
    if not fault and tensor.nbytes and (address <= 0 or address % alignment):
        fault = f"is at {address:#x}; the solution needs memory aligned to {alignment} bytes"
    if fault:
        raise BadInputError(f"buffer {tensor.name} {fault}")
    return address


def _fault(buffer: _Described, tensor: Tensor, *, on_host: bool) -> str | None:
    dtype = tensor.dtype
    if buffer.on_host != on_host:
        return f"is {'on the host' if buffer.on_host else 'on a GPU'}, unlike the table"
    if tensor.role != "in" and not buffer.writable:
        return "is read-only"
    if buffer.itemsize > 1 and (
        buffer.itemsize != dtype.size or buffer.kind not in (None, dtype.kind)
    ):
        return f"has {buffer.kind or 'raw'} elements of {buffer.itemsize} bytes, not {dtype.name}"
    axes = [pair for pair in zip(buffer.shape, buffer.strides, strict=True) if pair[0] != 1]
    reach = all(buffer.shape) * (buffer.itemsize + sum((size - 1) * step for size, step in axes))
    if reach < tensor.nbytes:
        return f"reaches over {max(0, reach):,} bytes, and the problem needs {tensor.nbytes:,}"
    # What lies in a view's gaps belongs to something else.
    pairs = zip(tensor.shape, tensor.strides, strict=True)
    wanted = sorted((size, step * dtype.size) for size, step in pairs if size != 1)
    if reach != math.prod(buffer.shape) * buffer.itemsize and sorted(axes) != wanted:
        return "is a view with gaps, and its sizes and strides are not the problem's"
    return None


def _describe(buffer: Any) -> _Described | None:
    if hasattr(buffer, "data_ptr"):  # PyTorch's array interfaces leave out bf16 and fp8.
        size, dtype = buffer.element_size(), buffer.dtype
        letter = (
            "f" if dtype.is_floating_point else "c" if dtype.is_complex else "ui"[dtype.is_signed]
        )
        on_host, strides = buffer.device.type == "cpu", [step * size for step in buffer.stride()]
        kind, shape = _KINDS.get(letter), list(buffer.shape)
        return _Described(buffer.data_ptr(), on_host, True, kind, size, shape, strides)
    on_gpu = hasattr(buffer, "__cuda_array_interface__")
    interface = getattr(buffer, f"__{'cuda_' * on_gpu}array_interface__", None)
    if interface is None:
        return None
    (address, read_only), shape = interface["data"], list(interface["shape"])
    order, letter, digits = (
        interface["typestr"][0],
        interface["typestr"][1],
        interface["typestr"][2:],
    )
    kind = "big-endian" if order == ">" else _KINDS.get(letter, None if letter in "uV" else "other")
    size = int(digits) if digits.isdecimal() else 8
    packed = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = list(interface.get("strides") or packed)
    return _Described(address, not on_gpu, not read_only, kind, size, shape, strides)
