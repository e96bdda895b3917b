"""A run's records, narrowed to what its plan asks about."""

from collections.abc import Iterator

import polars as pl

from kernelsweep.analysis.batches import Batches
from kernelsweep.analysis.caveats import IS_FAILURE, with_old_caveats
from kernelsweep.analysis.database import connect_looks, query
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Request
from kernelsweep.store.records import sources
from kernelsweep.store.run import Run

LOOK = [
    *("problem", "init", "bounds_check", "library", "solution", "is_default", "stage", "probe"),
    *("status", "failed", "time_us", "measured_at", "guard", "unverified", "caveat"),
]
"""The columns that are cheap enough to read of every record."""


class PlannedRecords:
    def __init__(self, run: Run, request: Request) -> None:
        self._request, self._batches = request, Batches(*sources(run))
        self._environment = Description.read(run).environment

    def batches(self) -> Iterator[tuple[pl.DataFrame, pl.LazyFrame]]:
        """Some of the plan's rows, each a problem, init mode and library; and their records."""
        planned = _planned(self._request)
        for problems, records in self._batches.of(planned["problem"]):
            yield planned.filter(pl.col("problem").is_in(problems.implode())), self._own(records)

    def ask(self, name: str, asked: pl.DataFrame) -> pl.DataFrame:
        """A query's answer about `asked`, which names problems and solutions."""
        named = pl.col("solution").is_in(asked["solution"].unique().implode())
        answers = []
        for _, records in self._batches.of(asked["problem"]):
            with connect_looks(self._own(records).filter(named).select(LOOK).collect()) as database:
                answers.append(query(database, name, asked=asked))
        return pl.concat(answers)

    def _own(self, records: pl.LazyFrame) -> pl.LazyFrame:
        own = pl.col("library").is_in(self._request.libraries)
        records = records.filter(own, seed=self._request.method.seed)
        return with_old_caveats(records, self._environment).with_columns(failed=IS_FAILURE)


def _planned(request: Request) -> pl.DataFrame:
    inits = [list(dict.fromkeys(init for init, _ in cases)) for cases in request.case_lists]
    rows = [
        (problem, init, library, calls)
        for problem, calls, index in request.problems
        for init in inits[index]
        for library in request.libraries
    ]
    schema = {"problem": pl.String, "init": pl.String, "library": pl.String, "calls": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").with_row_index("position")
