"""Measuring a shard on one leased device: screen and admit each problem, then confirm them all."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kernelsweep.devices.base import DeviceInfo
from kernelsweep.driver.contest import Contest
from kernelsweep.driver.evidence import Evidence
from kernelsweep.driver.kept import holds
from kernelsweep.driver.messages import Listing, Outcome, Setup, Step
from kernelsweep.driver.progress import Progress
from kernelsweep.driver.recorder import Recorder
from kernelsweep.driver.supervisor import Supervisor
from kernelsweep.driver.survey import FoundLibrary
from kernelsweep.ops import problem_from_key
from kernelsweep.store.shard import THE_DEFAULT, Kept, Method, Task
from kernelsweep.store.words import CASE, Record, Stage

# A guess at the share of a shard's time that passes before the confirming rounds.
_FIRST_PASS = 0.7

Entry = tuple[Contest, Recorder]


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

    def supervisor(self, library: FoundLibrary) -> Supervisor:
        method = self.method
        setup = Setup(self.device, library.spec, method.seed, method.timeout_s, method.protocol)
        return Supervisor(setup, library.identity, lease=self.lease, echo=self.echo)

    def measure(
        self,
        tasks: Sequence[Task],
        libraries: Sequence[FoundLibrary],
        earlier: Callable[[str, str], Iterable[Record]],
        kept: Kept | None = None,
    ) -> None:
        """`earlier(problem, label)` gives the records that need not be measured again."""
        on_trial: list[tuple[str, str, Entry]] = []

        def entries(library: FoundLibrary) -> Iterator[Entry]:
            label = library.spec.label
            for task in (task for task in tasks if label in task.libraries):
                entry = self.enter(task, library, earlier(task.problem, label))
                name, contest = (kept or {}).get((task.problem, label)), entry[0]
                # With more than the default and the kept one on record, a search has begun.
                if name is not None and len(contest.evidence.screened) <= 2:
                    names = "default" if name == THE_DEFAULT else (name,)
                    contest.method = replace(self.method, solutions=names)
                    on_trial.append((label, name, entry))
                yield entry

        self._hold(libraries, entries, sum(len(task.libraries) for task in tasks))
        broken: dict[str, list[Entry]] = defaultdict(list)
        for label, name, (contest, recorder) in on_trial:
            if not holds(contest, name):
                contest.method = self.method
                broken[label].append((contest, recorder))
        if broken:
            self._hold(libraries, lambda x: broken[x.spec.label], sum(map(len, broken.values())))

    def _hold(
        self,
        libraries: Sequence[FoundLibrary],
        entering: Callable[[FoundLibrary], Iterable[Entry]],
        count: int,
    ) -> None:
        """Take `count` contests to their end. Each is entered late: its screen can be large."""
        entries: dict[str, list[Entry]] = defaultdict(list)
        share = _FIRST_PASS / count
        starts = itertools.count(0.0, share)
        for library in libraries:
            label = library.spec.label
            with self.supervisor(library) as supervisor:
                for entry in entering(library):
                    name = f"{label}, {entry[0].problem.key}"
                    self._qualify(supervisor, *entry, name, next(starts), share)
                    entries[label].append(entry)

        if not self.method.rounds:
            return
        # Libraries take turns within a round, so that drift falls on all of them alike.
        width = (1 - _FIRST_PASS) / self.method.rounds / len(libraries)
        for turn in itertools.count():
            if not any(contest.round_steps() for each in entries.values() for contest, _ in each):
                return
            for place, library in enumerate(libraries):
                start = min(1 - width, _FIRST_PASS + (turn * len(libraries) + place) * width)
                self.progress.section(
                    f"confirming {library.spec.label}, round {turn + 1}", start, width
                )
                with self.supervisor(library) as supervisor:
                    self._confirm(supervisor, entries[library.spec.label])

    def enter(self, task: Task, library: FoundLibrary, records: Iterable[Record]) -> Entry:
        evidence = Evidence()
        for record in records:
            evidence.add(record)
        method = replace(self.method, solutions=task.solutions) if task.solutions else self.method
        contest = Contest(problem_from_key(task.problem), task.cases, method, evidence)
        return contest, Recorder(self.run, self.device, library, method, contest)

    def _qualify(
        self,
        supervisor: Supervisor,
        contest: Contest,
        recorder: Recorder,
        name: str,
        start: float,
        share: float,
    ) -> None:
        key = contest.problem.key
        names = supervisor.list_solutions(Listing(key, contest.method.solutions))
        if isinstance(names, Outcome):
            for case in contest.cases:
                if case not in contest.evidence.declined:
                    self._keep(contest, recorder, Step(key, Stage.SCREEN, (), CASE, *case), [names])
            return
        run = functools.partial(self._run, supervisor, contest, recorder)
        self.progress.section(f"screening {name}", start, 0.7 * share)
        run(contest.screen_steps(names))
        self.progress.section(f"checking {name}", start + 0.7 * share, 0)
        contest.admit(names, run)

    def _run(
        self, supervisor: Supervisor, contest: Contest, recorder: Recorder, steps: Sequence[Step]
    ) -> None:
        for done, (step, outcomes) in enumerate(supervisor.run(steps), 1):
            self._keep(contest, recorder, step, outcomes)
            self.progress.step(done, len(steps))

    def _confirm(self, supervisor: Supervisor, entries: list[Entry]) -> None:
        owners = {step: entry for entry in entries for step in entry[0].round_steps()}
        for done, (step, outcomes) in enumerate(supervisor.run(list(owners)), 1):
            self._keep(*owners[step], step, outcomes)
            self.progress.step(done, len(owners))

    def _keep(
        self, contest: Contest, recorder: Recorder, step: Step, outcomes: list[Outcome]
    ) -> None:
        records = recorder.records(step, outcomes)
        self.write(records)
        for record in records:
            contest.evidence.add(record)
