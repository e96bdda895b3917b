"""What one run's records say of each row, in the form in which two runs are compared."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import pyarrow as pa

from kernelsweep.analysis.database import sql_file
from kernelsweep.analysis.planned import connect_planned
from kernelsweep.analysis.regression.identity import spellings
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.store.words import Status

DEFAULT, BEST = SUBJECTS = ("default", "best")


class Entrant(NamedTuple):
    """A confirmed solution. Its lists hold a logarithm per round."""

    solution: str
    admitted: bool
    wall: list[float]
    cpu: list[float] | None
    """None on a GPU, and where the thread slept, which CPU time would hide."""
    calibration: list[float]
    core_mhz: float | None
    memory_mhz: float | None
    device_id: str | None
    first_at: float
    last_at: float


class Failure(NamedTuple):
    problem: str
    library: str
    solution: str | None
    probe: str
    init: str | None
    bounds_check: str | None
    status: str
    detail: str
    command: str

    @property
    def is_certain(self) -> bool:
        """A slow solution near its time limit, or a full memory, can fail by chance."""
        return self.status not in (Status.TIMEOUT, Status.ERROR)


@dataclass
class Row:
    side: "Side"
    problem: str
    init: str
    label: str
    default: str | None
    default_status: str | None
    declined: str | None
    """The status and the reason, if the library ran no solution on this data."""
    entrants: dict[str, Entrant] = field(default_factory=dict)
    impossible: dict[str, str] = field(default_factory=dict)
    """By solution, why a time that an unverified run reports is left out."""

    @property
    def identity(self) -> Mapping[str, str]:
        return self.side.description.environment.libraries[self.label]

    @property
    def failures(self) -> list[Failure]:
        return self.side.failures.get((self.problem, self.label), [])

    def pick(self, subject: str) -> Entrant | None:
        """`best` is the fastest admitted solution, not the winner.

        A winner must beat the default beyond the noise, so between identical runs it can flip
        from one to the other, and their gap would read as a change.
        """
        if subject == DEFAULT:
            return self.entrants.get(self.default or "")
        admitted = (each for each in self.entrants.values() if each.admitted)
        rivals = self.entrants.values() if self.side.unverified else admitted
        return min(rivals, key=lambda each: fmean(each.cpu or each.wall), default=None)

    def status_of(self, name: str) -> tuple[str, str] | None:
        """This build's name for another's solution, and its status. None if it was not tried."""
        known = self.side.statuses.get((self.problem, self.label), {})
        found = [(each, known[each]) for each in spellings(name) if each in known]
        return min(found, key=lambda pair: pair[1] == "unsupported", default=None)


class Side:
    def __init__(self, run: Run) -> None:
        self.run, self.description, plan = run, Description.read(run), Plan.read(run)
        self.request, self.complete = plan.request, plan.is_complete(run)
        self._database = connect_planned(run, self.request)
        columns = "problem, init, library, default_solution, default_status, declined"
        planned = self._database.sql(sql_file("defaults")).order("position").select(columns)
        self.rows = {tuple(values[:3]): Row(self, *values) for values in planned.fetchall()}
        """By problem, init mode and label, in the sweep's order."""
        for problem, init, label, *values in self._query("entrants"):
            self.rows[problem, init, label].entrants[values[0]] = Entrant(*values)
        self.unverified = self.description.environment.unverified
        if self.unverified:
            self._take_reported()
        self.failures: dict[tuple[str, str], list[Failure]] = defaultdict(list)
        for failure in map(Failure._make, self._query("failed_checks")):
            self.failures[failure.problem, failure.library].append(failure)
        self.statuses: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        """By problem and label: of the solutions that `face` asked about."""
        self.passed: dict[tuple[Failure, str], bool] = {}
        """By a failure of the other side and a label that passed that very check here, whether
        the solution passed all its others too."""

    def _take_reported(self) -> None:
        for problem, init, label, name, _, time_us, impossible, *_ in self._query("reported"):
            row = self.rows[problem, init, label]
            if time_us is None:
                row.impossible[name] = impossible
            else:
                wall = [math.log(max(time_us, 1e-3))]
                row.entrants[name] = Entrant(name, False, wall, None, [], None, None, None, 0, 0)
        self.rows = {key: row for key, row in self.rows.items() if row.entrants or row.impossible}

    @property
    def device_ids(self) -> set[str | None]:
        return {each.device_id for row in self.rows.values() for each in row.entrants.values()}

    def is_like(self, other: "Side") -> bool:
        return not self.description.environment.unlike(other.description.environment)

    def face(self, old: "Side") -> None:
        """Look up what each must know of the other. A side can hold millions of solutions."""
        names = {
            (row.problem, name)
            for row in old.rows.values()
            for solution in filter(None, [row.default, *row.entrants])
            for name in spellings(solution)
        }
        for problem, label, name, status in self._ask(
            "asked_statuses", names, ("problem", "solution")
        ):
            self.statuses[problem, label][name] = status
        failures = [failure for each in self.failures.values() for failure in each]
        checks = [
            (str(number), each.problem, name, each.probe, each.init, each.bounds_check)
            for number, each in enumerate(failures)
            for name in spellings(each.solution or "")
        ]
        columns = ("number", "problem", "solution", "probe", "init", "bounds_check")
        for number, label, sound in old._ask("passed_checks", checks, columns):
            old.passed[failures[int(number)], label] = sound

    def _ask(
        self, name: str, rows: Iterable[Sequence[str | None]], columns: Sequence[str]
    ) -> list[tuple[Any, ...]]:
        values = list(zip(*rows, strict=True)) or [()] * len(columns)
        arrays = [pa.array(each, pa.string()) for each in values]
        self._database.register("asked", pa.table(arrays, names=list(columns)))
        return self._query(name)

    def _query(self, name: str) -> list[tuple[Any, ...]]:
        return self._database.sql(sql_file(name)).fetchall()
