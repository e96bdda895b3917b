"""A shard's time under `budget`: what is spent, what must be kept back, and what that leaves.

Nothing that has begun is cut, so the estimates decide only how near the end comes to the budget.
"""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from kernelsweep.tuner.problem_tuner import CHECK_ALL_BELOW, FINALISTS, HEAT, ProblemTuner

# Guesses, for a resumed problem in a shard that has had nothing like it to measure.
_ADMISSION_S, _ROUND_S = 0.5, 0.3
_FIRST_LOOKS = 8


def _timing_s(time_us: float) -> float:
    """One solution's part of a round: 19 launches, or 11 slow ones, in samples of 0.5 ms."""
    return 0.008 + min(19e-6 * time_us, 0.06 + 11e-6 * time_us)


def _launch_s(time_us: float) -> float:
    """One checked launch, with its poisoning and comparing."""
    return 0.002 + 2e-6 * time_us


def _time_us(tuner: ProblemTuner, name: str | None) -> float:
    return tuner.evidence.screened.get(str(name), (None, None))[1] or 0


def _own_or_usual(known: Mapping[ProblemTuner, float], tuner: ProblemTuner, guess: float) -> float:
    return known[tuner] if tuner in known else statistics.fmean(known.values() or [guess])


class Budget:
    def __init__(
        self, seconds: float, calls: Mapping[str, int], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """It runs from now. `calls` are by problem."""
        self.seconds, self._calls, self._clock, self._began = seconds, calls, clock, clock()
        self.start_s: dict[str, float] = {}
        """By label, what a worker takes to start."""
        self.starts_together = 1
        self.admission_s: dict[ProblemTuner, float] = {}
        self.searched = False
        self._round_s: dict[ProblemTuner, float] = {}
        """For one init mode, besides its solutions' parts."""
        self._owed_s: dict[ProblemTuner, float] = {}

    @property
    def spent_s(self) -> float:
        return self._clock() - self._began

    @property
    def overrun_s(self) -> float:
        return 0 if self.searched else max(0, self.spent_s - self.seconds)

    def weights(self, tuners: Sequence[ProblemTuner]) -> dict[ProblemTuner, float]:
        """Calls x time. A default that may not win needs a search more than any other does."""
        weights = {x: self._calls[x.problem.key] * _time_us(x, x.default) + 1e-9 for x in tuners}
        most = max(weights.values(), default=0)
        return {x: own + most * (not x.is_admitted(str(x.default))) for x, own in weights.items()}

    def note_round(self, tuner: ProblemTuner, names: Sequence[str], seconds: float) -> None:
        parts = sum(_timing_s(_time_us(tuner, name)) for name in names)
        self._round_s[tuner] = max(0, seconds - parts)

    def owe(self, tuner: ProblemTuner, rounds: int) -> None:
        """Keep back the time for this many rounds, if it needs any."""
        self._owed_s[tuner] = rounds * sum(
            _own_or_usual(self._round_s, tuner, _ROUND_S)
            + sum(_timing_s(_time_us(tuner, name)) for name in step.solutions)
            for step in tuner.round_steps()
        )

    def spare_s(self, rounds: int) -> float:
        starts = math.ceil(rounds / self.starts_together) * sum(self.start_s.values())
        return self.seconds - self.spent_s - starts - sum(self._owed_s.values())

    def allowance(self, tuner: ProblemTuner, until_s: float) -> Callable[[], int]:
        """Tells how many more looks leave time, by `until_s`, for the admission and the rounds."""
        time_us, method = _time_us(tuner, tuner.default), tuner.method
        checks = len(tuner.problem.probes) + 2 + len(tuner.cases)
        rounds = method.rounds * len({init for init, _ in tuner.cases})
        fixed_s = _own_or_usual(self.admission_s, tuner, _ADMISSION_S) - self._owed_s[tuner]
        fixed_s += rounds * (_own_or_usual(self._round_s, tuner, _ROUND_S) + _timing_s(time_us))
        before = len(tuner.evidence.screened)
        last_s, last_count = self.spent_s, before
        look_s = 2 * _launch_s(time_us)

        def closing_s(rivals: int) -> float:
            finalists = min(rivals, FINALISTS)
            everyone = method.check == "all" or (tuner.listed or 0) < CHECK_ALL_BELOW
            timings = rounds * finalists + HEAT * (rivals + 1 >= CHECK_ALL_BELOW)
            examined = rivals - (before - 1) if everyone else finalists
            # A check is much like a look, unless that had to compile.
            check_s = min(max(look_s, _launch_s(time_us)), 3 * _launch_s(time_us))
            return fixed_s + examined * checks * check_s + timings * _timing_s(time_us)

        def most() -> int:
            nonlocal last_s, last_count, look_s
            count = len(tuner.evidence.screened)
            if count > last_count:
                look_s = (self.spent_s - last_s) / (count - last_count)
            last_s, last_count = self.spent_s, count
            # The pace is known only from the last batch, so the next is at most four times it all.
            more = max(_FIRST_LOOKS, 4 * (count - before))
            while more and last_s + more * look_s + closing_s(count - 1 + more) > until_s:
                more = more * 3 // 4
            return more

        return most
