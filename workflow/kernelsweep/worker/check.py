"""Launching a solution on poisoned memory, and judging all that it left behind."""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from kernelsweep.base.status import CASE, REPEAT, REUSE, Status
from kernelsweep.devices.base import Device, Launch, Sample, Tally, Unchanged
from kernelsweep.libraries.base import WORKSPACE, Addresses, Solution, collect
from kernelsweep.ops.base import EXACT, Data, Problem, Scalars
from kernelsweep.store.checks import OUTLIVES, UNEARNED
from kernelsweep.worker.arena import ALIGNMENT_NOTE, LEAST_ALIGNED, Arena, changes_in
from kernelsweep.worker.batched_check import BatchResult, launch_together, repeat_together
from kernelsweep.worker.late_work import drain, late_work
from kernelsweep.worker.locate import locate
from kernelsweep.worker.memory import case_data, is_large
from kernelsweep.worker.messages import REPEAT_S, SCREEN_BOUNDS
from kernelsweep.worker.reuse import Edit, earlier_data
from kernelsweep.worker.staging import Staged
from kernelsweep.worker.watchdog import PREPARE_LIMIT_S, Watchdog

ROUNDED_MORE = "rounded more than their types explain"
_LEAST_REPEATS, _MOST_REPEATS = 20, 200
_LONE_REPEATS = 3
_BURST, _BURST_S = 16, 0.002
"""The launches after which late work is waited for."""


class CheckResult(NamedTuple):
    status: Status
    detail: str = ""
    max_error: float | None = None
    wrong_map: str | None = None


class _Buffers:
    """An arena with the data set that it was last asked for."""

    def __init__(self, device: Device, problem: Problem, blas: bool) -> None:
        self.arena = Arena(device, problem)
        self._stage = functools.partial(Staged, device, problem, blas=blas)
        self._held: dict[Hashable, Staged] = {}

    def staged(self, key: Hashable, build: Callable[[], Data]) -> Staged:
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
        self, device: Device, problem: Problem, watchdog: Watchdog, *, seed: int, blas: bool
    ) -> None:
        self._device, self._problem, self._watchdog = device, problem, watchdog
        self._seed = seed
        self._is_large = is_large(problem, device.info)
        self._main = _Buffers(device, problem, blas)
        # Half of a library's solutions may need both, so given room neither evicts the other.
        self._narrow = self._main if self._is_large else _Buffers(device, problem, blas)
        self.last_launch = Sample(0, 0)
        self._bound: Launch | None = None
        self.arena = self._main.arena
        self.mode: str | None = None
        """With `arena`, where the last launch had its tensors: a fault is explained by them."""

    def close(self) -> None:
        """It can still be used, and then takes its memory again."""
        self._bound = None
        self._main.close()
        self._narrow.close()

    def check(
        self,
        solution: Solution,
        probe: str,
        init: str | None,
        bounds: str,
        repeat_s: float = REPEAT_S,
        *,
        own_scalars: bool = False,
    ) -> CheckResult:
        modes = ("GuardPageFront", "GuardPageBack") if bounds == "GuardPageAll" else (bounds,)
        results = []
        for mode in modes:
            if probe == REPEAT:
                result = self._repeat(solution, mode, repeat_s)
            elif probe == REUSE:
                result = self._reuse(solution, mode)
            else:
                staged = self._main_data(probe, init, own_scalars=own_scalars)
                result = self._judge(self._main.arena, staged, solution, mode, strict=False)
            if result.status.failed:
                return result
            results.append(result)
        # Both sides had the same data, so `inconclusive` on one must not hide the other's rounding.
        return max(results, key=lambda v: (v.status == Status.LESS_PRECISE, v.max_error or 0))

    def launch_together(self, solutions: Sequence[Solution]) -> list[BatchResult | None]:
        """The screen's launches on a GPU, with one wait. Each then needs `judge_batched`."""
        if self._is_large:
            return [None] * len(solutions)  # They would need both bounds at once.
        staged = self._main_data(EXACT)
        self.arena, self.mode = self._main.arena, SCREEN_BOUNDS
        return launch_together(self._device, self.arena, staged, solutions, self._watchdog)

    def judge_batched(self, solution: Solution, seen: BatchResult | None) -> CheckResult:
        """A lone launch says where an output is wrong. It cannot undo what the first one showed."""
        staged = self._main_data(EXACT)
        if seen and (seen.change or (seen.is_whole and _clean(seen.tallies))):
            self.last_launch = seen.launch
            if seen.change:
                return CheckResult(*seen.change, _relative_error(staged, seen.tallies))
            return _passed(staged, seen.tallies)
        alone = self.check(solution, EXACT, None, SCREEN_BOUNDS)
        if alone.status.failed or seen is None or _clean(seen.tallies):
            return alone
        if not _clean(seen.loose_tallies):
            return _unsteady(staged, seen.tallies)
        if alone.status == Status.LESS_PRECISE:
            return alone
        return self._earn_less_precise(staged, solution, SCREEN_BOUNDS, seen.tallies)

    def _main_data(
        self, probe: str, init: str | None = None, *, own_scalars: bool = False
    ) -> Staged:
        problem, seed = self._problem, self._seed

        def build() -> Data:
            if probe == CASE:
                return case_data(problem, init, seed)
            if probe == REUSE:  # By another seed, so that no solution has seen it.
                return problem.narrow_probe(problem.narrow_scalars(problem.scalars(seed)), seed + 1)
            data = problem.probe(probe, seed)
            return problem.with_own_scalars(data, seed) if own_scalars else data

        return self._main.staged((probe, init, own_scalars), build)

    def _narrow_data(self, kind: Scalars) -> Staged:
        scalars = self._problem.narrow_scalars(kind)
        key = tuple(scalars.items())
        return self._narrow.staged(key, lambda: self._problem.narrow_probe(scalars, self._seed))

    def _check_narrow(self, solution: Solution, kind: Scalars, mode: str) -> CheckResult:
        return self._judge(self._narrow.arena, self._narrow_data(kind), solution, mode, strict=True)

    def _repeat(self, solution: Solution, mode: str, seconds: float) -> CheckResult:
        """On the narrow probe, where rounding cannot explain a launch that differs."""
        scalars = self._problem.scalars(self._seed)
        staged = self._narrow_data(scalars)
        start, launch, lone_s = time.monotonic(), 0, 0.0
        together = self._device.can_batch and not solution.guarded
        while launch < _MOST_REPEATS:
            first = None
            if launch >= _LONE_REPEATS and mode == SCREEN_BOUNDS and together:
                count, first = self._repeat_together(staged, solution, lone_s)
                launch += count
            # Once as a caller may place them: with round sizes, every other mode aligns them well.
            launch += first is None
            began = time.monotonic()
            result = self._check_narrow(solution, scalars, LEAST_ALIGNED if launch == 2 else mode)
            lone_s = time.monotonic() - began
            result = first if first and not result.status.failed else result
            if result.status.failed:
                note = f", {ALIGNMENT_NOTE}" * (launch == 2)
                return result._replace(detail=f"on repeat {launch}{note}: {result.detail}")
            if launch >= _LEAST_REPEATS and time.monotonic() - start > seconds:
                break
        return result

    def _repeat_together(
        self, staged: Staged, solution: Solution, lone_s: float
    ) -> tuple[int, CheckResult | None]:
        """The repeats up to the first failure, and that failure.

        A call that fails is no repeat; what ails it shows in the lone launches.
        """
        self.arena, self.mode = self._narrow.arena, SCREEN_BOUNDS
        seen, change = repeat_together(
            *(self._device, self.arena, staged, solution, self._watchdog),
            count=_LEAST_REPEATS - _LONE_REPEATS,
            each_s=lone_s,
        )
        if change:
            return len(seen), CheckResult(*change)
        for count, tallies in enumerate(seen, 1):
            if not _clean(tallies):
                return count, _unsteady(staged, tallies)
        return len(seen), None

    def _reuse(self, solution: Solution, mode: str) -> CheckResult:
        arena, staged = self._main.arena, self._main_data(REUSE)
        for what, edits in earlier_data(self._problem, staged):
            result = self._judge(arena, staged, solution, mode, strict=True, earlier=edits)
            if result.status.failed:
                start = f"after a launch at the same addresses with {what}"
                return result._replace(detail=f"{start}: {result.detail}")
        late = self._late_work(arena, staged, solution, mode)
        return CheckResult(Status.WRONG, late) if late else result

    def _late_work(self, arena: Arena, staged: Staged, solution: Solution, mode: str) -> str | None:
        at = arena.load(staged, solution, mode)
        arena.spoil()

        def launch_many() -> None:
            end = time.monotonic() + _BURST_S
            for _ in range(_BURST):
                self._launch(solution, at, staged.scalars)
                if time.monotonic() > end:
                    break

        sizes = {t.name: t.nbytes for t in staged.outputs} | {WORKSPACE: solution.workspace}
        written = {x: Unchanged(at[x], nbytes, 0, 0xFF) for x, nbytes in sizes.items()}
        return late_work(self._device, self._watchdog, launch_many, written, patient=True)

    def _launch(self, solution: Solution, addresses: Addresses, scalars: Scalars) -> None:
        with self._watchdog.allow(PREPARE_LIMIT_S):
            bound = solution.bind(addresses, scalars)
        if solution.guarded:
            bound = solution.guarded(bound, str(self.mode))
        # Other data can send a library to another kernel, so any checked launch may be a first.
        loads = solution.compiles or not self._device.is_host
        launch = self._watchdog.loading(bound, compiles=solution.compiles) if loads else bound
        with self._watchdog.launching():
            self.last_launch = self._device.queue_timed([launch])()
            collect(bound)
        self._bound = bound  # It may own memory that queued work uses.

    def _launch_edited(
        self, staged: Staged, solution: Solution, at: Addresses, edits: Sequence[Edit]
    ) -> None:
        """Only the inputs are put back. The outputs and the workspace stay as it leaves them."""
        for edit in edits:
            self._device.fill(at[edit.tensor] + edit.offset, edit.byte, edit.nbytes)
        self._launch(solution, at, staged.scalars)
        for tensor in self._problem.tensors:
            if original := staged.originals.get(tensor.name):
                self._device.copy(at[tensor.name], original, tensor.nbytes)

    def _judge(
        self,
        arena: Arena,
        staged: Staged,
        solution: Solution,
        mode: str,
        *,
        strict: bool,
        earlier: Sequence[Edit] = (),
    ) -> CheckResult:
        self.arena, self.mode = arena, mode
        addresses = arena.load(staged, solution, mode)
        watched = arena.watched(mode)
        tight, ranges = staged.comparisons(addresses), [each.range for each in watched]
        try:
            if earlier:
                self._launch_edited(staged, solution, addresses, earlier)
            self._launch(solution, addresses, staged.scalars)
            with self._watchdog.launching():
                tallies, changes = self._device.inspect(tight, ranges)
            was_busy = drain(self._device, self._watchdog)
            if was_busy and self._device.inspect(tight, ranges) != (tallies, changes):
                arena.spoil()
                return CheckResult(Status.WRONG, f"{OUTLIVES}: its tensors changed afterwards")
        except Exception:
            arena.spoil()
            raise

        error = _relative_error(staged, tallies)
        if change := arena.explain(changes_in(watched, changes), solution.workspace):
            arena.spoil()
            return CheckResult(*change, error)

        broken = [i for i, tally in enumerate(tallies) if tally.wrong or tally.gaps_written]
        if not broken:
            return _passed(staged, tallies)

        worst = max(broken, key=lambda i: tallies[i].gaps_written)
        status = Status.OUT_OF_BOUNDS if tallies[worst].gaps_written else Status.WRONG
        if status == Status.WRONG and not strict and not staged.beyond_loose_bound(addresses):
            return self._earn_less_precise(staged, solution, mode, tallies)
        tensor, comparison = staged.outputs[worst], staged.comparisons(addresses)[worst]
        detail, wrong_map = locate(self._device, tensor, comparison, staged.poison[tensor.name])
        if staged.scalars != self._problem.scalars(self._seed):
            # The solution may well be right for the problem as given, and the user should know.
            detail += f" (with {', '.join(f'{k} {v:g}' for k, v in staged.scalars.items())})"
        return CheckResult(status, detail, error, wrong_map)

    def _earn_less_precise(
        self, staged: Staged, solution: Solution, mode: str, tallies: list[Tally]
    ) -> CheckResult:
        """Errors within the loose bound may still be a dropped K tail; the narrow probe tells."""
        result = self._check_narrow(solution, staged.scalars, mode)
        if result.status.failed:
            return result._replace(detail=f"{UNEARNED}, {result.detail}")
        if weakness := self._narrow_data(staged.scalars).weakness:
            return CheckResult(Status.INCONCLUSIVE, weakness, _relative_error(staged, tallies))
        detail = f"{sum(tally.wrong for tally in tallies):,} elements are {ROUNDED_MORE}"
        return CheckResult(Status.LESS_PRECISE, detail, _relative_error(staged, tallies))


def _clean(tallies: list[Tally]) -> bool:
    return not any(tally.wrong or tally.gaps_written for tally in tallies)


def _unsteady(staged: Staged, tallies: list[Tally]) -> CheckResult:
    wrong, gaps = (sum(tally[field] for tally in tallies) for field in (0, 1))
    what = "wrote into the gaps of its output" if gaps else f"had {wrong:,} wrong elements"
    detail = f"{what} when queued with other launches, though not when run alone"
    status = Status.OUT_OF_BOUNDS if gaps else Status.WRONG
    return CheckResult(status, detail, _relative_error(staged, tallies))


def _passed(staged: Staged, tallies: list[Tally]) -> CheckResult:
    error = _relative_error(staged, tallies)
    if staged.weakness:
        return CheckResult(Status.INCONCLUSIVE, staged.weakness, error)
    if staged.unproved:
        detail = f"the data proves nothing of {staged.unproved:,} elements"
        return CheckResult(
            Status.INCONCLUSIVE, f"{detail}: they may overflow or lose all bits", error
        )
    return CheckResult(Status.OK, "", error)


def _relative_error(staged: Staged, tallies: list[Tally]) -> float:
    pairs = zip(staged.outputs, tallies, strict=True)
    return max(tally.error / (staged.scale[tensor.name] or 1) for tensor, tally in pairs)
