"""Guarding a solution's own tensors on the CPU, where PyTorch's allocator cannot be replaced."""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from kernelsweep.devices.base import Device
from kernelsweep.libraries.python_function.allocations import Allocations
from kernelsweep.ops.reference.steps import Mode

_FACTORIES = ("empty", "zeros", "ones", "full", "new_", "clone")
_M_PERTURB, _FILLS_WITH_FF = -6, 0x100
"""glibc then fills every allocation with the complement of this value's low byte."""
_libc = ctypes.CDLL(None)


class _Guarding(Mode):
    """Moves each tensor that is made to be written into. Other results are PyTorch's own work."""

    def __init__(self, allocations: Allocations) -> None:
        super().__init__()
        self._allocations = allocations

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Or `torch.compile` would run other code than that which is timed.

    def __torch_dispatch__(self, op: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:
        made, name = op(*args, **(kwargs or {})), op.__name__
        is_plain = type(made) is torch.Tensor and made.is_cpu and made.layout == torch.strided
        if not (name.startswith(_FACTORIES) and is_plain and made.numel()) or op._schema.is_mutable:
            return made
        nbytes = made.untyped_storage().nbytes()
        address = self._allocations.allocate(nbytes)
        memory = (ctypes.c_ubyte * nbytes).from_address(address)
        weakref.finalize(memory, self._allocations.free, address)
        storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
        moved = made.new_empty(0).set_(storage, 0, made.shape, made.stride())
        return moved if "empty" in name else moved.copy_(made)


# What `torch._dynamo.disable` does to a frame and those that it calls, without the import.
_frames = torch._C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    _Guarding.__torch_dispatch__.__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)


class HostAllocator:
    def __init__(self, device: Device) -> None:
        self.allocations = Allocations(device)
        self.release = self.allocations.release

    @contextmanager
    def checking(self, mode: str) -> Iterator[None]:
        _libc.mallopt(_M_PERTURB, _FILLS_WITH_FF)  # For NumPy's arrays and compiled code's.
        try:
            with self.allocations.checking(mode), _Guarding(self.allocations):
                yield
        finally:
            _libc.mallopt(_M_PERTURB, 0)
