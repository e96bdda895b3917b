"""What a worker holds for one problem on one library: solutions, a checker and timing buffers."""

import functools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from kernelsweep.base.errors import SURVIVABLE, CaughtError, UnsupportedError
from kernelsweep.base.status import Status
from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.devices.base import Clocks, Device, Sample
from kernelsweep.libraries.base import LIBRARY_SHARE, Catalogue, Library, Solution, prepare_within
from kernelsweep.ops.base import Problem
from kernelsweep.worker.check import Checker
from kernelsweep.worker.memory import case_data, is_large, require_memory
from kernelsweep.worker.messages import Load, Outcome, Setup
from kernelsweep.worker.rotation import Rotation
from kernelsweep.worker.timing import Timer, median
from kernelsweep.worker.watchdog import NO_SOLUTION, PREPARE_LIMIT_S, Watchdog

_CLOCK_READING_LASTS_S = 0.1
_CALLS_PER_CAPTURE = 256


class Resources:
    def __init__(
        self, device: Device, library: Library, problem: Problem, setup: Setup, watchdog: Watchdog
    ) -> None:
        self.device, self._library, self.problem = device, library, problem
        self.setup, self.watchdog = setup, watchdog
        self.is_large = is_large(problem, device.info)
        self.blas = not library.uses_host_blas
        self.checker = Checker(device, problem, watchdog, seed=setup.seed, blas=self.blas)
        self._catalogue: Catalogue | None = None
        self._rotations: dict[str, Rotation] = {}
        self._prepare = functools.lru_cache(256)(self._prepare_afresh)
        self._loaded: dict[str, Solution] = {}
        self._clocks = -math.inf, Clocks()

    def close(self) -> None:
        self.drop_rotation()
        self.checker.close()
        if self._catalogue:
            self._catalogue.close()
        self.device.release()

    @contextmanager
    def recording(self, outcome: Outcome, *, screening: bool = False) -> Iterator[None]:
        """Failures that leave the process usable become the outcome's status.

        The checks of a large problem take most of the device, so a solution that finds too little
        left is not at fault. After its screen that must still bar it, or it could win unchecked.
        """
        try:
            yield
        except SURVIVABLE as error:
            # A library may report a device fault as an error of its own; this raises the fault.
            with self.watchdog.launching():
                self.device.synchronize()
            lacks_room = screening and self.is_large and isinstance(error, MemoryError)
            if lacks_room and outcome.status.failed:
                return  # Its check found a fault, and only its time is lost.
            declined = lacks_room or isinstance(error, UnsupportedError)
            outcome.status = Status.UNSUPPORTED if declined else Status.ERROR
            if isinstance(error, CaughtError):
                outcome.status = Status.OUT_OF_BOUNDS if error.out_of_bounds else Status.WRONG
            outcome.detail = (
                f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)
            )

    def is_crowded_by(self, solutions: Iterable[Solution]) -> bool:
        """Whether the outputs that their timings hold, two sets each, may not fit side by side."""
        count = sum(solution.allocates for solution in solutions)
        outputs = sum(tensor.nbytes for tensor in self.problem.tensors if tensor.role != "in")
        room = 0 if self.is_large else LIBRARY_SHARE * self.device.info.memory_bytes
        return count > 1 and 2 * count * outputs > room

    def catalogue(self) -> Catalogue:
        if self._catalogue is None:
            require_memory(self.problem, self.device)
            self._catalogue = self._library.open(self.problem)
        return self._catalogue

    def _prepare_afresh(self, name: str) -> Solution:
        return prepare_within(self.catalogue(), name, self.problem.workspace)

    def solution(self, outcome: Outcome, index: int) -> Solution:
        name = str(outcome.solution)
        with self.watchdog.allow(PREPARE_LIMIT_S, index):
            solution = self._loaded.pop(name, None) or self._prepare(name)
        outcome.workspace_bytes, outcome.solution_index = solution.workspace, solution.index
        outcome.unguarded = ",".join(solution.unguarded) or None
        outcome.solution_label = solution.label
        if solution.tile:
            outcome.tile_m, outcome.tile_n, outcome.split_k = solution.tile
        return solution

    def load(self, request: Load) -> None:
        """Failures are left for the screen, which will meet them again."""
        with self.watchdog.allow(PREPARE_LIMIT_S), suppress(*SURVIVABLE):
            self.catalogue()
            for name in request.solutions:
                self.watchdog.renew()
                with suppress(*SURVIVABLE):
                    self._loaded[name] = self._prepare_afresh(name)
            new = [self._loaded[name] for name in request.new if name in self._loaded]
            for start in range(0, len(new), _CALLS_PER_CAPTURE):
                self._capture(new[start : start + _CALLS_PER_CAPTURE])

    def make_first_calls(self, names: Sequence[str]) -> None:
        """Failures are left for the round, which will meet them again."""
        for name in names:
            with suppress(*SURVIVABLE):
                with self.watchdog.allow(PREPARE_LIMIT_S):
                    solution = self._prepare(name)
                rotation = self.rotation(DEFAULT_INIT_MODE, solution.workspace)
                self.timer(rotation, solution, NO_SOLUTION).sample()

    def _capture(self, solutions: Sequence[Solution]) -> None:
        """Calls under capture load their code, and the graph is never run."""
        rotation = self.rotation(DEFAULT_INIT_MODE, self.problem.workspace)
        launches = [each.bind(rotation.addresses(0), rotation.scalars) for each in solutions]

        def call_all() -> None:
            for launch in launches:
                self.watchdog.renew()
                with suppress(*SURVIVABLE):
                    launch()

        self.device.capture([call_all])

    def rotation(self, init: str, workspace: int) -> Rotation:
        self.checker.mode = None
        if init not in self._rotations:
            self.drop_rotation()
            data = case_data(self.problem, init, self.setup.seed)
            self._rotations[init] = Rotation(self.device, self.problem, data)
        self._rotations[init].reserve_workspace(workspace)
        return self._rotations[init]

    def drop_rotation(self) -> None:
        while self._rotations:
            self._rotations.popitem()[1].close()

    def timer(self, rotation: Rotation, solution: Solution, index: int) -> Timer:
        return Timer(self.device, rotation, solution, self.watchdog, index=index)

    def forget_clocks(self) -> None:
        self._clocks = -math.inf, Clocks()

    def note_times(self, outcome: Outcome, samples: list[Sample], rotation_bytes: int) -> None:
        if time.monotonic() - self._clocks[0] > _CLOCK_READING_LASTS_S:
            self._clocks = time.monotonic(), self.device.clocks()
        outcome.core_mhz, outcome.memory_mhz = self._clocks[1]
        outcome.samples_us = [sample.time_us for sample in samples]
        outcome.time_us, outcome.host_us, outcome.cpu_us, _, outcome.waits = median(samples)
        outcome.rotation_bytes = rotation_bytes
