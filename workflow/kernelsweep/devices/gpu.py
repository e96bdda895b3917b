"""What every GPU does alike: fills, inspection and timing, over a few calls of its vendor."""

import ctypes
import functools
import itertools
import time
from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kernelsweep.base.cache import is_cache_writable
from kernelsweep.data.dealt import Deal, Dealt
from kernelsweep.data.recipes import Pattern, Recipe
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices import inspection
from kernelsweep.devices.arguments import type_words, words
from kernelsweep.devices.base import (
    Buffer,
    Comparison,
    Device,
    DeviceInfo,
    Launch,
    Sample,
    Source,
    Tally,
    Unchanged,
    pointers_to,
    round_up,
)
from kernelsweep.devices.compiler import GpuCompiler
from kernelsweep.devices.sources import kernel_source

Kernel = Any
Event = Any
Dimensions = tuple[int, int, int]

_BLOCK = 256
_MOST_AXES = 8
_RESULT_WORDS = 1024
# Longer than Python takes to record an event or to call cuBLASLt. rocBLAS's calls take longer.
_QUEUE_US, _MOST_QUEUE_US = 15, 600
_BACKLOG = 4
_IDLE_WAIT_US, _CONTROL_WAITS = 100, 3


class Geometry(NamedTuple):
    grid: Dimensions
    block: Dimensions
    shared_bytes: int = 0


class DeviceRecipe(Recipe):
    """One that an op makes on a GPU with kernels of its own."""

    @abstractmethod
    def write(self, gpu: "Gpu", address: int, tensor: Tensor) -> None:
        """The tensor's elements, and not the gaps between them."""


def inspection_source() -> str:
    files = "types.h", "elements.h", "inspect.h", "patterns.h", "dealt.h"
    return kernel_source(*files, **inspection.MACROS, MOST_AXES=_MOST_AXES)


def _axis_words(tensor: Tensor) -> tuple[int, ...]:
    absent = _MOST_AXES - len(tensor.shape)
    return *tensor.shape[::-1], *[1] * absent, *tensor.strides[::-1], *[0] * absent


def _duration_us(wait: Callable[[], None]) -> float:
    start = time.perf_counter_ns()
    wait()
    return (time.perf_counter_ns() - start) / 1000


def retried(allocate: Callable[[Any, int], Buffer]) -> Callable[[Any, int], Buffer]:
    """A library's allocator may be keeping all the memory that it has ever used."""

    @functools.wraps(allocate)
    def allocate_again(gpu: "Gpu", nbytes: int) -> Buffer:
        try:
            return allocate(gpu, nbytes)
        except MemoryError:
            gpu.empty_library_cache()
        return allocate(gpu, nbytes)

    return allocate_again


class Gpu(Device):
    is_host = False
    can_batch = True
    warm_up_s = 0.15
    image_suffixes: ClassVar[tuple[str, ...]]
    """Of the ready-compiled kernel files that it loads."""

    multiprocessors: int
    spin_clock_mhz: float
    compiler: GpuCompiler

    @classmethod
    @abstractmethod
    def compiler_for(cls, info: DeviceInfo) -> GpuCompiler:
        """After `discover`, it needs no open device."""

    @classmethod
    @contextmanager
    def compiling(cls, info: DeviceInfo, sources: Iterable[Source]) -> Iterator[None]:
        def fill_cache(source: Source) -> None:
            cls.compiler_for(info).compile(source())

        with ThreadPoolExecutor() as threads:
            for source in sources if is_cache_writable() else ():
                threads.submit(fill_cache, source)  # Whoever needs it will meet any error again.
            yield

    @contextmanager
    def starting(self) -> Iterator[None]:
        with self.compiling(self.info, [inspection_source]):
            yield
        self._module(inspection_source)

    @abstractmethod
    def load(self, image: bytes) -> Callable[[str], Kernel]:
        """A function that finds the image's kernels by name."""

    @abstractmethod
    def _launch(self, kernel: Kernel, geometry: Geometry, arguments: int) -> None:
        """`arguments` is the address of an array of pointers, one to each argument."""

    @abstractmethod
    def _synchronize_all_streams(self) -> None: ...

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
        self.compiler = self.compiler_for(self.info)
        self._idle: dict[int, list[Buffer]] = defaultdict(list)
        """By size, what was borrowed and given back. One problem's sizes repeat exactly."""
        self._events: list[list[Event]] = []
        """Pairs that are not in use."""
        self._queued: deque[Event] = deque(maxlen=_BACKLOG)
        """The starts of the latest samples since the last wait."""
        self._results = self.allocate(8 * _RESULT_WORDS).address
        # A screen repeats one inspection thousands of times; packing it again would dominate.
        self._inspections = functools.lru_cache(1024)(self._plan_inspection)
        self._destination = ctypes.c_uint64()
        """The last argument of them all. A launch copies it, so it may change after each."""
        self._spin = functools.lru_cache(64)(self._plan_spin)

    def _load_source(self, source: Source) -> Callable[[str], Kernel]:
        return functools.cache(self.load(self.compiler.compile(source()).image))

    def kernel(self, name: str, source: Source = inspection_source) -> Kernel:
        return self._module(source)(name)

    def drain(self, *, patient: bool = False) -> bool:
        # No runtime says whether a context is idle, but then the wait takes a few microseconds.
        self.synchronize()
        waited_us = _duration_us(self._synchronize_all_streams)
        if waited_us <= _IDLE_WAIT_US:
            return False
        # On a GPU that other processes use, any wait can be long, even for work of our own.
        for _ in range(_CONTROL_WAITS):
            self._spin(1)()
            own_us, idle_us = map(_duration_us, (self.synchronize, self._synchronize_all_streams))
            # The idle wait grows with the streams that graphs with branches have left behind.
            if max(own_us, idle_us) > _IDLE_WAIT_US or waited_us <= idle_us + _IDLE_WAIT_US:
                return False
        return True

    def borrow(self, nbytes: int) -> Buffer:
        # Making or freeing one waits for the device. Reuse need not: all work is on one stream.
        idle = self._idle[nbytes]
        buffer = idle.pop() if idle else self.allocate(nbytes)
        return Buffer(buffer.address, nbytes, lambda: self._idle[nbytes].append(buffer))

    def release(self) -> None:
        buffers = [buffer for idle in self._idle.values() for buffer in idle]
        self._idle.clear()
        for buffer in buffers:
            buffer.free()

    def write(self, address: int, tensor: Tensor, recipe: Recipe, gap_byte: int) -> None:
        if not isinstance(recipe, Pattern | Dealt | DeviceRecipe) or not tensor.elements:
            super().write(address, tensor, recipe, gap_byte)
            return
        if tensor.span > tensor.elements:
            self.fill(address, gap_byte, tensor.nbytes)
        if isinstance(recipe, DeviceRecipe):
            recipe.write(self, address, tensor)
        elif isinstance(recipe, Dealt):
            self._write_dealt(address, tensor, recipe)
        else:
            self.write_pattern(address, tensor, recipe)

    def write_pattern(self, address: int, tensor: Tensor, recipe: Pattern) -> None:
        table = self.borrow(recipe.table.nbytes)
        self.upload(table.address, recipe.table)
        job = words(
            *(address, recipe.rule, table.address, len(recipe.table), tensor.dtype.parts),
            *(-1 - recipe.axis, recipe.key, recipe.shared_key, recipe.parity, recipe.period),
            tensor.elements,
            *type_words(tensor.dtype),
            *_axis_words(tensor),
        )
        self.queue_over(self.kernel("write_pattern"), job, tensor.elements)
        table.free()

    def _write_dealt(self, address: int, tensor: Tensor, recipe: Dealt) -> None:
        table = self.borrow(recipe.table.nbytes)
        self.upload(table.address, np.ascontiguousarray(recipe.table))
        deals = *recipe.deals[::-1], *[Deal(1, 1)] * (_MOST_AXES - len(recipe.deals))
        head = address, table.address, recipe.table.itemsize, tensor.elements
        job = words(*head, *itertools.chain(*deals), *_axis_words(tensor))
        self.queue_over(self.kernel("write_dealt"), job, tensor.elements)
        table.free()

    def queue_over(self, kernel: Kernel, job: bytes, items: int) -> None:
        """Queue a kernel that goes through so many items with `EACH`."""
        self.launcher(kernel, self._spread(items), [job])()

    def _spread(self, items: int, rows: int = 1, resident: int = 8) -> Geometry:
        """`resident` is how many blocks a multiprocessor holds at once."""
        blocks = max(1, min(-(-items // _BLOCK), resident * self.multiprocessors))
        return Geometry((blocks, rows, 1), (_BLOCK, 1, 1))

    def _plan_inspection(
        self, comparisons: tuple[Comparison, ...], ranges: tuple[Unchanged, ...]
    ) -> list[tuple[Geometry, ctypes.Array[ctypes.c_void_p]]]:
        planned = []
        for jobs in inspection.launches(comparisons, ranges):
            pointers = pointers_to([jobs.packed, b""])
            pointers[1] = ctypes.addressof(self._destination)
            # At 64 registers a thread, on sm_90. Short rows leave most of their blocks idle.
            planned.append((self._spread(jobs.threads, jobs.rows, resident=4), pointers))
        return planned

    def inspect(
        self, comparisons: Sequence[Comparison], ranges: Sequence[Unchanged]
    ) -> tuple[list[Tally], list[int | None]]:
        nbytes = inspection.result_bytes(len(comparisons), len(ranges))
        self.fill(self._results, 0, nbytes)
        self.queue_inspection(tuple(comparisons), tuple(ranges), self._results)
        return inspection.read(self.download(self._results, nbytes), len(comparisons), ranges)

    def queue_inspection(
        self, comparisons: tuple[Comparison, ...], ranges: tuple[Unchanged, ...], results: int
    ) -> None:
        self._destination.value = results
        for geometry, pointers in self._inspections(comparisons, ranges):
            self._launch(self.kernel("inspect"), geometry, ctypes.addressof(pointers))

    def tally(self, kernel: Kernel, job: bytes, items: int) -> Tally:
        """Run a kernel that ends with `add_up`."""
        self.fill(self._results, 0, nbytes := inspection.result_bytes(1, 0))
        self.launcher(kernel, self._spread(items), [job, words(self._results)])()
        return inspection.read_tallies(self.download(self._results, nbytes))[0]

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
