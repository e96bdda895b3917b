"""What every GPU does alike: inspection and timing, over a few calls that a vendor supplies."""

import ctypes
import functools
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kernelsweep.devices.base import (
    Comparison,
    Device,
    Launch,
    Sample,
    Tally,
    Unchanged,
    pointers_to,
    round_up,
)
from kernelsweep.devices.compiler import GpuCompiler
from kernelsweep.devices.sources import kernel_source

Kernel = Any
Dimensions = tuple[int, int, int]

_RANGES_PER_SCAN = 16
_BLOCK = 256
_RESULT_WORDS = 1024
# Which compare kernel reads each part of a type that has no kernel of its own.
_PART_NAMES = {"tf32": "f32", "c64": "f32", "c128": "f64", "i8x4": "i8"}
# Longer than Python takes to record an event or to call cuBLASLt. rocBLAS's calls take longer.
_QUEUE_US, _MOST_QUEUE_US = 15, 600


class Geometry(NamedTuple):
    grid: Dimensions
    block: Dimensions
    shared_bytes: int = 0


def inspection_source() -> str:
    define = f"#define RANGES_PER_SCAN {_RANGES_PER_SCAN}\n"
    return define + kernel_source("types.h") + kernel_source("inspect.h")


def _words(*values: int, count: int = 0) -> bytes:
    return np.array([*values, *[0] * (count - len(values))], np.uint64).tobytes()


class Gpu(Device):
    is_host = False
    warm_up_s = 0.15
    image_suffixes: ClassVar[tuple[str, ...]]
    """Of the ready-compiled kernel files that it loads."""

    multiprocessors: int
    spin_clock_mhz: float
    compiler: GpuCompiler

    @abstractmethod
    def load(self, image: bytes) -> Callable[[str], Kernel]:
        """A function that finds the image's kernels by name."""

    @abstractmethod
    def _launch(self, kernel: Kernel, geometry: Geometry, arguments: int) -> None:
        """`arguments` is the address of an array of pointers, one to each argument."""

    @abstractmethod
    def _record_event(self, index: int) -> None:
        """Queue event 0 or 1."""

    @abstractmethod
    def _elapsed_us(self) -> float:
        """Wait for event 1, and return its distance from event 0."""

    def launcher(self, kernel: Kernel, geometry: Geometry, arguments: Sequence[bytes]) -> Launch:
        pointers = pointers_to(arguments)
        return lambda: self._launch(kernel, geometry, ctypes.addressof(pointers))

    def _start(self) -> None:
        """Called by a back end once it has a context and a stream."""
        self._kernel = functools.cache(self.load(self.compiler.compile(inspection_source()).image))
        self._results = self.allocate(8 * _RESULT_WORDS).address
        # A screen repeats one inspection thousands of times; packing it again would dominate.
        self._inspection = functools.lru_cache(64)(self._plan_inspection)
        self._spin = functools.lru_cache(64)(self._plan_spin)

    def _spread(self, items: int, rows: int = 1) -> Geometry:
        blocks = max(1, min(-(-items // _BLOCK), 8 * self.multiprocessors))
        return Geometry((blocks, rows, 1), (_BLOCK, 1, 1))

    def _plan_inspection(
        self, comparisons: tuple[Comparison, ...], ranges: tuple[Unchanged, ...]
    ) -> list[Launch]:
        launches = []
        result = self._results
        for job in comparisons:
            kernel = self._kernel(f"compare_{_PART_NAMES.get(job.dtype.name, job.dtype.name)}")
            addresses = job.address, job.reference, job.low, job.high, job.claims, job.mask
            arguments = [_words(*addresses, job.span, job.dtype.parts), _words(result)]
            launches.append(self.launcher(kernel, self._spread(job.span), arguments))
            result += 3 * 8
        for start in range(0, len(ranges), _RANGES_PER_SCAN):
            group = ranges[start : start + _RANGES_PER_SCAN]
            table = _words(*(word for job in group for word in job), count=4 * _RANGES_PER_SCAN)
            geometry = self._spread(max(job.nbytes for job in group) // 64, len(group))
            arguments = [table, _words(result + 8 * start)]
            launches.append(self.launcher(self._kernel("scan"), geometry, arguments))
        return launches

    def inspect(
        self, comparisons: Sequence[Comparison], ranges: Sequence[Unchanged]
    ) -> tuple[list[Tally], list[int | None]]:
        tallied = 3 * len(comparisons)
        nbytes = 8 * (tallied + len(ranges))
        self.fill(self._results, 0, nbytes)
        for launch in self._inspection(tuple(comparisons), tuple(ranges)):
            launch()
        results = self.download(self._results, nbytes)
        words, errors = results.view(np.uint64).tolist(), results.view(np.float64).tolist()
        return (
            [Tally(words[at], words[at + 1], errors[at + 2]) for at in range(0, tallied, 3)],
            [
                job.nbytes - left if left else None
                for job, left in zip(ranges, words[tallied:], strict=True)
            ],
        )

    def _plan_spin(self, microseconds: int) -> Launch:
        cycles = _words(int(microseconds * self.spin_clock_mhz))
        return self.launcher(self._kernel("spin"), Geometry((1, 1, 1), (1, 1, 1)), [cycles])

    def time(self, launches: Sequence[Launch], call_us: float = 0) -> Sample:
        # Without the spin, the device would wait for the host between the events, which makes a
        # 5 us kernel read as 20 us.
        each_us = round_up(int(min(2 * call_us, _MOST_QUEUE_US)) + 1, _QUEUE_US)
        held_us = each_us * len(launches) + 3 * _QUEUE_US
        self._spin(held_us)()
        self._record_event(0)
        start = time.perf_counter_ns()
        for launch in launches:
            launch()
        host_us = (time.perf_counter_ns() - start) / 1000
        self._record_event(1)
        return Sample(self._elapsed_us(), host_us, device_only=host_us < held_us - _QUEUE_US)
