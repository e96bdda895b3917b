"""One problem on one library inside a worker: turns steps into outcomes."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.devices.base import Sample
from kernelsweep.driver import listing, warming
from kernelsweep.driver.check import Verdict
from kernelsweep.driver.late_work import drain
from kernelsweep.driver.messages import Listing, Outcome, Step
from kernelsweep.driver.race import Race, Runner
from kernelsweep.driver.rig import Rig
from kernelsweep.driver.together import Seen
from kernelsweep.driver.turns import time_as_bench, time_in_turns
from kernelsweep.driver.watch import PREPARE_LIMIT_S
from kernelsweep.libraries.base import Solution
from kernelsweep.store.words import TIME, TIMED, Protocol, Stage, Status

_TIMED_IN_SCREEN = (Status.OK, Status.LESS_PRECISE, Status.INCONCLUSIVE, Status.WRONG)


class Bench:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self._race = Race(on_host=rig.device.is_host)
        self._is_warm = False

    def list_solutions(self, request: Listing) -> object:
        rig, outcome = self.rig, Outcome(None, Status.OK)
        with rig.recording(outcome), rig.watch.allow(PREPARE_LIMIT_S, 0):
            return listing.answer(rig.catalogue(), request, rig.setup.seed, rig.watch)
        return outcome

    def run(self, step: Step) -> list[Outcome]:
        outcomes = [Outcome(name, Status.OK, process=os.getpid()) for name in step.solutions]
        if step.probe in (TIME, TIMED):
            time_in_turns(self.rig, step, outcomes)
        else:
            self._check(step, *outcomes)
        self._drain()
        return outcomes

    def _drain(self) -> None:
        """So that no solution's work reaches into the next one's check."""
        drain(self.rig.device, self.rig.watch, self.rig.setup.timeout_s)

    def _check(self, step: Step, outcome: Outcome) -> None:
        with self.rig.recording(outcome):
            solution = self.rig.solution(outcome, 0)
            checker, bounds = self.rig.checker, str(step.bounds_check)
            verdict = checker.check(
                solution, step.probe, step.init, bounds, step.repeat_s, own_scalars=step.own_scalars
            )
            _note_verdict(outcome, verdict)
            if step.stage == Stage.SCREEN:
                self._look([(outcome, solution, checker.last_launch)])

    def screen_together(self, steps: Sequence[Step]) -> list[list[Outcome]]:
        """As `run` for each of these steps of a screen, with a few waits for them all."""
        rig, process = self.rig, os.getpid()
        outcomes = [Outcome(step.solutions[0], Status.OK, process=process) for step in steps]
        ready = []
        for outcome in outcomes:
            with rig.recording(outcome):
                ready.append((outcome, rig.solution(outcome, 0)))
        launches: list[Seen | None] = [None] * len(ready)
        with suppress(MemoryError):  # Each then has it for its own status.
            launches = rig.checker.launch_together([each[1] for each in ready]) if ready else []
        self._drain()
        checked = []
        for (outcome, solution), seen in zip(ready, launches, strict=True):
            with rig.recording(outcome):
                _note_verdict(outcome, rig.checker.settle(solution, seen))
                checked.append((outcome, solution, rig.checker.last_launch))
        self._look(checked)
        self._drain()
        return [[outcome] for outcome in outcomes]

    def _look(self, checked: Sequence[tuple[Outcome, Solution, Sample]]) -> None:
        """Time each after its checked launch. Wrong ones too: the report lists the faster ones."""
        rig, runners = self.rig, []
        checked = [each for each in checked if each[0].status in _TIMED_IN_SCREEN]
        workspace = max((solution.workspace for _, solution, _ in checked), default=0)
        for outcome, solution, launch in checked:
            with rig.recording(outcome):
                if rig.setup.protocol == Protocol.BENCH:
                    time_as_bench(rig, solution, outcome, DEFAULT_INIT_MODE, 0)
                    continue
                rotation = rig.rotation(DEFAULT_INIT_MODE, workspace)
                if self._race.is_hopeless(launch):
                    rig.note_times(outcome, [launch], rotation.nbytes)
                    continue
                timer = rig.timer(rotation, solution, 0)
                if not self._is_warm:
                    warming.for_screen(rig.device, timer)
                    self._is_warm = True
                runners.append((outcome, Runner(timer, outcome.status == Status.OK)))
        self._race.run([runner for _, runner in runners])
        rig.device.loaded_at = time.monotonic()
        for outcome, runner in runners:
            with rig.recording(outcome):
                if runner.error:
                    raise runner.error
                rig.note_times(outcome, runner.timer.samples, rotation.nbytes)


def _note_verdict(outcome: Outcome, verdict: Verdict) -> None:
    outcome.status, outcome.detail, outcome.max_error, outcome.wrong_map = verdict
