"""Reusing allocations: on a GPU, making or freeing one waits for the device."""

from collections import defaultdict
from collections.abc import Callable

from kernelsweep.devices.base import Buffer


class Pool:
    """Safe without a wait, since all work is on one stream. One problem's sizes repeat exactly."""

    def __init__(self, allocate: Callable[[int], Buffer]) -> None:
        self._allocate = allocate
        self._idle: dict[int, list[Buffer]] = defaultdict(list)

    def borrow(self, nbytes: int) -> Buffer:
        idle = self._idle[nbytes]
        buffer = idle.pop() if idle else self._allocate(nbytes)
        return Buffer(buffer.address, nbytes, lambda: self._idle[nbytes].append(buffer))

    def release(self) -> None:
        buffers = [buffer for idle in self._idle.values() for buffer in idle]
        self._idle.clear()
        for buffer in buffers:
            buffer.free()
