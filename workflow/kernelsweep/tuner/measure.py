"""Measuring a shard on one leased device: screen and admit each problem, then confirm them all."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from kernelsweep.base.status import CASE, Admission, Record, Stage
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.libraries import admission_of
from kernelsweep.ops import problem_from_key
from kernelsweep.store.checks import may_be_an_old_caveat
from kernelsweep.store.coverage import Explored
from kernelsweep.store.shard import THE_DEFAULT, Kept, Method, Task
from kernelsweep.tuner.blame import Blaming
from kernelsweep.tuner.discovery import FoundLibrary
from kernelsweep.tuner.evidence import Evidence
from kernelsweep.tuner.problem_tuner import ProblemTuner, RunSteps
from kernelsweep.tuner.progress import Progress
from kernelsweep.tuner.recorder import Recorder
from kernelsweep.tuner.revalidate import holds
from kernelsweep.tuner.search.hints import Hints, hints_file
from kernelsweep.tuner.search.screening import Allowance, Screen, unlimited
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.tuner.worker_pool import WorkerPool, affordable_workers
from kernelsweep.worker.messages import Outcome, Setup, Step

# A guess at the share of a shard's time that passes before the confirming rounds.
_FIRST_PASS = 0.7
# An AMD GPU has address spaces for about eight processes, and time-slices any more.
_MOST_AHEAD = 5

Entry = tuple[ProblemTuner, Recorder]
Entries = dict[str, list[Entry]]
"""By label."""
Entering = Callable[[FoundLibrary], Iterable[Entry]]
Trials = dict[ProblemTuner, str]
"""The tuners that only check a kept solution, with its name."""


@dataclass
class Measurement:
    run: str
    device: DeviceInfo
    lease: int
    method: Method
    write: Callable[[list[Record]], None]
    """The records of one call must be stored together or not at all."""
    progress: Progress
    echo: bool = False
    graphs: bool | None = None
    _tasks: Sequence[Task] = field(default=(), init=False)

    def supervisor(self, library: FoundLibrary) -> Supervisor:
        method = self.method
        setup = Setup(self.device, library.spec, method.seed, method.timeout_s, method.protocol)
        setup = replace(setup, graphs=self.graphs)
        return Blaming(setup, library.identity, lease=self.lease, echo=self.echo)

    def measure(
        self,
        tasks: Sequence[Task],
        libraries: Sequence[FoundLibrary],
        earlier: Callable[[str, str], Iterable[Record]],
        kept: Kept | None = None,
    ) -> list[Explored]:
        """`earlier(problem, label)` gives the records that need not be measured again."""
        trials: Trials = {}
        self._tasks = tasks

        def entering(library: FoundLibrary) -> Iterator[Entry]:
            label = library.spec.label
            for task in (task for task in tasks if label in task.libraries):
                entry = self.enter(task, library, earlier(task.problem, label))
                name, tuner = (kept or {}).get((task.problem, label)), entry[0]
                # With more than the default and the kept one on record, a search has begun.
                if name is not None and len(tuner.evidence.screened) <= 2:
                    names = "default" if name == THE_DEFAULT else (name,)
                    tuner.method = replace(self.method, solutions=names)
                    trials[tuner] = name
                yield entry

        entries = self._take(libraries, entering, sum(len(x.libraries) for x in tasks), trials)
        return [
            Explored(tuner.problem.key, label, tuner.looks, tuner.listed, tuner.cut_short)
            for label, own in entries.items()
            for tuner, _ in own
        ]

    def _take(
        self, libraries: Sequence[FoundLibrary], entering: Entering, count: int, trials: Trials
    ) -> Entries:
        """Take `count` tuners to their end. `trials` fills as they are entered."""
        entries = self._hold(libraries, entering, count)
        if broken := self._reopen_broken(trials):
            again = {label: [x for x in own if x[0] in broken] for label, own in entries.items()}
            self._hold(libraries, lambda x: again.get(x.spec.label, []), len(broken))
        return entries

    def _reopen_broken(self, trials: Trials) -> set[ProblemTuner]:
        broken = {tuner for tuner, name in trials.items() if not holds(tuner, name)}
        for tuner in broken:
            tuner.method = self.method
        return broken

    def _hold(self, libraries: Sequence[FoundLibrary], entering: Entering, count: int) -> Entries:
        """Each tuner is made late: its screen can be large."""
        entries: Entries = defaultdict(list)
        share = _FIRST_PASS / count
        starts = itertools.count(0.0, share)
        for library in libraries:
            with self._qualifying(library) as (worker_pool, hints):
                for entry in entering(library):
                    self._qualify(worker_pool, entry, hints, next(starts), share)
                    entries[library.spec.label].append(entry)
        self._confirm_all(libraries, entries)
        return entries

    @contextmanager
    def _qualifying(self, library: FoundLibrary) -> Iterator[tuple[WorkerPool, Hints]]:
        hints = Hints(hints_file(self.device.model, library.spec))
        workers = affordable_workers(self.device)
        problems = [task.problem for task in self._tasks if library.spec.label in task.libraries]
        with WorkerPool(
            functools.partial(self.supervisor, library), workers, problems
        ) as worker_pool:
            yield worker_pool, hints
        hints.save()

    def _confirm_all(
        self, libraries: Sequence[FoundLibrary], entries: Entries, most_rounds: int | None = None
    ) -> None:
        with ExitStack() as stack:
            supervisors = {x.spec.label: stack.enter_context(self.supervisor(x)) for x in libraries}
            if self.method.rounds:
                self._rounds(supervisors, entries, self._ahead(libraries), most_rounds)

    def _ahead(self, libraries: Sequence[FoundLibrary]) -> int:
        """How many of a library's workers for the rounds start together."""
        return max(1, min(_MOST_AHEAD, affordable_workers(self.device)) // len(libraries))

    def _rounds(
        self, supervisors: dict[str, Supervisor], entries: Entries, ahead: int, most: int | None
    ) -> None:
        """Libraries take turns within a round, so that drift falls on all of them alike."""
        width = (1 - _FIRST_PASS) / self.method.rounds / len(supervisors)
        for turn in itertools.islice(itertools.count(), most):
            if not any(tuner.round_steps() for each in entries.values() for tuner, _ in each):
                return
            left = (most or self.method.rounds) - turn
            for place, (label, supervisor) in enumerate(supervisors.items()):
                start = min(1 - width, _FIRST_PASS + (turn * len(supervisors) + place) * width)
                self.progress.section(f"confirming {label}, round {turn + 1}", start, width)
                if owners := {step: x for x in entries[label] for step in x[0].round_steps()}:
                    problems = [step.problem for step in owners]
                    with supervisor.fresh_worker(max(1, min(ahead, left)), problems):
                        for done, _ in enumerate(self._round(supervisor, owners), 1):
                            self.progress.step(done, len(owners))

    def enter(self, task: Task, library: FoundLibrary, records: Iterable[Record]) -> Entry:
        evidence, problem = Evidence(), problem_from_key(task.problem)
        has_caveats = admission_of(library.spec) == Admission.PROBLEM
        for record in records:
            # Without such a record, the probe is made again and judged as a caveat or a failure.
            if not (has_caveats and may_be_an_old_caveat(record)):
                evidence.add(record)
        method = replace(self.method, solutions=task.solutions) if task.solutions else self.method
        tuner = ProblemTuner(problem, task.cases, method, evidence)
        return tuner, Recorder(self.run, self.device, library, method, tuner)

    def _qualify(
        self,
        worker_pool: WorkerPool,
        entry: Entry,
        hints: Hints,
        start: float,
        share: float,
        allowance: Allowance = unlimited,
    ) -> None:
        tuner, recorder = entry
        key = tuner.problem.key
        name = f"{recorder.label}, {key}"
        run = functools.partial(self._run, worker_pool, tuner, recorder)
        self.progress.section(f"screening {name}", start, 0.7 * share)
        near = hints.near(key) if tuner.method.solutions == "search" else []
        names = Screen(tuner, worker_pool.list_solutions, run, allowance).hold(near)
        if isinstance(names, Outcome):
            for case in tuner.cases:
                if case not in tuner.evidence.declined:
                    self._keep(tuner, recorder, Step(key, Stage.SCREEN, (), CASE, *case), [names])
            return
        self.progress.section(f"checking {name}", start + 0.7 * share, 0)
        self._admit(tuner, names, run)
        hints.add(key, tuner.leaders())

    def _admit(self, tuner: ProblemTuner, names: Sequence[str], run: RunSteps) -> None:
        tuner.admit(names, run)

    def _run(
        self,
        worker_pool: WorkerPool,
        tuner: ProblemTuner,
        recorder: Recorder,
        steps: Sequence[Step],
    ) -> None:
        for done, (step, outcomes) in enumerate(worker_pool.run(steps), 1):
            self._keep(tuner, recorder, step, outcomes)
            if step.stage == Stage.SCREEN:  # A search comes in batches.
                self.progress.step(len(tuner.evidence.screened), tuner.planned_looks)
            else:
                self.progress.step(done, len(steps))

    def _round(self, supervisor: Supervisor, owners: dict[Step, Entry]) -> Iterator[Step]:
        for step, outcomes in supervisor.run(list(owners)):
            self._keep(*owners[step], step, outcomes)
            yield step

    def _keep(
        self, tuner: ProblemTuner, recorder: Recorder, step: Step, outcomes: list[Outcome]
    ) -> None:
        records = recorder.records(step, outcomes)
        self.write(records)
        for record in records:
            tuner.evidence.add(record)
