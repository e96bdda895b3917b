"""The screen's times: as few launches as it takes to tell which could be a finalist."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsweep.base.errors import SURVIVABLE
from kernelsweep.devices.base import Sample
from kernelsweep.worker.timing import Timer, median

_SAMPLE_US, _MOST_LAUNCHES = 100, 8
_LONGEST_DISTURBANCE_US = 5000


@dataclass
class Candidate:
    timer: Timer
    is_correct: bool
    """Only these set the pace."""
    least_us: float = math.inf
    """Of all its launches so far, the checked one among them."""
    error: Exception | None = None

    @property
    def time_us(self) -> float:
        return median(self.timer.samples).time_us


class ScreenTimer:
    """Each pass queues a sample of every candidate that is left, and then waits once."""

    def __init__(self, *, on_host: bool) -> None:
        self._on_host = on_host
        self.best_us = math.inf
        self.is_disturbed = False
        """Another process that loads a kernel takes the GPU for a moment. On an H200 that added up
        to 4 ms to one sample in twelve, so a single sample then puts no solution out."""

    def is_hopeless(self, checked: Sample) -> bool:
        """By the launch that was checked. Its caches were warm, which only flatters it."""
        # A lone launch carries all of the events' overhead, hence the constant terms.
        doubt_us = _LONGEST_DISTURBANCE_US * self.is_disturbed
        return checked.device_only and checked.time_us > 1.3 * self.best_us + 8 + doubt_us

    def run(self, candidates: Sequence[Candidate]) -> None:
        left = self._pass(candidates, keep=0)
        self._note(left)
        # One sample on a shared processor can be off by half.
        limit = (2 if self._on_host else 1.2) * self.best_us + 4
        if len(left) > 1:
            # The others pushed its code out of the caches, which costs each of them alike.
            limit = max(limit, 1.1 * min(candidate.time_us for candidate in left))
        left = [candidate for candidate in left if candidate.time_us < limit]
        for candidate in left:
            candidate.timer.size_samples(_SAMPLE_US, candidate.time_us, _MOST_LAUNCHES)
        left = self._pass(left, keep=0)
        if not self._on_host:
            self._note(left)
            left = [
                candidate for candidate in left if candidate.time_us <= 1.1 * self.best_us + 0.5
            ]
        self._note(self._pass(self._pass(left, keep=1), keep=2))

    def _pass(self, candidates: Sequence[Candidate], *, keep: int) -> list[Candidate]:
        """Returns those that ran."""
        for candidate in candidates:
            del candidate.timer.samples[keep:]
        _sample(candidates, keep)
        if not self._on_host:
            _sample([x for x in candidates if x.error is None and self._is_in_doubt(x)], keep)
        return [candidate for candidate in candidates if candidate.error is None]

    def _is_in_doubt(self, candidate: Candidate) -> bool:
        has_slowed = candidate.timer.samples[-1].time_us > 1.1 * candidate.least_us + 2
        return candidate.timer.fell_behind or (self.is_disturbed and has_slowed)

    def _note(self, candidates: Sequence[Candidate]) -> None:
        self.best_us = min([self.best_us, *(x.time_us for x in candidates if x.is_correct)])


def _sample(candidates: Sequence[Candidate], keep: int) -> None:
    """Each gets a sample after its first `keep`. If it has one there, the faster one stays."""
    queued = []
    for candidate in candidates:
        try:
            queued.append((candidate, candidate.timer.queue()))
        except SURVIVABLE as error:
            candidate.error = error
    for candidate, wait in queued:
        samples = candidate.timer.samples
        samples[keep:] = [min([*samples[keep:], wait()], key=lambda sample: sample.time_us)]
        candidate.least_us = min(candidate.least_us, samples[-1].time_us)
