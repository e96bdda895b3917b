"""What one problem holds in MIOpen, and calls whose addresses are filled in later."""

import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices.base import Device, Launch
from kernelsweep.libraries.base import WORKSPACE, Addresses, Solution, in_turn
from kernelsweep.libraries.miopen.api import Calls, ints
from kernelsweep.libraries.miopen.enums import TYPES

Descriptor = ctypes.c_void_p
Binder = Callable[[Addresses], Launch]


@dataclass(frozen=True)
class At:
    """Stands for a tensor's address among a call's arguments."""

    name: str


def scalar(value: float) -> object:
    """A pointer to an alpha or a beta, which MIOpen reads on the host."""
    return ctypes.pointer(ctypes.c_float(value))


ONE, ZERO = scalar(1), scalar(0)


def scratch(nbytes: int) -> tuple[object, int]:
    """MIOpen asserts that a workspace's address is null exactly if its size is 0."""
    return At(WORKSPACE) if nbytes else None, nbytes


def type_of(tensor: Tensor) -> int:
    if tensor.dtype.name not in TYPES:
        raise UnsupportedError(f"MIOpen is not run on {tensor.dtype.name}")
    return TYPES[tensor.dtype.name]


def resolved(arguments: Iterable[object], addresses: Addresses) -> Iterator[object]:
    """Tuples are spread out, and a list becomes an array of pointers."""
    for each in arguments:
        if isinstance(each, tuple):
            yield from resolved(each, addresses)
        elif isinstance(each, list):
            pointers: list[Any] = list(resolved(each, addresses))
            yield (ctypes.c_void_p * len(each))(*pointers)
        else:
            yield addresses[each.name] if isinstance(each, At) else each


class Handle:
    def __init__(self, calls: Calls, device: Device) -> None:
        self.calls, self.device, self._stream = calls, device, device.stream
        self._handle = calls.create("CreateWithStream", device.stream)

    def current(self) -> ctypes.c_void_p:
        """The device takes a new stream after a capture has failed."""
        if self._stream != self.device.stream:
            self.calls.SetStream(self._handle, self.device.stream)
            self._stream = self.device.stream
        return self._handle


class Session(ExitStack):
    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self.handle, self.calls, self.device = handle, handle.calls, handle.device

    def hold(self, kind: str, created: Descriptor) -> Descriptor:
        self.callback(getattr(self.calls, f"Destroy{kind}"), created)
        return created

    def create(self, kind: str, *arguments: object) -> Descriptor:
        return self.hold(kind, self.calls.create(f"Create{kind}", *arguments))

    def configured(self, kind: str, *settings: object) -> Descriptor:
        descriptor = self.create(kind)
        getattr(self.calls, f"Set{kind}")(descriptor, *settings)
        return descriptor

    def describe(self, dtype: int, shape: Sequence[int], strides: Sequence[int]) -> Descriptor:
        return self.configured("TensorDescriptor", dtype, len(shape), ints(shape), ints(strides))

    def size(self, function: str, *arguments: object) -> int:
        """Ask a function that takes the handle first and returns a size last."""
        return self.ask(function, self.handle.current(), *arguments)

    def ask(self, function: str, *arguments: object) -> int:
        """The same, where there is no handle."""
        answer = ctypes.c_size_t()
        getattr(self.calls, function)(*resolved(arguments, {}), ctypes.byref(answer))
        return answer.value

    def memory(self, nbytes: int) -> int:
        """For what a call needs and the problem has no tensor for. No bounds check sees it."""
        buffer = self.device.allocate(nbytes)
        self.callback(buffer.free)
        return buffer.address

    def call(self, function: str, *arguments: object) -> Binder:
        """Of a function that takes the handle first."""
        found, current = getattr(self.calls, function), self.handle.current

        def bind(addresses: Addresses) -> Launch:
            given = tuple(resolved(arguments, addresses))
            return lambda: found(current(), *given)

        return bind


def solution(*binders: Binder, workspace: int = 0, index: int | None = None) -> Solution:
    return Solution(lambda at, _: in_turn([each(at) for each in binders]), workspace, index=index)


def after(*binders: Binder) -> Binder:
    """All but the last are queued once for each set of addresses, and are no part of the launch."""

    def bind(addresses: Addresses) -> Launch:
        for setup in binders[:-1]:
            setup(addresses)()
        return binders[-1](addresses)

    return bind
