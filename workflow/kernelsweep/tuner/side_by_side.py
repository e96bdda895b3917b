"""Screening several problems at once, each in a worker of its own.

Most of a search is the host's work: listing, choosing candidates, and loading or compiling their
code. That goes on side by side. Evaluations take turns, so no two solutions ever run together.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from kernelsweep.devices.base import DeviceInfo
from kernelsweep.libraries import kind_of
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.base import Problem
from kernelsweep.store.shard import Method, Task
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.memory import fits_side_by_side
from kernelsweep.worker.messages import Listing, Load, Outcome, Step

_Result = TypeVar("_Result")


def gains_side_by_side(
    spec: LibrarySpec, problem: Problem, solutions: object, device: DeviceInfo, workers: int
) -> bool:
    kind = kind_of(spec.name)
    is_host_bound = solutions in kind.host_bound_settings and problem.op in kind.ops
    return is_host_bound and fits_side_by_side(problem, device, workers)


def workers_for_screens(
    spec: LibrarySpec, tasks: Sequence[Task], method: Method, device: DeviceInfo, most: int
) -> int:
    if most == 1 or not kind_of(spec.name).host_bound_settings:
        return 1
    problems = sum(
        gains_side_by_side(
            spec, problem_from_key(x.problem), x.solutions or method.solutions, device, most
        )
        for x in tasks
        if spec.label in x.libraries
    )
    # A group takes as long as its slowest problem, so the last one should not be left small.
    groups = max(1, -(-problems // most))
    return max(1, -(-problems // groups))


class TakingTurns:
    """A supervisor, as one of several threads uses it."""

    def __init__(self, supervisor: Supervisor, turn: threading.Lock, stop: threading.Event) -> None:
        self._supervisor, self._turn, self._stop = supervisor, turn, stop

    def _go_on(self) -> None:
        if self._stop.is_set():
            raise CancelledError

    def list_solutions(self, listing: Listing) -> Any:
        self._go_on()
        return self._supervisor.list_solutions(listing)

    def run(self, steps: Sequence[Step], record: Callable[[Step, list[Outcome]], None]) -> None:
        """`record` is called within the turn too, so by one thread at a time."""
        if not steps:
            return
        self._go_on()
        steps = [step._replace(beside_others=True) for step in steps]
        names = tuple(step.solutions[0] for step in steps)
        self._supervisor.load(Load(steps[0].problem, names, names))
        with self._turn:
            self._go_on()
            for step, outcomes in self._supervisor.run(steps):
                record(step, outcomes)
                self._go_on()


def side_by_side(
    threads: ThreadPoolExecutor,
    supervisors: Iterable[Supervisor],
    jobs: Iterable[Callable[[TakingTurns], _Result]],
) -> list[_Result]:
    """Each job's result. An error in one ends the others at their next step."""
    turn, stop = threading.Lock(), threading.Event()
    futures = [
        threads.submit(job, TakingTurns(supervisor, turn, stop))
        for job, supervisor in zip(jobs, supervisors, strict=False)
    ]
    try:
        for future in as_completed(futures):
            future.result()
    finally:
        stop.set()
    return [future.result() for future in futures]
