"""The screen's times: as few launches as it takes to tell who could be a finalist."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsweep.devices.base import Sample
from kernelsweep.driver.timing import Timer, median
from kernelsweep.errors import LibraryError, UnsupportedError

_LOOK_US, _MOST_LOOK_LAUNCHES = 100, 12


@dataclass
class Runner:
    timer: Timer
    sound: bool
    """Only these set the pace."""
    error: Exception | None = None

    @property
    def time_us(self) -> float:
        return median(self.timer.samples).time_us


class Race:
    """Each leg queues a sample of everyone who is left, and then waits once."""

    def __init__(self, *, on_host: bool) -> None:
        self._on_host = on_host
        self.best_us = math.inf

    def is_hopeless(self, checked: Sample) -> bool:
        """By the launch that was checked. Its caches were warm, which only flatters it."""
        # A lone launch carries all of the events' overhead, hence the constant terms.
        return checked.device_only and checked.time_us > 1.3 * self.best_us + 8

    def run(self, runners: Sequence[Runner]) -> None:
        left = _leg(runners, afresh=True)
        if not self._on_host:
            # The device waited for the host, and now will not.
            _leg([x for x in left if not x.timer.samples[0].device_only], afresh=True)
        left = [runner for runner in left if runner.error is None]
        self._note(left)
        # One sample on a shared processor can be off by half.
        limit = (2 if self._on_host else 1.2) * self.best_us + 4
        if len(left) > 1:
            # The others pushed its code out of the caches, which costs each of them alike.
            limit = max(limit, 1.1 * min(runner.time_us for runner in left))
        left = [runner for runner in left if runner.time_us < limit]
        for runner in left:
            runner.timer.size_samples(_LOOK_US, runner.time_us, _MOST_LOOK_LAUNCHES)
        left = _leg(left, afresh=True)
        if not self._on_host:
            self._note(left)
            left = [runner for runner in left if runner.time_us <= 1.1 * self.best_us + 0.5]
        self._note(_leg(_leg(left)))

    def _note(self, runners: Sequence[Runner]) -> None:
        self.best_us = min([self.best_us, *(x.time_us for x in runners if x.sound)])


def _leg(runners: Sequence[Runner], *, afresh: bool = False) -> list[Runner]:
    """Returns those that ran."""
    queued = []
    for runner in runners:
        try:
            queued.append((runner, runner.timer.queue()))
        except (UnsupportedError, LibraryError, MemoryError) as error:
            runner.error = error
    for runner, wait in queued:
        runner.timer.samples = [*([] if afresh else runner.timer.samples), wait()]
    return [runner for runner, _ in queued]
