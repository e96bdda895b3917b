"""Keeping a library's work going through faults, and pinning each fault on one solution."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

from kernelsweep.base.errors import RunError, UnsupportedError
from kernelsweep.base.status import Status
from kernelsweep.ops import problem_from_key
from kernelsweep.tuner.early_workers import EarlyWorkers
from kernelsweep.tuner.process import WorkerDiedError, WorkerProcess, close_all
from kernelsweep.worker.memory import fits_side_by_side
from kernelsweep.worker.messages import FirstCalls, Listing, Load, Outcome, Release, Setup, Step
from kernelsweep.worker.watchdog import NO_SOLUTION

_STEPS_PER_MESSAGE = 2048
_MOST_KILLS_IN_A_ROW = 5


@dataclass(eq=False)
class Supervisor(AbstractContextManager["Supervisor"]):
    setup: Setup
    identity: Mapping[str, str]
    _: KW_ONLY
    lease: int | None = None
    echo: bool = False
    early: EarlyWorkers | None = None

    def __post_init__(self) -> None:
        self._workers: list[WorkerProcess] = []
        """The one in use, then any spare."""
        self._spent: list[WorkerProcess] = []
        self.unrepeated_faults: set[tuple[str, str]] = set()
        """Problems and solutions whose fault did not repeat. A second such fault is blamed."""
        self._deaths = 0

    def __exit__(self, *_: object) -> None:
        close_all(self._workers)
        close_all(self._spent)

    def _start(self) -> WorkerProcess:
        ready = self.early.take(self.setup) if self.early else None
        return ready or WorkerProcess(self.setup, lease=self.lease, echo=self.echo)

    def kill(self) -> None:
        for worker in self._workers:
            worker.kill()

    def replace_worker(self) -> None:
        """The next request goes to one that has served none."""
        if self._workers and self._workers[0].has_served:
            self._workers.pop(0).close()

    def start(self, count: int = 1) -> None:
        """Have so many workers get ready side by side, unless one is there."""
        self._workers = self._workers or [self._start() for _ in range(count)]

    @property
    def has_worker(self) -> bool:
        return bool(self._workers)

    @contextmanager
    def fresh_worker(self) -> Iterator[None]:
        """One that serves this block alone. Any that started with it serve later blocks."""
        yield
        if self._workers:
            self._spent.append(self._workers.pop(0))
        if self._workers:
            # It stays, without its tensors. Workers that start together take their memory in no
            # fixed order, and the next one's tensors would fall into the holes that it left.
            # Where they lie can change a kernel's time by a fifth (docs/measurements.md).
            with suppress(WorkerDiedError):
                list(self._ask(list(self._spent[-1].ask([Release()]))))
        else:
            close_all(self._spent)

    def set_up(self, wanted: Sequence[Listing | FirstCalls]) -> None:
        """All workers serve these requests side by side, so that none need do so in its turn."""
        device, count = self.setup.device, len(self._workers)
        some = (x for x in wanted if fits_side_by_side(problem_from_key(x.problem), device, count))
        requests = [Release(), *some, Release()]
        answers = {worker: worker.ask(requests) for worker in self._workers}
        for most in (1, None):
            for worker in list(self._workers):
                try:
                    self._require_same_library(worker)
                    list(itertools.islice(answers[worker], most))
                except WorkerDiedError:  # A step will meet the cause, and pin it.
                    self._workers.remove(worker)
                    worker.close()

    def begin(self, *requests: Listing | Load | Release) -> Callable[[], list[Any]]:
        """After a `Release`. Returns what waits for the answers. A death loses only those."""
        answers = self._ask([Release(), *requests])

        def wait(count: int | None = None) -> list[Any]:
            with suppress(WorkerDiedError):
                return list(itertools.islice(answers, count))
            return []

        wait(1)
        return wait

    def load(self, request: Load) -> None:
        """A death is left for the screen, which will meet its cause and pin it."""
        with suppress(WorkerDiedError):
            list(self._ask([request]))

    def list_solutions(self, listing: Listing) -> Any:
        """What the listing asks for, or the `Outcome` of the problem as a whole."""
        for _attempt in range(2):
            try:
                answer = self._ask_alone(listing)
                break
            except WorkerDiedError as death:
                answer = Outcome(None, death.status, f"while listing solutions: {death.detail}")
        return answer

    def run(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Outcome]]]:
        return self._run(steps)

    def _run(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Outcome]]]:
        done = 0
        while done < len(steps):
            try:
                for outcomes in self._ask(steps[done : done + _STEPS_PER_MESSAGE]):
                    yield steps[done], outcomes
                    done += 1
            except WorkerDiedError as death:
                if death.together > 1:
                    yield from self._one_by_one(steps[done : done + death.together], death)
                else:
                    yield steps[done], self._attribute_fault(steps[done], death)
                done += death.together

    def _one_by_one(
        self, batch: Sequence[Step], death: WorkerDiedError
    ) -> list[tuple[Step, list[Outcome]]]:
        """Find the culprit of a batch. Bisection would lose a worker for each faulty half, and one
        worker's start takes longer than a whole batch does with a wait after each solution."""
        deaths = self._deaths
        results = [result for step in batch for result in self._run([step])]
        if self._deaths == deaths and not death.from_outside:
            note = (
                f"a batch of {len(batch)} with it ended with {death.detail}, which did not repeat"
            )
            for step, [outcome] in results:
                self.unrepeated_faults.add((step.problem, step.solutions[0]))
                remark(outcome, note)
        return results

    def _attribute_fault(self, step: Step, death: WorkerDiedError) -> list[Outcome]:
        """Finish the step in which a worker died."""
        blamed: list[Outcome] = []
        notes: dict[str | None, str] = {}
        while True:
            if not death.from_outside and death.suspect != NO_SOLUTION:
                name = step.solutions[death.suspect]
                try:
                    outcomes: list[Outcome] = self._ask_alone(step._replace(solutions=(name,)))
                except WorkerDiedError as again:
                    blamed.append(Outcome(name, again.status, again.detail))
                else:
                    if (step.problem, name) in self.unrepeated_faults:
                        detail = f"{death.detail}, for the second time, though not when run alone"
                        blamed.append(Outcome(name, death.status, detail))
                    self.unrepeated_faults.add((step.problem, name))
                    notes[name] = f"a first try ended with {death.detail}, but it did not repeat"
                    if len(step.solutions) == 1 and not blamed:
                        break
                at_fault = {outcome.solution for outcome in blamed}
                step = step._replace(
                    solutions=tuple(s for s in step.solutions if s not in at_fault)
                )
            if not step.solutions:
                return blamed
            try:
                outcomes = self._ask_alone(step)
                break
            except WorkerDiedError as again:
                death = again
        for outcome in (x for x in outcomes if x.solution in notes):
            remark(outcome, notes[outcome.solution])
        return [*blamed, *outcomes]

    def _ask_alone(self, request: Listing | Step) -> Any:
        """Raises `WorkerDiedError` only for a death that has a suspect."""
        for _ in range(_MOST_KILLS_IN_A_ROW):
            try:
                return next(self._ask([request]))
            except WorkerDiedError as death:
                if not death.from_outside and death.suspect != NO_SOLUTION:
                    raise
                last = death
        detail = f"{last.detail}, {_MOST_KILLS_IN_A_ROW} times in a row (out of memory?)"
        if last.suspect == NO_SOLUTION:
            raise RunError(f"workers keep dying on {request.problem}: {detail}")
        # Nobody kills by hand this often at this very launch, and the run must be able to end.
        raise WorkerDiedError(Status.ERROR, detail, last.suspect, from_outside=False)

    def _ask(self, requests: Sequence[object]) -> Iterator[Any]:
        self.start()
        try:
            # A spare must be past its start-up before anything is timed.
            for worker in self._workers:
                self._require_same_library(worker)
            worker = self._workers[0]
            yield from worker.ask(requests)
        except WorkerDiedError as death:
            self._workers.remove(worker)
            self._deaths += 1
            # The repeat will most likely kill another, so start its successor at the same time.
            if not self._workers and not death.from_outside:
                self._workers = [self._start(), self._start()]
            worker.close()
            raise

    def _require_same_library(self, worker: WorkerProcess) -> None:
        label = self.setup.library.label if self.setup.library else ""
        try:
            identity = worker.wait_until_ready()
        except UnsupportedError as error:
            raise RunError(f"library {label} no longer loads: {error}") from None
        if identity != self.identity:
            raise RunError(f"library {label} changed during the run; run again to start a new one")


def remark(outcome: Outcome, note: str) -> None:
    outcome.detail = "; ".join(filter(None, [outcome.detail, note]))
