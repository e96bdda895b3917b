"""Launching a solution on poisoned memory, and judging all that it left behind."""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from kernelsweep.data.modes import Init
from kernelsweep.devices.base import Device, Sample, Tally
from kernelsweep.devices.gpu import Gpu
from kernelsweep.driver.arena import ALIGNMENT_NOTE, LEAST_ALIGNED, Arena
from kernelsweep.driver.locate import locate
from kernelsweep.driver.messages import SCREEN_BOUNDS
from kernelsweep.driver.staging import Staged
from kernelsweep.driver.together import launch_together
from kernelsweep.driver.watch import PREPARE_LIMIT_S, Watch
from kernelsweep.libraries.base import Solution
from kernelsweep.ops.base import EXACT, Data, Problem, Scalars
from kernelsweep.store.words import CASE, REPEAT, Status

_LEAST_REPEATS, _MOST_REPEATS, _REPEAT_BUDGET_S = 20, 200, 0.1
_LONE_REPEATS = 3
UNSTEADY = "it was not exact when queued behind other launches, though it was when run alone"


class Verdict(NamedTuple):
    status: Status
    detail: str = ""
    max_error: float | None = None
    wrong_map: str | None = None


class Glance(NamedTuple):
    verdict: Verdict | None
    """None if the output was not as expected, which takes a check of its own to explain."""
    launch: Sample


class _Station:
    """An arena with the data set that it was last asked for."""

    def __init__(self, device: Device, problem: Problem, blas: bool) -> None:
        self.arena = Arena(device, problem)
        self._stage = functools.partial(Staged, device, problem, blas=blas)
        self._held: dict[Hashable, Staged] = {}

    def hold(self, key: Hashable, build: Callable[[], Data]) -> Staged:
        if key not in self._held:
            self._drop()
            self._held[key] = self._stage(build())
        return self._held[key]

    def _drop(self) -> None:
        self.arena.spoil()
        while self._held:
            self._held.popitem()[1].close()

    def close(self) -> None:
        self._drop()
        self.arena.close()


class Checker:
    def __init__(
        self,
        device: Device,
        problem: Problem,
        watch: Watch,
        *,
        seed: int,
        timeout_s: float,
        blas: bool,
    ) -> None:
        self._device, self._problem, self._watch = device, problem, watch
        self._seed, self._timeout_s = seed, timeout_s
        # Half of a library's solutions may need both, so neither evicts the other.
        self._main, self._narrow = (_Station(device, problem, blas) for _ in range(2))
        self.last_launch = Sample(0, 0)
        self.arena = self._main.arena
        self.mode: str | None = None
        """With `arena`, where the last launch had its tensors: a fault is explained by them."""

    def close(self) -> None:
        self._main.close()
        self._narrow.close()

    def check(self, solution: Solution, probe: str, init: str | None, bounds: str) -> Verdict:
        modes = ("GuardPageFront", "GuardPageBack") if bounds == "GuardPageAll" else (bounds,)
        verdicts = []
        for mode in modes:
            if probe == REPEAT:
                verdict = self._repeat(solution, mode)
            else:
                staged = self._main.hold((probe, init), lambda: self._data(probe, init))
                verdict = self._judge(self._main.arena, staged, solution, mode, strict=False)
            if verdict.status.failed:
                return verdict
            verdicts.append(verdict)
        return max(verdicts, key=lambda v: (v.status == Status.LESS_PRECISE, v.max_error or 0))

    def check_together(self, solutions: Sequence[Solution]) -> list[Glance | None]:
        """The screen's check on a GPU, with one wait. None where it cannot speak for a solution."""
        assert isinstance(self._device, Gpu)
        staged = self._main.hold((EXACT, None), lambda: self._data(EXACT, None))
        self.arena, self.mode = self._main.arena, SCREEN_BOUNDS
        seen = launch_together(
            self._device, self.arena, staged, solutions, self._watch, self._timeout_s
        )
        if not any(seen):
            self.arena.spoil()  # Or the first to be checked alone would be blamed for what changed.
        return [
            each and Glance(_passed(staged, each[1]) if _clean(each[1]) else None, each[0])
            for each in seen
        ]

    def _data(self, probe: str, init: str | None) -> Data:
        if probe == CASE:
            return self._problem.case_data(Init.parse(init), self._seed)
        return self._problem.probe(probe, self._seed)

    def _narrow_data(self, like: Scalars) -> Staged:
        scalars = self._problem.narrow_scalars(like)
        key = tuple(scalars.items())
        return self._narrow.hold(key, lambda: self._problem.narrow_probe(scalars, self._seed))

    def _check_narrow(self, solution: Solution, like: Scalars, mode: str) -> Verdict:
        return self._judge(self._narrow.arena, self._narrow_data(like), solution, mode, strict=True)

    def _repeat(self, solution: Solution, mode: str) -> Verdict:
        """On the narrow probe, where rounding can be no excuse for a launch that differs."""
        scalars = self._problem.scalars(self._seed)
        self._narrow_data(scalars)
        start, launch = time.monotonic(), 0
        while launch < _MOST_REPEATS:
            differed = False
            if launch >= _LONE_REPEATS and mode == SCREEN_BOUNDS and isinstance(self._device, Gpu):
                arena, staged = self._narrow.arena, self._narrow_data(scalars)
                many = [solution] * (_LEAST_REPEATS - _LONE_REPEATS)
                seen = launch_together(
                    self._device, arena, staged, many, self._watch, self._timeout_s
                )
                launch += len(many)
                differed = not all(each and _clean(each[1]) for each in seen)
            # Once as a caller may place them: with round sizes, every other mode aligns them well.
            launch += 1
            verdict = self._check_narrow(solution, scalars, LEAST_ALIGNED if launch == 2 else mode)
            if verdict.status.failed:
                note = f", {ALIGNMENT_NOTE}" * (launch == 2)
                return verdict._replace(detail=f"on repeat {launch}{note}: {verdict.detail}")
            if differed:
                return Verdict(Status.WRONG, f"on a repeat before {launch}: {UNSTEADY}")
            if launch >= _LEAST_REPEATS and time.monotonic() - start > _REPEAT_BUDGET_S:
                break
        return verdict

    def _judge(
        self, arena: Arena, staged: Staged, solution: Solution, mode: str, *, strict: bool
    ) -> Verdict:
        self.arena, self.mode = arena, mode
        addresses = arena.load(staged, solution, mode)
        watched = arena.watched(mode)

        with self._watch.allow(PREPARE_LIMIT_S):
            launch = solution.bind(addresses, staged.scalars)
        # Other data can send a library to another kernel, so any checked launch may be a first.
        launch = launch if self._device.is_host else self._watch.loading(launch)
        tight = staged.comparisons(addresses, loose=False)
        try:
            with self._watch.allow(self._timeout_s):
                self.last_launch = self._device.queue_timed([launch])()
                tallies, changes = self._device.inspect(tight, [each.range for each in watched])
        except Exception:
            arena.spoil()
            raise

        error = _relative_error(staged, tallies)
        changed = [(w, at) for w, at in zip(watched, changes, strict=True) if at is not None]
        if changed:
            arena.spoil()
            where, offset = max(changed, key=lambda pair: pair[0].is_slack)
            if where.is_slack:
                place = arena.describe(where.range.address + offset)
                return Verdict(Status.OUT_OF_BOUNDS, f"wrote to {place}", error)
            return Verdict(
                Status.WRONG, f"changed its input {where.tensor} at byte {offset:,}", error
            )

        broken = [i for i, tally in enumerate(tallies) if tally.wrong or tally.gaps_written]
        if not broken:
            return _passed(staged, tallies)

        worst = max(broken, key=lambda i: tallies[i].gaps_written)
        status = Status.OUT_OF_BOUNDS if tallies[worst].gaps_written else Status.WRONG
        if status == Status.WRONG and not strict:
            loose, _ = self._device.inspect(staged.comparisons(addresses, loose=True), [])
            if not any(tally.wrong for tally in loose):
                return self._earn_less_precise(staged, solution, mode, tallies)
        tensor = staged.outputs[worst]
        detail, wrong_map = locate(self._device, tensor, tight[worst], staged.poison[tensor.name])
        if staged.scalars != self._problem.scalars(self._seed):
            # The solution may well be right for the problem as given, and the user should know.
            detail += f" (with {', '.join(f'{k} {v:g}' for k, v in staged.scalars.items())})"
        return Verdict(status, detail, error, wrong_map)

    def _earn_less_precise(
        self, staged: Staged, solution: Solution, mode: str, tallies: list[Tally]
    ) -> Verdict:
        """Errors within the loose bound may still be a dropped K tail; the narrow probe tells."""
        verdict = self._check_narrow(solution, staged.scalars, mode)
        if verdict.status.failed:
            return verdict._replace(detail=f"on data that cannot round, {verdict.detail}")
        count = sum(tally.wrong for tally in tallies)
        detail = f"{count:,} elements are rounded more than their types explain"
        return Verdict(Status.LESS_PRECISE, detail, _relative_error(staged, tallies))


def _clean(tallies: list[Tally]) -> bool:
    return not any(tally.wrong or tally.gaps_written for tally in tallies)


def _passed(staged: Staged, tallies: list[Tally]) -> Verdict:
    error = _relative_error(staged, tallies)
    if staged.unproved:
        detail = f"the data proves nothing of {staged.unproved:,} elements"
        return Verdict(Status.INCONCLUSIVE, f"{detail}: they may overflow or lose all bits", error)
    return Verdict(Status.OK, "", error)


def _relative_error(staged: Staged, tallies: list[Tally]) -> float:
    pairs = zip(staged.outputs, tallies, strict=True)
    return max(tally.error / (staged.scale[tensor.name] or 1) for tensor, tally in pairs)
