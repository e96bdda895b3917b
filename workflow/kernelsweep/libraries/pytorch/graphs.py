"""Graphs of PyTorch's calls, so that their time is the device's alone.

A graph keeps the addresses of all that its calls allocated. PyTorch must never give those to a
tensor that lives outside it, so the calls allocate from a pool of their own. `torch.cuda.graph`
does the same, but after a capture that fails it leaves the allocator unusable.
"""

import gc
import warnings
from collections.abc import Sequence
from contextlib import suppress

import torch

from kernelsweep.base.errors import SURVIVABLE
from kernelsweep.devices.base import Device, Launch


def use_stream(device: Device) -> None:
    torch.cuda.set_stream(torch.cuda.ExternalStream(device.stream))


def empty_cache() -> None:
    gc.collect()
    torch.cuda.empty_cache()


class Graphs:
    """Those of one problem. They share a pool, so a sample's outputs last until the next sample."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pool: torch.cuda.MemPool | None = None

    def capture(self, launches: Sequence[Launch]) -> Launch | None:
        """None for calls that wait for the device, and for an allocator that has no pools."""
        graph = None
        try:
            self._pool = self._pool or torch.cuda.MemPool()
            # Such a call then raises before it waits, and the capture can end in good order.
            with warnings.catch_warnings(action="ignore"):
                torch.cuda.set_sync_debug_mode("error")
            with torch.cuda.use_mem_pool(self._pool):
                graph = self._device.capture(launches)
        except (*SURVIVABLE, RuntimeError):
            pass
        finally:
            torch.cuda.set_sync_debug_mode("default")
            use_stream(self._device)  # A failed capture can cost a device its stream.
        if graph is None:
            # The runtime keeps the capture's error, and the next kernel's launch would be blamed.
            with suppress(RuntimeError):
                torch.ones(1, device="cuda")
        return graph

    def close(self) -> None:
        """Give back all that PyTorch has cached. No graph may be replayed afterwards."""
        self._pool = None
        empty_cache()  # Now, since freeing a pool during a later capture would abort the process.
