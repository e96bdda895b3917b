"""A caller's buffer as an address, with as much checked as the buffer tells of itself."""

import math
import numbers
from typing import Any

from kernelsweep.data.tensor import Tensor
from kernelsweep.errors import BadInputError


def address_of(buffer: Any, tensor: Tensor, alignment: int, *, on_host: bool) -> int:
    """From an address, a PyTorch tensor, or an array with NumPy's or CUDA's array interface."""

    def refuse(cause: str) -> BadInputError:
        return BadInputError(f"buffer {tensor.name} {cause}")

    if isinstance(buffer, numbers.Integral):
        address = int(buffer)
    else:
        found = _describe(buffer)
        if found is None:
            raise refuse(f"is a {type(buffer).__name__}; give an address, a tensor or an array")
        address, is_on_host, is_writable, itemsize, shape, strides = found
        if is_on_host != on_host:
            raise refuse(f"is {'on the host' if is_on_host else 'on a GPU'}, unlike the table")
        if tensor.role != "in" and not is_writable:
            raise refuse("is read-only")
        # Bytes may stand for any type, since few array libraries have them all.
        if itemsize not in (1, tensor.dtype.size):
            raise refuse(f"has elements of {itemsize} bytes, which {tensor.dtype.name} has not")
        reach = itemsize + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if (nbytes := reach * all(shape)) < tensor.nbytes:
            raise refuse(f"reaches over {nbytes:,} bytes, and the problem needs {tensor.nbytes:,}")
    if tensor.nbytes and (address <= 0 or address % alignment):
        raise refuse(f"is at {address:#x}; the solution needs memory aligned to {alignment} bytes")
    return address


def _describe(buffer: Any) -> tuple[int, bool, bool, int, list[int], list[int]] | None:
    """Address, whether on the host, whether writable, bytes per element, shape, byte strides."""
    if hasattr(buffer, "data_ptr"):  # PyTorch's array interfaces leave out bf16 and fp8.
        size = buffer.element_size()
        strides = [step * size for step in buffer.stride()]
        return buffer.data_ptr(), buffer.device.type == "cpu", True, size, [*buffer.shape], strides
    on_gpu = hasattr(buffer, "__cuda_array_interface__")
    interface = getattr(buffer, f"__{'cuda_' * on_gpu}array_interface__", None)
    if interface is None:
        return None
    (address, read_only), shape = interface["data"], list(interface["shape"])
    size = int(interface["typestr"][2:])
    packed = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return address, not on_gpu, not read_only, size, shape, list(interface.get("strides") or packed)
