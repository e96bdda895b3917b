"""What one run's records say of each row, in the form in which two runs are compared."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from kernelsweep.analysis.coverage import screened_whole
from kernelsweep.analysis.entrants import log_time
from kernelsweep.analysis.lean_rows import lean_rows
from kernelsweep.analysis.planned import PlannedRecords
from kernelsweep.analysis.ranking import FAILED, ROW
from kernelsweep.analysis.regression.identity import spellings
from kernelsweep.analysis.tables import Results
from kernelsweep.base.status import Status
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run

DEFAULT, BEST = SUBJECTS = ("default", "best")
_OF_BEST = [*ROW, "default_solution", "default_status", "declined"]


class Entrant(NamedTuple):
    """A confirmed solution. Its lists hold a logarithm per round."""

    solution: str
    wall: Sequence[float]
    cpu: Sequence[float] | None
    """None on a GPU, and where the thread slept, which CPU time would hide."""
    calibration: Sequence[float] | None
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
    caveat: str | None = None

    @property
    def is_certain(self) -> bool:
        """A slow solution near its time limit, or a full memory, can fail by chance."""
        return self.status not in (Status.TIMEOUT, Status.ERROR)


@dataclass(slots=True)
class Row:
    side: "Side"
    problem: str
    init: str
    label: str
    default: str | None
    default_status: str | None
    declined: str | None
    """The status and the reason, if the library ran no solution on this data."""
    _start: int
    _count: int
    """Its part of the side's table of entrants."""
    _default: Entrant | None
    _best: Entrant | None

    @property
    def entrants(self) -> dict[str, Entrant]:
        """Made on each call: as objects, all those of a large run would take gigabytes."""
        own = self.side.entrants.slice(self._start, self._count)
        return {each.solution: each for each in map(Entrant._make, lean_rows(own))}

    @property
    def has_entrants(self) -> bool:
        return self._count > 0

    @property
    def impossible(self) -> dict[str, str]:
        """By solution, why a time that an unverified run reports is left out."""
        return self.side.impossible.get((self.problem, self.init, self.label), {})

    @property
    def identity(self) -> Mapping[str, str]:
        return self.side.description.environment.libraries[self.label]

    @property
    def failures(self) -> list[Failure]:
        return self.side.failures.get((self.problem, self.label), [])

    @property
    def caveats(self) -> list[Failure]:
        return self.side.caveats.get((self.problem, self.label), [])

    @property
    def imprecise(self) -> list[Failure]:
        """The checks in which its default was `less_precise`."""
        return self.side.imprecise.get((self.problem, self.label), [])

    def pick(self, subject: str) -> Entrant | None:
        """`best` is the fastest admitted solution, not the winner.

        A winner must beat the default beyond the noise, so between identical runs it can flip
        from one to the other, and their gap would read as a change.
        """
        return self._default if subject == DEFAULT else self._best

    def status_of(self, name: str) -> tuple[str, str] | None:
        """This build's name for another's solution, and its status. None if it was not tried."""
        known = self.side.statuses.get((self.problem, self.label), {})
        found = [(each, known[each]) for each in spellings(name) if each in known]
        return min(found, key=lambda pair: pair[1] == "unsupported", default=None)


class Side:
    def __init__(self, run: Run, results: Results) -> None:
        self.run, self.description, plan = run, Description.read(run), Plan.read(run)
        self.request, self.complete = plan.request, plan.is_complete(run)
        self.unverified = self.description.environment.unverified
        entrants = _reported(results.reported) if self.unverified else results.ranking
        self.entrants = entrants.select(Entrant._fields)
        self._places = _places(results.best, entrants)
        self.impossible: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        untimed = results.reported.filter(pl.col("time_us").is_null())
        for *key, name, why in untimed.select(*ROW, "solution", "impossible").iter_rows():
            self.impossible[tuple(key)][name] = why
        self.failures = _by_pair(results.failures.filter(FAILED))
        self.imprecise = _by_pair(results.failures.filter(~FAILED, "is_default"))
        self.caveats = _by_pair(results.caveats)
        self.statuses: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        """By problem and label: of the solutions that were looked up."""
        self.passed: dict[tuple[Failure, str], bool] = {}
        """By a failure that was looked up and a label that passed that very check here, whether
        the solution passed all its others too."""
        self._looked_up: set[object] = set()
        self._likes: dict[Run, bool] = {}

    def rows(self) -> dict[tuple[str, str, str], Row]:
        """By problem, init mode and label, in the sweep's order.

        Rows point to their side. If it kept them, only a collection of cycles could free them.
        """
        places = self._places
        picked = pl.concat([places["default"], places["best"]]).drop_nulls().unique()
        entrants = map(Entrant._make, lean_rows(self.entrants[picked]))
        picks = dict(zip(picked, entrants, strict=True))
        return {x[:3]: Row(self, *x[:-2], *map(picks.get, x[-2:])) for x in lean_rows(places)}

    @functools.cached_property
    def device_ids(self) -> set[str | None]:
        return set(self.entrants["device_id"].unique())

    @functools.cached_property
    def screened_whole(self) -> set[tuple[str, str]]:
        """The problems and labels for which a solution that was not screened does not exist."""
        return screened_whole(self.run, self.request, self._places.select("problem", "library"))

    def is_like(self, other: "Side") -> bool:
        if other.run not in self._likes:
            unlike = self.description.environment.unlike(other.description.environment)
            self._likes[other.run] = not unlike
        return self._likes[other.run]

    def look_up_statuses(self, solutions: Iterable[tuple[str, str]]) -> None:
        """Of these problems' solutions, for `Row.status_of`. A side can hold millions."""
        new = set(solutions) - self._looked_up
        self._looked_up |= new
        names = [(problem, name) for problem, solution in new for name in spellings(solution)]
        for problem, label, name, status in self._ask("asked_statuses", names):
            self.statuses[problem, label][name] = status

    def look_up_checks(self, failures: Iterable[Failure]) -> None:
        """Those that another side failed, for `passed`."""
        new = list(set(failures) - self._looked_up)
        self._looked_up.update(new)
        checks = [
            (each.problem, name, str(number), each.probe, each.init, each.bounds_check)
            for number, each in enumerate(new)
            for name in spellings(each.solution or "")
        ]
        columns = "number", "probe", "init", "bounds_check"
        for number, label, sound in self._ask("passed_checks", checks, *columns):
            self.passed[new[int(number)], label] = sound

    def _ask(
        self, name: str, rows: Sequence[Sequence[str | None]], *more: str
    ) -> list[tuple[Any, ...]]:
        if not rows:
            return []
        schema = dict.fromkeys(["problem", "solution", *more], pl.String)
        return self._records.ask(name, pl.DataFrame(rows, schema, orient="row")).rows()

    @functools.cached_property
    def _records(self) -> PlannedRecords:
        return PlannedRecords(self.run, self.request)


def compared(results: Results) -> Results:
    """Only the columns that a `Side` reads."""
    return replace(
        results,
        best=results.best.select(_OF_BEST),
        ranking=results.ranking.select(*ROW, "admitted", *Entrant._fields),
        failures=results.failures.select(*Failure._fields[:-1], "is_default", "measured_at"),
    )


def _by_pair(faults: pl.DataFrame) -> dict[tuple[str, str], list[Failure]]:
    """By problem and label, the earliest first."""
    fields = [name for name in Failure._fields if name in faults.columns]
    found = defaultdict(list)
    for row in faults.sort("measured_at", maintain_order=True).select(fields).iter_rows():
        found[row[:2]].append(Failure(*row))
    return found


def _places(best: pl.DataFrame, entrants: pl.DataFrame) -> pl.DataFrame:
    """The fields of each `Row`, with places in `entrants` for its default and its best."""
    # Sorted, so that the same times in another order tie.
    speed = pl.coalesce("cpu", "wall").list.sort().list.mean()
    placed = entrants.select(*ROW, "solution", "admitted", speed=speed).with_row_index("place")
    place = pl.col("place")
    spans = placed.group_by(ROW).agg(start=place.min(), count=pl.len())
    rivals = placed.filter("admitted").sort("speed", "solution").unique(ROW, keep="first")
    defaults = placed.select(*ROW, default_solution="solution", default=place)
    rows = best.select(_OF_BEST)
    for table in (spans, defaults, rivals.select(*ROW, best=place)):
        shared = [name for name in _OF_BEST if name in table.columns]
        rows = rows.join(table, on=shared, how="left", maintain_order="left")
    return rows.with_columns(pl.col("start", "count").fill_null(0))


def _reported(reported: pl.DataFrame) -> pl.DataFrame:
    """An unverified run's times as entrants of one round, any of which may be the best."""
    logs = pl.lit(None, pl.List(pl.Float64))
    return (
        reported.drop_nulls("time_us")
        .sort(ROW)
        .with_columns(**dict.fromkeys(Entrant._fields[1:], pl.lit(None)))
        .with_columns(wall=pl.concat_list(log_time("time_us")), cpu=logs, admitted=True)
    )
