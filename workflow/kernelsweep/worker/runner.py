"""One problem on one library inside a worker: turns steps into outcomes."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.base.status import REUSE, TIME, TIMED, Protocol, Stage, Status
from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.devices.base import Sample
from kernelsweep.libraries.base import Solution
from kernelsweep.worker import listing, warming
from kernelsweep.worker.batched_check import BatchResult
from kernelsweep.worker.check import CheckResult
from kernelsweep.worker.interleaved import time_as_bench, time_interleaved
from kernelsweep.worker.late_work import drain
from kernelsweep.worker.messages import Listing, Outcome, Step
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.screen_timing import Candidate, ScreenTimer
from kernelsweep.worker.watchdog import PREPARE_LIMIT_S

_TIMED_IN_SCREEN = (Status.OK, Status.LESS_PRECISE, Status.INCONCLUSIVE, Status.WRONG)


class ProblemRunner:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self._screen_timer = ScreenTimer(on_host=resources.device.is_host)
        self._is_warm = False

    def list_solutions(self, request: Listing) -> object:
        resources, outcome = self.resources, Outcome(None, Status.OK)
        with resources.recording(outcome), resources.watchdog.allow(PREPARE_LIMIT_S, 0):
            return listing.answer(
                resources.catalogue(), request, resources.setup.seed, resources.watchdog
            )
        return outcome

    def run(self, step: Step) -> list[Outcome]:
        outcomes = [Outcome(name, Status.OK, process=os.getpid()) for name in step.solutions]
        if step.probe in (TIME, TIMED):
            time_interleaved(self.resources, step, outcomes)
        else:
            self._check(step, *outcomes)
        self._drain()
        return outcomes

    def _drain(self) -> None:
        """So that no solution's work reaches into the next one's check."""
        drain(self.resources.device, self.resources.watchdog)

    def _check(self, step: Step, outcome: Outcome) -> None:
        with self.resources.recording(outcome, screening=step.stage == Stage.SCREEN):
            solution = self.resources.solution(outcome, 0)
            checker, bounds = self.resources.checker, str(step.bounds_check)
            result = checker.check(
                solution, step.probe, step.init, bounds, step.repeat_s, own_scalars=step.own_scalars
            )
            _note_result(outcome, result)
            outcome.pins = solution.pins() if solution.pins and step.probe == REUSE else None
            if step.stage == Stage.SCREEN:
                self._screen_timer.is_disturbed = step.beside_others
                self._time_in_screen([(outcome, solution, checker.last_launch)])

    def screen_together(self, steps: Sequence[Step]) -> list[list[Outcome]]:
        """As `run` for each of these steps of a screen, with a few waits for them all."""
        resources, process = self.resources, os.getpid()
        outcomes = [Outcome(step.solutions[0], Status.OK, process=process) for step in steps]
        ready = []
        for outcome in outcomes:
            with resources.recording(outcome, screening=True):
                ready.append((outcome, resources.solution(outcome, 0)))
        launches: list[BatchResult | None] = [None] * len(ready)
        # Each then has it for its own status.
        with suppress(MemoryError, UnsupportedError):
            if ready and not any(solution.guarded for _, solution in ready):
                launches = resources.checker.launch_together([each[1] for each in ready])
        self._drain()
        checked = []
        for (outcome, solution), seen in zip(ready, launches, strict=True):
            with resources.recording(outcome, screening=True):
                _note_result(outcome, resources.checker.judge_batched(solution, seen))
                checked.append((outcome, solution, resources.checker.last_launch))
        self._screen_timer.is_disturbed = steps[0].beside_others
        self._time_in_screen(checked)
        self._drain()
        return [[outcome] for outcome in outcomes]

    def _time_in_screen(self, checked: Sequence[tuple[Outcome, Solution, Sample]]) -> None:
        """Time each after its checked launch. Wrong ones too: the report lists the faster ones."""
        resources, candidates = self.resources, []
        checked = [each for each in checked if each[0].status in _TIMED_IN_SCREEN]
        if resources.is_crowded_by(solution for _, solution, _ in checked):
            for each in checked:
                self._time_in_screen([each])
            return
        workspace = max((solution.workspace for _, solution, _ in checked), default=0)
        for outcome, solution, launch in checked:
            with resources.recording(outcome, screening=True):
                if resources.setup.protocol == Protocol.BENCH:
                    time_as_bench(resources, solution, outcome, DEFAULT_INIT_MODE, 0)
                    continue
                rotation = resources.rotation(DEFAULT_INIT_MODE, workspace)
                # Guarding what a solution allocates takes time of its own.
                if not solution.guarded and self._screen_timer.is_hopeless(launch):
                    resources.note_times(outcome, [launch], rotation.nbytes)
                    continue
                timer = resources.timer(rotation, solution, 0)
                if not self._is_warm:
                    warming.for_screen(resources.device, timer)
                    self._is_warm = True
                candidates.append(
                    (outcome, Candidate(timer, outcome.status == Status.OK, launch.time_us))
                )
        self._screen_timer.run([candidate for _, candidate in candidates])
        resources.device.loaded_at = time.monotonic()
        for outcome, candidate in candidates:
            with resources.recording(outcome, screening=True):
                if candidate.error:
                    raise candidate.error
                resources.note_times(outcome, candidate.timer.samples, rotation.nbytes)


def _note_result(outcome: Outcome, result: CheckResult) -> None:
    outcome.status, outcome.detail, outcome.max_error, outcome.wrong_map = result
