"""One problem on one library inside a worker: turns steps into outcomes."""

import functools
import math
import os
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from kernelsweep.data.modes import DEFAULT_INIT_MODE, Init
from kernelsweep.devices.base import Clocks, Device, Sample
from kernelsweep.driver import listing, warming
from kernelsweep.driver.check import UNSTEADY, Checker, Glance, Verdict
from kernelsweep.driver.memory import require_memory
from kernelsweep.driver.messages import Listing, Outcome, Setup, Step
from kernelsweep.driver.race import Race, Runner
from kernelsweep.driver.rotation import Rotation
from kernelsweep.driver.timing import Timer, median
from kernelsweep.driver.watch import PREPARE_LIMIT_S, Watch
from kernelsweep.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.base import Catalogue, Library, Solution, prepare_within
from kernelsweep.ops.base import Problem
from kernelsweep.store.words import TIME, Protocol, Stage, Status

_MOST_SAMPLES, _LEAST_SAMPLES, _ROUND_US = 11, 3, 50_000
_CLOCK_READING_LASTS_S = 0.1
_CALLS_PER_CAPTURE = 256
_TIMED_IN_SCREEN = (Status.OK, Status.LESS_PRECISE, Status.INCONCLUSIVE, Status.WRONG)


class Bench:
    def __init__(
        self, device: Device, library: Library, problem: Problem, setup: Setup, watch: Watch
    ) -> None:
        self._device, self._library, self.problem = device, library, problem
        self._setup, self._watch = setup, watch
        blas = not library.uses_host_blas
        self.checker = Checker(
            device, problem, watch, seed=setup.seed, timeout_s=setup.timeout_s, blas=blas
        )
        self._catalogue: Catalogue | None = None
        self._rotations: dict[str, Rotation] = {}
        self._prepare = functools.lru_cache(256)(self._prepare_afresh)
        self._race = Race(on_host=device.is_host)
        self._clocks = -math.inf, Clocks()

    def close(self) -> None:
        self._drop_rotation()
        self.checker.close()
        if self._catalogue:
            self._catalogue.close()
        self._device.release()

    def list_solutions(self, request: Listing) -> object:
        outcome = Outcome(None, Status.OK)
        with self._recording(outcome), self._watch.allow(PREPARE_LIMIT_S, 0):
            return listing.answer(self._open(), request, self._setup.seed, self._watch)
        return outcome

    def load(self, names: Sequence[str]) -> None:
        """Calls under capture load their code, and the graph is never run."""
        failures = UnsupportedError, LibraryError, MemoryError  # The screen will meet them again.

        def call(name: str) -> None:
            self._watch.renew()
            with suppress(*failures):
                self._prepare(name).bind(rotation.addresses(0), rotation.scalars)()

        with self._watch.allow(PREPARE_LIMIT_S), suppress(*failures):
            for start in range(0, len(names), _CALLS_PER_CAPTURE):
                rotation = self._rotation(DEFAULT_INIT_MODE, self.problem.workspace)
                some = names[start : start + _CALLS_PER_CAPTURE]
                # The first bind may allocate, which a capture forbids.
                self._prepare(some[0]).bind(rotation.addresses(0), rotation.scalars)
                self._device.capture([functools.partial(call, name) for name in some])

    def run(self, step: Step) -> list[Outcome]:
        outcomes = [Outcome(name, Status.OK, process=os.getpid()) for name in step.solutions]
        if step.probe == TIME and self._setup.protocol == Protocol.BENCH:
            for index in self._shuffler(step).sample(range(len(outcomes)), len(outcomes)):
                with self._recording(outcomes[index]):
                    solution = self._solution(outcomes[index], index)
                    self._bench(solution, outcomes[index], str(step.init), index)
            return outcomes
        if step.probe == TIME:
            self._confirm(step, outcomes)
            return outcomes
        [outcome] = outcomes
        with self._recording(outcome):
            solution = self._solution(outcome, 0)
            self._check(step, solution, outcome)
            if step.stage == Stage.SCREEN:
                self._look([(outcome, solution, self.checker.last_launch)])
        return outcomes

    def screen_together(self, steps: Sequence[Step]) -> list[list[Outcome]]:
        """As `run` for each of these steps of a screen, with a few waits for them all."""
        outcomes = [Outcome(step.solutions[0], Status.OK, process=os.getpid()) for step in steps]
        ready = []
        for step, outcome in zip(steps, outcomes, strict=True):
            with self._recording(outcome):
                ready.append((step, outcome, self._solution(outcome, 0)))
        glances: list[Glance | None] = [None] * len(ready)
        with suppress(MemoryError):  # Each then has it for its own status.
            glances = self.checker.check_together([each[2] for each in ready]) if ready else []
        checked = []
        for (step, outcome, solution), glance in zip(ready, glances, strict=True):
            if glance and glance.verdict:
                _note_verdict(outcome, glance.verdict)
                checked.append((outcome, solution, glance.launch))
                continue
            with self._recording(outcome):
                self._check(step, solution, outcome)
                if glance and outcome.status == Status.OK:
                    outcome.status, outcome.detail = Status.WRONG, UNSTEADY
                checked.append((outcome, solution, self.checker.last_launch))
        self._look(checked)
        return [[outcome] for outcome in outcomes]

    def _check(self, step: Step, solution: Solution, outcome: Outcome) -> None:
        bounds = str(step.bounds_check)
        _note_verdict(outcome, self.checker.check(solution, step.probe, step.init, bounds))

    @contextmanager
    def _recording(self, outcome: Outcome) -> Iterator[None]:
        """Failures that leave the process sound become the outcome's status."""
        try:
            yield
        except (UnsupportedError, LibraryError, MemoryError) as error:
            # A library may report a device fault as an error of its own; this raises the fault.
            with self._watch.allow(self._setup.timeout_s):
                self._device.synchronize()
            declined = isinstance(error, UnsupportedError)
            outcome.status = Status.UNSUPPORTED if declined else Status.ERROR
            outcome.detail = (
                f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)
            )

    def _open(self) -> Catalogue:
        if self._catalogue is None:
            require_memory(self.problem, self._device)
            self._catalogue = self._library.open(self.problem)
        return self._catalogue

    def _prepare_afresh(self, name: str) -> Solution:
        return prepare_within(self._open(), name, self.problem.workspace)

    def _solution(self, outcome: Outcome, index: int) -> Solution:
        with self._watch.allow(PREPARE_LIMIT_S, index):
            solution = self._prepare(outcome.solution)
        outcome.workspace_bytes, outcome.solution_index = solution.workspace, solution.index
        if solution.tile:
            outcome.tile_m, outcome.tile_n, outcome.split_k = solution.tile
        return solution

    def _rotation(self, init: str, workspace: int) -> Rotation:
        self.checker.mode = None
        if init not in self._rotations:
            self._drop_rotation()
            data = self.problem.case_data(Init.parse(init), self._setup.seed)
            self._rotations[init] = Rotation(self._device, self.problem, data)
        self._rotations[init].reserve_workspace(workspace)
        return self._rotations[init]

    def _drop_rotation(self) -> None:
        while self._rotations:
            self._rotations.popitem()[1].close()

    def _timer(self, rotation: Rotation, solution: Solution, index: int) -> Timer:
        timeout_s = self._setup.timeout_s
        return Timer(
            self._device, rotation, solution, self._watch, index=index, timeout_s=timeout_s
        )

    def _shuffler(self, step: Step) -> random.Random:
        return random.Random(f"{self._setup.seed} {step.problem} {step.round}")

    def _bench(self, solution: Solution, outcome: Outcome, init: str, index: int) -> None:
        timer = self._timer(self._rotation(init, solution.workspace), solution, index)
        timer.bench()
        self._note_times(outcome, timer.samples, self.problem.bytes_moved)

    def _look(self, checked: Sequence[tuple[Outcome, Solution, Sample]]) -> None:
        """Time each after its checked launch. Wrong ones too: the report lists the faster ones."""
        checked = [each for each in checked if each[0].status in _TIMED_IN_SCREEN]
        workspace = max((solution.workspace for _, solution, _ in checked), default=0)
        runners = []
        for outcome, solution, launch in checked:
            with self._recording(outcome):
                if self._setup.protocol == Protocol.BENCH:
                    self._bench(solution, outcome, DEFAULT_INIT_MODE, 0)
                    continue
                cold = not self._rotations
                rotation = self._rotation(DEFAULT_INIT_MODE, workspace)
                if self._race.is_hopeless(launch):
                    self._note_times(outcome, [launch], rotation.nbytes)
                    continue
                timer = self._timer(rotation, solution, 0)
                if cold:
                    warming.for_screen(self._device, timer)
                runners.append((outcome, Runner(timer, outcome.status == Status.OK)))
        self._race.run([runner for _, runner in runners])
        for outcome, runner in runners:
            with self._recording(outcome):
                if runner.error:
                    raise runner.error
                self._note_times(outcome, runner.timer.samples, rotation.nbytes)

    def _confirm(self, step: Step, outcomes: list[Outcome]) -> None:
        solutions = {}
        for index, outcome in enumerate(outcomes):
            with self._recording(outcome):
                solutions[index] = self._solution(outcome, index)
        timers, wanted = {}, {}
        for index, solution in solutions.items():
            with self._recording(outcomes[index]):
                rotation = self._rotation(
                    str(step.init), max(s.workspace for s in solutions.values())
                )
                timer = self._timer(rotation, solution, index)
                sample_us = timer.plan()
                affordable = int(_ROUND_US / max(1, sample_us))
                if index == max(solutions):
                    warming.for_round(self._device, timer, self.problem, sample_us)
                timers[index] = timer
                wanted[index] = max(_LEAST_SAMPLES, min(_MOST_SAMPLES, affordable))

        shuffler = self._shuffler(step)
        calibrations = []
        # Pass 0 is thrown away: a graph's first replay uploads it.
        for turn in range(max(wanted.values(), default=0) + 1):
            calibrations.append(self._device.calibrate())
            for index in shuffler.sample(list(timers), len(timers)):
                if turn <= wanted[index] and outcomes[index].status == Status.OK:
                    with self._recording(outcomes[index]):
                        sample = timers[index].sample()
                        timers[index].samples += [sample] if turn else []
        self._device.loaded_at = time.monotonic()
        known = [each for each in calibrations if each is not None]
        for index, timer in timers.items():
            if outcomes[index].status == Status.OK:
                self._note_times(outcomes[index], timer.samples, rotation.nbytes)
                outcomes[index].calibration_us = statistics.median(known) if known else None

    def _note_times(self, outcome: Outcome, samples: list[Sample], rotation_bytes: int) -> None:
        if time.monotonic() - self._clocks[0] > _CLOCK_READING_LASTS_S:
            self._clocks = time.monotonic(), self._device.clocks()
        outcome.core_mhz, outcome.memory_mhz = self._clocks[1]
        outcome.samples_us = [sample.time_us for sample in samples]
        outcome.time_us, outcome.host_us, outcome.cpu_us, _, outcome.waits = median(samples)
        outcome.rotation_bytes = rotation_bytes


def _note_verdict(outcome: Outcome, verdict: Verdict) -> None:
    outcome.status, outcome.detail, outcome.max_error, outcome.wrong_map = verdict
