"""Checking and timing problems on one library, as MIOpenDriver's running flags ask."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelsweep.base.status import CASE, TIME, Record, Stage, Status
from kernelsweep.base.terminal import say
from kernelsweep.cli.miopen_options import Running
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.ops.base import Problem
from kernelsweep.store.shard import Case, Method, Task
from kernelsweep.tuner.discovery import FoundLibrary
from kernelsweep.tuner.evidence import deciding_record
from kernelsweep.tuner.measure import Measurement
from kernelsweep.tuner.problem_tuner import FINALISTS
from kernelsweep.tuner.progress import Progress
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import Listing, Outcome, Step


@dataclass
class Result:
    solution: str | None
    status: Status
    detail: str = ""
    time_us: float | None = None

    @property
    def ran(self) -> bool:
        return self.status != Status.UNSUPPORTED and not self.status.failed


class Session:
    def __init__(
        self,
        library: FoundLibrary,
        device: DeviceInfo,
        held: int,
        method: Method,
        running: Running,
        case: Case,
    ) -> None:
        self._library, self._running, self._case = library, running, case
        self._records: list[Record] = []
        method = replace(method, solutions=running.solutions, rounds=0)
        progress = Progress(lambda text, _: say(text))
        self._measurement = Measurement(
            "", device, held, method, self._records.extend, progress, True, running.graphs
        )

    def run(self, problems: Sequence[Problem]) -> dict[str, list[Result]]:
        running, keys = self._running, [problem.key for problem in problems]
        results = self._checked(keys) if running.verify else {}
        with self._measurement.supervisor(self._library) as supervisor:
            for key in keys:
                if not running.verify:
                    results[key] = self._unchecked(supervisor, key)
                if isinstance(named := self._measurement.method.solutions, tuple):
                    results[key] = [x for x in results[key] if x.solution in (None, *named)]
                if running.timed or not running.verify:
                    launched = [x for x in results[key] if x.ran]
                    self._time(supervisor, key, launched[: FINALISTS if running.verify else None])
        return results

    def _checked(self, keys: Sequence[str]) -> dict[str, list[Result]]:
        """The failures first, then the fastest in the screen."""
        tasks = [Task(key, (self._case,), (self._library.spec.label,)) for key in keys]
        self._measurement.measure(tasks, [self._library], lambda *_: [])
        records: dict[tuple[str, str | None], list[Record]] = defaultdict(list)
        for record in self._records:
            records[record["problem"], record["solution"]].append(record)
        ranked: dict[str, list[tuple[tuple[bool, bool, float], Result]]] = defaultdict(list)
        for (key, name), own in records.items():
            worst = deciding_record(own)
            result = Result(name, worst["status"], worst["detail"])
            only_screened = all(record["stage"] == Stage.SCREEN for record in own)
            if not (only_screened and result.ran):
                rank = not result.status.failed, not result.ran, own[0]["time_us"] or 0
                ranked[key].append((rank, result))
        return {key: [x for _, x in sorted(ranked[key], key=lambda x: x[0])] for key in keys}

    def _unchecked(self, supervisor: Supervisor, key: str) -> list[Result]:
        """A search needs checks, so the library's own short list stands in for it."""
        wanted = self._measurement.method.solutions
        names = supervisor.list_solutions(
            Listing(key, "heuristic" if wanted == "search" else wanted)
        )
        if isinstance(names, Outcome):
            return [Result(None, names.status, names.detail)]
        results = [Result(name, Status.OK) for name in names]
        if self._case[1] != "Disable":
            steps = [Step(key, Stage.ADMIT, (name,), CASE, *self._case) for name in names]
            for _, [outcome] in supervisor.run(steps):
                result = results[names.index(outcome.solution)]
                if outcome.status.failed and outcome.status != Status.WRONG:
                    result.status, result.detail = outcome.status, outcome.detail
        return results

    def _time(self, supervisor: Supervisor, key: str, results: Sequence[Result]) -> None:
        """In turns, until each has its samples. Without -t, that is just to launch them."""
        wanted = self._running.samples if self._running.timed else 1
        by_name = {str(result.solution): result for result in results}
        samples: dict[str, list[float]] = {name: [] for name in by_name}
        while names := tuple(x for x in samples if by_name[x].ran and len(samples[x]) < wanted):
            [(_, outcomes)] = supervisor.run([Step(key, Stage.CONFIRM, names, TIME, self._case[0])])
            for outcome in outcomes:
                result = by_name[name := str(outcome.solution)]
                if outcome.status == Status.OK and outcome.samples_us:
                    samples[name] += outcome.samples_us
                else:
                    result.status, result.detail = outcome.status, outcome.detail
                    del samples[name]
        for name, times in samples.items() if self._running.timed else ():
            by_name[name].time_us = statistics.median(times[:wanted])
