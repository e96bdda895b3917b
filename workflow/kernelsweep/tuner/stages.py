"""The stages for some problems on one device: screen and admit each, then confirm them all."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from kernelsweep.base.status import CASE, Admission, Record, Stage
from kernelsweep.libraries import admission_of
from kernelsweep.ops import problem_from_key
from kernelsweep.store.checks import may_be_an_old_caveat
from kernelsweep.store.coverage import Explored
from kernelsweep.store.shard import THE_DEFAULT, Kept, Task
from kernelsweep.tuner.capacity import affordable_spares, affordable_workers
from kernelsweep.tuner.discovery import FoundLibrary
from kernelsweep.tuner.problem_tuner import ProblemTuner
from kernelsweep.tuner.progress import Progress
from kernelsweep.tuner.recorder import Recorder
from kernelsweep.tuner.results import ProblemResults
from kernelsweep.tuner.search.hints import Hints, hints_file
from kernelsweep.tuner.search.screening import Allowance, Screen, unlimited
from kernelsweep.tuner.side_by_side import (
    TakingTurns,
    gains_side_by_side,
    side_by_side,
    workers_for_screens,
)
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.tuner.worker_pool import WorkerPool
from kernelsweep.tuner.worker_starts import Round, start_together
from kernelsweep.worker.messages import Outcome, Step

# Guesses: the share of a shard's time before the confirming rounds, and the screens' share of that.
_FIRST_PASS, _SCREEN = 0.7, 0.7

Earlier = Callable[[str, str], Iterable[Record]]
"""For a problem and a label, the records that need not be measured again."""
Runner = WorkerPool | Supervisor


class Screened(NamedTuple):
    tuner: ProblemTuner
    names: Sequence[str]
    """The default is the first."""
    runner: Runner
    """It has their code loaded."""


@dataclass
class Stages:
    libraries: Sequence[FoundLibrary]
    tasks: Sequence[Task]
    earlier: Earlier
    kept: Kept
    supervisor: Callable[[FoundLibrary], Supervisor]
    recorder: Recorder
    progress: Progress

    def __post_init__(self) -> None:
        self.method, self._workers = self.recorder.method, affordable_workers(self.recorder.device)
        self._spares = affordable_spares(self.recorder.device, (x.problem for x in self.tasks))
        self.tuners: dict[ProblemTuner, FoundLibrary] = {}
        self.revalidating: dict[ProblemTuner, str] = {}
        """The tuners that only check a kept solution, with its name."""

    def run_in_order(self) -> None:
        self._run_whole(self.new_tuners, sum(len(task.libraries) for task in self.tasks))
        if broken := self.reopen_broken():
            self._run_whole(lambda own: (x for x in broken if self.tuners[x] is own), len(broken))

    def _run_whole(self, of: Callable[[FoundLibrary], Iterable[ProblemTuner]], count: int) -> None:
        share = _FIRST_PASS / count
        starts = itertools.count(0.0, share)
        for library in self.libraries:
            with self.pool(library) as pool:
                for group in self._groups(library, of(library)):
                    start, *_ = itertools.islice(starts, len(group))
                    allowances = dict.fromkeys(group, unlimited)
                    for screened in self.screen(pool, allowances, start, share * len(group)):
                        self.admit(screened)
        self.confirm(self.run_round)

    def _groups(
        self, library: FoundLibrary, tuners: Iterable[ProblemTuner]
    ) -> Iterator[list[ProblemTuner]]:
        size = self.group_size(library)
        group: list[ProblemTuner] = []
        for tuner in tuners:
            if not self.gains_side_by_side(tuner):
                yield [tuner]
            elif len(group := [*group, tuner]) == size:
                yield group
                group = []
        if group:
            yield group

    def group_size(self, library: FoundLibrary) -> int:
        """The most of its problems that are screened side by side."""
        device = self.recorder.device
        return workers_for_screens(library.spec, self.tasks, self.method, device, self._workers)

    def gains_side_by_side(self, tuner: ProblemTuner) -> bool:
        spec, device = self.tuners[tuner].spec, self.recorder.device
        solutions = tuner.method.solutions
        return gains_side_by_side(spec, tuner.problem, solutions, device, self._workers)

    def ahead(self, libraries: int) -> int:
        """How many of a library's workers for the rounds start together."""
        return max(1, min(self.method.rounds, self._spares // max(1, libraries)))

    def explored(self) -> list[Explored]:
        return [
            Explored(x.problem.key, library.spec.label, x.evaluations, x.listed, x.cut_short)
            for x, library in self.tuners.items()
        ]

    def new_tuners(self, library: FoundLibrary) -> Iterator[ProblemTuner]:
        """Each is made only when it is asked for, since its earlier screen can be large."""
        label, has_caveats = library.spec.label, admission_of(library.spec) == Admission.PROBLEM
        for task in (task for task in self.tasks if label in task.libraries):
            results = ProblemResults()
            for record in self.earlier(task.problem, label):
                # Without such a record, the probe is made again, and may prove to be a caveat.
                if not (has_caveats and may_be_an_old_caveat(record)):
                    results.add(record)
            method = replace(self.method, solutions=task.solutions or self.method.solutions)
            tuner = ProblemTuner(problem_from_key(task.problem), task.cases, method, results)
            name = self.kept.get((task.problem, label))
            # With more than the default and the kept one on record, a search has begun.
            if name is not None and len(results.screened) <= 2:
                names = "default" if name == THE_DEFAULT else (name,)
                tuner.method, self.revalidating[tuner] = replace(method, solutions=names), name
            self.tuners[tuner] = library
            yield tuner

    def reopen_broken(self) -> list[ProblemTuner]:
        """After the rounds: those whose kept solution is no longer valid are set to search."""
        broken = [x for x, name in self.revalidating.items() if not x.is_still_valid(name)]
        for tuner in broken:
            tuner.method = self.method
        return broken

    @contextmanager
    def pool(self, library: FoundLibrary) -> Iterator[WorkerPool]:
        """For `screen` and `admit`."""
        self._hints = Hints(hints_file(self.recorder.device.model, library.spec))
        problems = [task.problem for task in self.tasks if library.spec.label in task.libraries]
        with (
            # The searches' products would queue for BLAS's threads, which spin on every core.
            threadpool_limits(1, "blas"),
            WorkerPool(lambda: self.supervisor(library), self._workers, problems) as pool,
        ):
            yield pool
        self._hints.save()

    def screen(
        self,
        pool: WorkerPool,
        group: Mapping[ProblemTuner, Allowance],
        start: float = 0,
        share: float = 0,
    ) -> Iterator[Screened]:
        """Those that are to be admitted, once all are screened.

        `start` and `share` place the screens and their admissions in the shard's progress.
        """
        first, *others = group
        library = self.tuners[first]
        what = first.problem.key + f" and {len(others)} more" * bool(others)
        self.progress.section(f"screening {library.spec.label}, {what}", start, _SCREEN * share)
        runners: Sequence[Runner] = pool.members if others else [pool]
        if others:
            for member in pool.members[: len(group)]:
                member.start()
            jobs = [functools.partial(self._screen_in_turns, x, group) for x in group]
            answers = side_by_side(pool.threads, pool.members, jobs)
        else:
            run = functools.partial(self._run_steps, pool, first)
            screen = Screen(first, pool.list_solutions, run, group[first])
            answers = [screen.run(self._hints_for(first))]
        for place, (tuner, names) in enumerate(zip(group, answers, strict=True)):
            key = tuner.problem.key
            if isinstance(names, Outcome):
                for case in (x for x in tuner.cases if x not in tuner.results.declined):
                    step = Step(key, Stage.SCREEN, (), CASE, *case)
                    self.recorder.add(library, tuner, step, [names])
            elif names:
                done = _SCREEN + (1 - _SCREEN) * place / len(group)
                self.progress.section(
                    f"checking {library.spec.label}, {key}", start + done * share, 0
                )
                yield Screened(tuner, names, runners[place])
            if others:
                pool.members[place].begin()()  # The next problem may need all of the memory.

    def _hints_for(self, tuner: ProblemTuner) -> list[str]:
        return self._hints.near(tuner.problem.key) if tuner.method.solutions == "search" else []

    def _screen_in_turns(
        self, tuner: ProblemTuner, group: Mapping[ProblemTuner, Allowance], turns: TakingTurns
    ) -> list[str] | Outcome:
        def record(step: Step, outcomes: list[Outcome]) -> None:
            self.recorder.add(self.tuners[tuner], tuner, step, outcomes)
            done = sum(len(each.results.screened) for each in group)
            self.progress.step(done, sum(each.planned_evaluations for each in group))

        run = functools.partial(turns.run, record=record)
        return Screen(tuner, turns.list_solutions, run, group[tuner]).run(self._hints_for(tuner))

    def admit(self, screened: Screened) -> None:
        tuner, names, runner = screened
        tuner.admit(names, functools.partial(self._run_steps, runner, tuner))
        self._hints.add(tuner.problem.key, tuner.leaders())

    def _run_steps(self, runner: Runner, tuner: ProblemTuner, steps: Sequence[Step]) -> None:
        for done, (step, outcomes) in enumerate(runner.run(steps), 1):
            self.recorder.add(self.tuners[tuner], tuner, step, outcomes)
            if step.stage == Stage.SCREEN:  # A search comes in batches.
                self.progress.step(len(tuner.results.screened), tuner.planned_evaluations)
            else:
                self.progress.step(done, len(steps))

    def confirm(
        self, run_round: Callable[[Supervisor, Round], Iterator[Step]], most: int | None = None
    ) -> None:
        """Libraries take turns within a round, so that drift falls on all of them alike."""
        rounds, count = self.method.rounds, len(self.libraries)
        with ExitStack() as stack:
            supervisors = [stack.enter_context(self.supervisor(x)) for x in self.libraries]
            for turn in itertools.islice(itertools.count(), most if rounds else 0):
                wanted = [self._next_round(library) for library in self.libraries]
                if not any(wanted):
                    return
                ahead = min(self.ahead(sum(map(bool, wanted))), (most or rounds) - turn)
                start_together(dict(zip(supervisors, wanted, strict=True)), ahead)
                width = (1 - _FIRST_PASS) / rounds / count
                for place, (library, steps) in enumerate(zip(self.libraries, wanted, strict=True)):
                    start = min(1 - width, _FIRST_PASS + (turn * count + place) * width)
                    text = f"confirming {library.spec.label}, round {turn + 1}"
                    self.progress.section(text, start, width)
                    if steps:
                        with supervisors[place].fresh_worker():
                            for done, _ in enumerate(run_round(supervisors[place], steps), 1):
                                self.progress.step(done, len(steps))

    def _next_round(self, library: FoundLibrary) -> Round:
        own = (tuner for tuner, its in self.tuners.items() if its is library)
        return {step: tuner for tuner in own for step in tuner.round_steps()}

    def run_round(self, supervisor: Supervisor, steps: Round) -> Iterator[Step]:
        """Each step, once it is recorded."""
        for step, outcomes in supervisor.run(list(steps)):
            self.recorder.add(self.tuners[steps[step]], steps[step], step, outcomes)
            yield step
