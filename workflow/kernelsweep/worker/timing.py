"""Timing one solution over a rotation, for the screen or for a confirming round."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.base import Device, Launch, Sample, round_up
from kernelsweep.libraries.base import Solution, collect
from kernelsweep.worker.rotation import MOST_COPIES, Rotation
from kernelsweep.worker.watchdog import PREPARE_LIMIT_S, Watchdog

# Device events add a few microseconds to a sample, which is 1% of this.
_SAMPLE_US = 500
# Above this, the gaps between plain launches are lost in the noise.
_LONGEST_CAPTURED_US = 5000
_COLD_CALLS, _HOT_CALLS = 2, 10
_CALLS_FOR_HOST_TIME, _SHORT_GRAPH_LAUNCHES = 16, 32


class Timer:
    def __init__(
        self,
        device: Device,
        rotation: Rotation,
        solution: Solution,
        watchdog: Watchdog,
        *,
        index: int,
    ) -> None:
        self._device, self.rotation, self._solution = device, rotation, solution
        self._watchdog, self._index = watchdog, index
        self._bound: dict[tuple[int, int], Launch] = {}
        """By stream and copy: a failed capture can cost a device its stream."""
        self._replaced: list[Launch] = []
        """A graph may point into what they own."""
        self._call_us = 0.0
        """What a call cost the host in the last sample."""
        self.fell_behind = False
        """In the last sample, the device may have waited for the host."""
        self.launches = 1
        """In one sample."""
        self.planned_us = 0.0
        """The faster of the two lone launches in `plan`, since either can be disturbed."""
        self._graphs: list[Launch] = []
        """A sample replays them all, in order."""
        self._plain_host_us: float | None = None
        self.samples: list[Sample] = []
        """Per launch."""

    def _launches(self, copies: list[int]) -> list[Launch]:
        rotation, first = self.rotation, not self._bound
        keys = [(self._device.stream, copy) for copy in copies]
        with self._watchdog.allow(PREPARE_LIMIT_S, self._index):
            for key in set(keys) - self._bound.keys():
                self._bound[key] = self._solution.bind(rotation.addresses(key[1]), rotation.scalars)
        launches = [self._bound[key] for key in keys]
        if first and (self._solution.compiles or not self._device.is_host):
            launches[0] = self._watchdog.loading(launches[0], compiles=self._solution.compiles)
        return launches

    def size_samples(self, duration_us: float, each_us: float, most: int) -> None:
        if self.rotation.restores:
            most = min(most, self.rotation.copies)
        self.launches = max(1, min(most, math.ceil(duration_us / max(each_us, 0.1))))

    def sample(self) -> Sample:
        return self.queue()()

    def next_copies(self) -> list[int]:
        """Those that a sample goes through, in its order."""
        rotation = self.rotation
        if self._graphs:
            return list(range(min(self.launches, rotation.copies)))
        return rotation.take(self.launches)

    def bind_again(self, copies: list[int], changed: list[int]) -> None:
        """Some libraries reorder their inputs, or run a forward pass, when they are bound."""
        self._launches(copies)
        stale = [self._bound.pop((self._device.stream, copy)) for copy in changed]
        if self._graphs and not self._solution.capture:
            self._replaced += stale
        del stale  # They may hold outputs as large as ours.
        self._launches(changed)
        if self.has_own_graph:
            # The old graph reads what the old forward passes saved, and its outputs are lost.
            self._capture(self.launches, parts=len(self._graphs))

    @property
    def replays(self) -> bool:
        return bool(self._graphs)

    @property
    def has_own_graph(self) -> bool:
        """It was made by `Solution.capture`."""
        return bool(self._graphs and self._solution.capture)

    def drop_graph(self) -> None:
        self._graphs, self._plain_host_us = [], None

    def unbind(self) -> None:
        """Bound launches may hold outputs of their own. They are bound again when needed."""
        if not self._graphs:
            self._bound.clear()

    def collect(self, copy: int) -> None:
        collect(self._bound[self._device.stream, copy])

    def queue_plain(self, copies: list[int]) -> Callable[[], Sample]:
        """One launch on each, with no graph. The sample is of them all."""
        return self._queue(self._launches(copies), copies, self._plain_host_us or 0, insist=True)

    def _queue(
        self, launches: list[Launch], copies: list[int], call_us: float, *, insist: bool
    ) -> Callable[[], Sample]:
        self.rotation.restore(copies)
        with self._watchdog.launching(self._index):
            waiting = self._device.queue_timed(launches, call_us, insist=insist)

        def wait() -> Sample:
            with self._watchdog.launching(self._index):
                return waiting()

        return wait

    def queue(self, copies: list[int] | None = None) -> Callable[[], Sample]:
        """Returns what waits for the sample. `copies` are from `next_copies`."""
        copies = copies or self.next_copies()
        launches = self._graphs or self._launches(copies)
        waiting = self._queue(launches, copies, self._call_us, insist=self.fell_behind)

        def wait() -> Sample:
            total = waiting()
            self.fell_behind = not total.device_only
            self._call_us = total.host_us / len(launches)
            cpu_us = None if total.cpu_us is None else total.cpu_us / self.launches
            host_us = self._plain_host_us or total.host_us / self.launches
            waits = None if total.waits is None else total.waits / self.launches
            return Sample(total.time_us / self.launches, host_us, cpu_us, total.device_only, waits)

        return wait

    def bench(self) -> None:
        """As rocblas-bench: a mean by the host's clock, on one set of buffers."""
        self.rotation.restore([0])
        for calls in (_COLD_CALLS, _HOT_CALLS):
            [launch] = self._launches([0])
            with self._watchdog.allow(calls * self._watchdog.timeout_s, self._index):
                start = time.perf_counter_ns()
                for _ in range(calls):
                    launch()
                queued = time.perf_counter_ns()
                self._device.synchronize()
                end = time.perf_counter_ns()
        time_us, host_us = ((at - start) / 1000 / _HOT_CALLS for at in (end, queued))
        self.samples = [Sample(time_us, host_us)]
        self.size_samples(_HOT_CALLS * time_us, time_us, _HOT_CALLS)

    def plan(self, *, graphs: bool | None = None, for_check: bool = False) -> None:
        """Size the samples and capture their graphs.

        One that is only `for_check` need not keep the caches cold, which can take 512 launches.
        """
        first_us = self.sample().time_us  # The first launch in a process loads the kernel.
        each_us = self.sample().time_us
        self.planned_us = min(first_us, each_us)
        self.size_samples(_SAMPLE_US, each_us, MOST_COPIES)
        if (
            self._solution.capturable
            and not self._device.is_host
            and (each_us < _LONGEST_CAPTURED_US if graphs is None else graphs)
        ):
            # A replay hides what the library's call costs the host, so take that first.
            self.size_samples(_SAMPLE_US, each_us, _CALLS_FOR_HOST_TIME)
            self._plain_host_us = self.sample().host_us
            self.size_samples(_SAMPLE_US, each_us, MOST_COPIES)
            # Whole turns, so that each replay starts on the copy that has rested longest.
            whole = round_up(self.launches, self.rotation.copies)
            short = max(self.launches, _SHORT_GRAPH_LAUNCHES)
            count = short if for_check and short < self.rotation.copies else whole
            # A graph with branches gets slower for each launch as it grows, to build and to run.
            # Still shorter parts would show the gap between two replays, which is about 2 us.
            parts = count // short
            self._capture(count, parts=max(1, parts))
        if graphs and not self._graphs:
            raise UnsupportedError("a graph was asked for, and its launches cannot be captured")

    def _capture(self, count: int, *, parts: int) -> None:
        launches = self._launches([index % self.rotation.copies for index in range(count)])
        capture, graphs = self._solution.capture or self._device.capture, []
        for part in range(parts):
            with self._watchdog.allow(PREPARE_LIMIT_S, self._index):
                graph = capture(launches[part * count // parts : (part + 1) * count // parts])
            if not graph:
                self._graphs = []
                return
            graphs.append(graph)
        self._graphs, self.launches = graphs, count


def median(samples: list[Sample]) -> Sample:
    """Of each field by itself."""
    if len(samples) == 1:
        return samples[0]
    fields: list[Any] = [
        None if None in x else statistics.median(x) for x in zip(*samples, strict=True)
    ]
    return Sample(*fields)
