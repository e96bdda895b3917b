"""PyTorch's allocator on a GPU, replaced so that every tensor of a solution's can be guarded.

A memory pool would not do: it hands out segments, which PyTorch then splits among tensors.
"""

import ctypes
from collections import defaultdict

import torch

from kernelsweep.devices.base import Buffer, Device, round_up
from kernelsweep.libraries.python_function.allocations import Allocations

_AT = ctypes.c_void_p
_Allocate = ctypes.CFUNCTYPE(_AT, ctypes.c_size_t, ctypes.c_int, _AT)
_Free = ctypes.CFUNCTYPE(None, _AT, ctypes.c_size_t, ctypes.c_int, _AT)


class GpuAllocator:
    """To be made before PyTorch first uses the GPU."""

    def __init__(self, device: Device) -> None:
        self._device, self.allocations = device, Allocations(device)
        self.checking = self.allocations.checking
        self._live: dict[int, Buffer] = {}
        self._spare: dict[tuple[int, int | None], list[Buffer]] = defaultdict(list)
        """For timed launches, by size and stream: work on one stream is in order."""
        self._callbacks = _Allocate(self._allocate), _Free(self._free)
        addresses = (ctypes.cast(each, _AT).value for each in self._callbacks)
        torch._C._cuda_changeCurrentAllocator(torch._C._cuda_customAllocator(*addresses))
        device.empty_library_cache = self.release

    def _allocate(self, nbytes: int, _index: int, stream: int | None) -> int | None:
        if not nbytes:
            return None
        try:
            return self._take(nbytes, stream)
        except MemoryError:
            # No exception can pass through PyTorch's call. The worker's last line is recorded.
            print(f"out of memory for a tensor of {nbytes:,} bytes", flush=True)
            ctypes.CDLL(None).abort()
            raise

    def _take(self, nbytes: int, stream: int | None) -> int:
        if self.allocations.mode:
            address = self.allocations.allocate(nbytes)
            if stream:  # The poison is written on the default one.
                self._device.synchronize()
            return address
        spare = self._spare[size := round_up(nbytes, 512), stream]
        buffer = spare.pop() if spare else self._device.allocate(size)
        self._live[buffer.address] = buffer
        return buffer.address

    def _free(self, address: int | None, nbytes: int, _index: int, stream: int | None) -> None:
        if address and not self.allocations.free(address):
            self._spare[round_up(nbytes, 512), stream].append(self._live.pop(address))

    def release(self) -> None:
        self._device.drain()
        self.allocations.release()
        while self._spare:
            for buffer in self._spare.popitem()[1]:
                buffer.free()
