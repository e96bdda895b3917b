"""The time and memory that measuring will take, for a cluster's shards and requests.

The GPU figures are fitted to cuBLASLt on an H100 (tests/benchmarks/shard_estimates.py). They need
only be roughly right: a job asks for over twice its estimate, and a retry goes on from its journal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsweep.driver.contest import CHECK_ALL_BELOW, FINALISTS
from kernelsweep.driver.memory import memory_needs
from kernelsweep.driver.search import SEARCH_SAMPLE
from kernelsweep.libraries import KERNEL, TABLE
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.base import Problem
from kernelsweep.store.shard import Method, Needs, Task

PROCESS_BYTES = 4 * 2**30
"""For Snakemake, the driver and two workers with their libraries, before any problem's data."""

_USABLE_MEMORY = 0.9
"""Of a node's. Schedulers keep some back, and reject a job that asks for it."""

_WORKER_START_S = 1.2
_SOLUTIONS = {"default": 1, "heuristic": 8, "search": SEARCH_SAMPLE, "all": 30_000}
_CPU_SOLUTIONS = 4
_HOST_FLOPS, _HOST_S_PER_ELEMENT = 150e9, 8e-9


@dataclass(frozen=True)
class Estimator:
    method: Method
    libraries: Sequence[LibrarySpec]
    on_cpu: bool
    device_bytes: int
    host_bytes: int

    @property
    def start_s(self) -> float:
        """What a shard takes whatever its problems: per library, one worker and one per round."""
        return _WORKER_START_S * (2 + len(self.libraries) * (1 + self.method.rounds))

    def task(self, task: Task) -> Needs:
        problem = problem_from_key(task.problem)
        on_device, on_host = memory_needs(problem, on_cpu=self.on_cpu)
        usable = int(_USABLE_MEMORY * self.host_bytes)
        if on_device > self.device_bytes or on_host > usable:
            # It will be declined, and must not make its whole shard ask for more than a node has.
            return Needs(0.01, min(PROCESS_BYTES, usable))
        own = (spec for spec in self.libraries if spec.label in task.libraries)
        seconds = sum(self._seconds(problem, task, self._solutions(spec)) for spec in own)
        return Needs(seconds, min(PROCESS_BYTES + on_host * 5 // 4, usable), on_host)

    def _solutions(self, spec: LibrarySpec) -> int:
        setting = self.method.solutions
        wanted = _SOLUTIONS[setting] if isinstance(setting, str) else 1 + len(setting)
        if spec.name == KERNEL:
            return min(wanted, math.prod(map(len, spec.options["parameters"].values())))
        if spec.name == TABLE:
            return min(wanted, 2)
        return min(wanted, _CPU_SOLUTIONS) if self.on_cpu else wanted

    def _launch_s(self, problem: Problem) -> float:
        if self.on_cpu:
            return problem.flops / 40e9 + problem.bytes_moved / 10e9
        narrow = problem.tensors[0].dtype.size <= 2
        return problem.flops / (400e12 if narrow else 40e12) + problem.bytes_moved / 2e12

    def _seconds(self, problem: Problem, task: Task, solutions: int) -> float:
        launch = self._launch_s(problem)
        filling = _HOST_S_PER_ELEMENT * sum(tensor.elements for tensor in problem.tensors)
        data_set = 0.01 + filling + problem.flops / _HOST_FLOPS
        finalists = min(solutions, 1 + FINALISTS)
        everyone = self.method.check == "all" or solutions < CHECK_ALL_BELOW

        # Only a contender is timed with care, and most of a long list is far behind.
        careful = min(solutions, SEARCH_SAMPLE)
        screen = 0.2 + data_set + careful * (0.004 + 4 * launch) + solutions * (0.001 + launch)
        checks = len(problem.probes) + 1 + len(task.cases)
        admit = checks * (data_set + (solutions if everyone else finalists) * (0.003 + 2 * launch))
        rounds = self.method.rounds * len({init for init, _ in task.cases})
        warm_up = 0.01 if self.on_cpu else 0.2
        return screen + admit + rounds * (warm_up + filling / 2 + finalists * (0.005 + 8 * launch))
