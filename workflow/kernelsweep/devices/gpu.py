"""What every GPU does alike: fills, inspection and timing, over a few calls of its vendor."""

import ctypes
import functools
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kernelsweep.data.dtypes import Array
from kernelsweep.data.recipes import Pattern, Recipe
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices.arguments import type_words, words
from kernelsweep.devices.base import (
    Buffer,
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
from kernelsweep.devices.pool import Pool
from kernelsweep.devices.sources import kernel_source

Kernel = Any
Event = Any
Dimensions = tuple[int, int, int]

_RANGES_PER_SCAN = 16
_BLOCK = 256
_MOST_AXES = 6
_RESULT_WORDS, _TALLY_BYTES = 1024, 24
# Which compare kernel reads each part of a type that has no kernel of its own.
_PART_NAMES = {"tf32": "f32", "c64": "f32", "c128": "f64", "i8x4": "i8"}
# Longer than Python takes to record an event or to call cuBLASLt. rocBLAS's calls take longer.
_QUEUE_US, _MOST_QUEUE_US = 15, 600
_BACKLOG = 4


class Geometry(NamedTuple):
    grid: Dimensions
    block: Dimensions
    shared_bytes: int = 0


def inspection_source() -> str:
    files = "types.h", "elements.h", "inspect.h", "patterns.h"
    return kernel_source(*files, RANGES_PER_SCAN=_RANGES_PER_SCAN, MOST_AXES=_MOST_AXES)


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
    def _create_event(self) -> Event: ...

    @abstractmethod
    def _record_event(self, event: Event) -> None: ...

    @abstractmethod
    def _has_passed(self, event: Event) -> bool: ...

    @abstractmethod
    def _elapsed_us(self, start: Event, end: Event) -> float:
        """Waits for the end."""

    def launcher(self, kernel: Kernel, geometry: Geometry, arguments: Sequence[bytes]) -> Launch:
        pointers = pointers_to(arguments)
        return lambda: self._launch(kernel, geometry, ctypes.addressof(pointers))

    def _start(self) -> None:
        """Called by a back end once it has a context and a stream."""
        self._module = functools.cache(self._load_source)
        self._module(inspection_source)
        self._pool = Pool(self.allocate)
        self._events: list[list[Event]] = []
        """Pairs that are not in use."""
        self._queued: deque[Event] = deque(maxlen=_BACKLOG)
        """The starts of the latest samples since the last wait."""
        self._results = self.allocate(8 * _RESULT_WORDS).address
        # A screen repeats one inspection thousands of times; packing it again would dominate.
        # The scans are kept apart, since their ranges change with each size of workspace.
        self._comparisons = functools.lru_cache(512)(self._plan_comparisons)
        self._scans = functools.lru_cache(2048)(self._plan_scans)
        self._spin = functools.lru_cache(64)(self._plan_spin)

    def _load_source(self, source: Callable[[], str]) -> Callable[[str], Kernel]:
        return functools.cache(self.load(self.compiler.compile(source()).image))

    def kernel(self, name: str, source: Callable[[], str] = inspection_source) -> Kernel:
        return self._module(source)(name)

    def borrow(self, nbytes: int) -> Buffer:
        return self._pool.borrow(nbytes)

    def release(self) -> None:
        self._pool.release()

    def write(self, address: int, tensor: Tensor, recipe: Recipe, gap_byte: int) -> None:
        if not isinstance(recipe, Pattern) or not tensor.elements:
            super().write(address, tensor, recipe, gap_byte)
            return
        if tensor.span > tensor.elements:
            self.fill(address, gap_byte, tensor.nbytes)
        table = self.borrow(recipe.table.nbytes)
        self.upload(table.address, recipe.table)
        absent = _MOST_AXES - len(tensor.shape)
        job = words(
            *(address, recipe.rule, table.address, len(recipe.table), tensor.dtype.parts),
            *(-1 - recipe.axis, recipe.key, recipe.shared_key, recipe.parity, tensor.elements),
            *type_words(tensor.dtype),
            *(*tensor.shape[::-1], *[1] * absent, *tensor.strides[::-1], *[0] * absent),
        )
        self.launcher(self.kernel("write_pattern"), self._spread(tensor.elements), [job])()
        table.free()

    def _spread(self, items: int, rows: int = 1) -> Geometry:
        blocks = max(1, min(-(-items // _BLOCK), 8 * self.multiprocessors))
        return Geometry((blocks, rows, 1), (_BLOCK, 1, 1))

    def _plan_comparisons(self, comparisons: tuple[Comparison, ...], result: int) -> list[Launch]:
        launches = []
        for job in comparisons:
            kernel = self.kernel(f"compare_{_PART_NAMES.get(job.dtype.name, job.dtype.name)}")
            addresses = job.address, job.reference, job.low, job.high, job.claims, job.mask
            arguments = [words(*addresses, job.span, job.dtype.parts), words(result)]
            launches.append(self.launcher(kernel, self._spread(job.span), arguments))
            result += _TALLY_BYTES
        return launches

    def _plan_scans(self, ranges: tuple[Unchanged, ...], result: int) -> list[Launch]:
        launches = []
        for start in range(0, len(ranges), _RANGES_PER_SCAN):
            group = ranges[start : start + _RANGES_PER_SCAN]
            table = words(*(word for job in group for word in job)).ljust(
                32 * _RANGES_PER_SCAN, b"\0"
            )
            geometry = self._spread(max(job.nbytes for job in group) // 64, len(group))
            arguments = [table, words(result + 8 * start)]
            launches.append(self.launcher(self.kernel("scan"), geometry, arguments))
        return launches

    def inspect(
        self, comparisons: Sequence[Comparison], ranges: Sequence[Unchanged]
    ) -> tuple[list[Tally], list[int | None]]:
        nbytes = inspection_bytes(len(comparisons), len(ranges))
        self.fill(self._results, 0, nbytes)
        self.queue_inspection(tuple(comparisons), tuple(ranges), self._results)
        return read_inspection(self.download(self._results, nbytes), len(comparisons), ranges)

    def queue_inspection(
        self, comparisons: tuple[Comparison, ...], ranges: tuple[Unchanged, ...], results: int
    ) -> None:
        """Into `inspection_bytes` of zeros at `results`, for `read_inspection`."""
        scans = self._scans(ranges, results + inspection_bytes(len(comparisons), 0))
        for launch in (*self._comparisons(comparisons, results), *scans):
            launch()

    def tally(self, kernel: Kernel, job: bytes, items: int) -> Tally:
        """Run a kernel that ends with `add_up`."""
        self.fill(self._results, 0, _TALLY_BYTES)
        self.launcher(kernel, self._spread(items), [job, words(self._results)])()
        return _tallies(self.download(self._results, _TALLY_BYTES))[0]

    def _plan_spin(self, microseconds: int) -> Launch:
        cycles = words(int(microseconds * self.spin_clock_mhz))
        return self.launcher(self.kernel("spin"), Geometry((1, 1, 1), (1, 1, 1)), [cycles])

    def queue_timed(
        self, launches: Sequence[Launch], call_us: float = 0, *, insist: bool = False
    ) -> Callable[[], Sample]:
        # Without the spin, the device would wait for the host between the events, which makes a
        # 5 us kernel read as 20 us.
        # A backlog of other samples most often does as well.
        if insist or len(self._queued) < _BACKLOG or self._has_passed(self._queued[0]):
            each_us = round_up(int(min(2 * call_us, _MOST_QUEUE_US)) + 1, _QUEUE_US)
            self._spin(each_us * len(launches) + 3 * _QUEUE_US)()
        events = self._events.pop() if self._events else [self._create_event() for _ in range(2)]
        self._record_event(events[0])
        self._queued.append(events[0])
        first = time.perf_counter_ns()
        for launch in launches:
            launch()
        last = time.perf_counter_ns()
        self._record_event(events[1])
        device_only = not self._has_passed(events[0])

        def wait() -> Sample:
            self._events.append(events)
            self._queued.clear()
            return Sample(self._elapsed_us(*events), (last - first) / 1000, device_only=device_only)

        return wait


def inspection_bytes(comparisons: int, ranges: int) -> int:
    return _TALLY_BYTES * comparisons + 8 * ranges


def read_inspection(
    results: Array, comparisons: int, ranges: Sequence[Unchanged]
) -> tuple[list[Tally], list[int | None]]:
    tallied = _TALLY_BYTES * comparisons
    pairs = zip(ranges, results[tallied:].view(np.uint64).tolist(), strict=False)
    return _tallies(results[:tallied]), [x.nbytes - left if left else None for x, left in pairs]


def _tallies(results: Array) -> list[Tally]:
    return [Tally(*each) for each in results.view("u8,u8,f8").tolist()]
