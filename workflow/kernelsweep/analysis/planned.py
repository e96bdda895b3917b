"""A run's database, narrowed to what its plan asks about."""

import duckdb
import polars as pl

from kernelsweep.analysis.database import connect, sql_file
from kernelsweep.store.plan import Request
from kernelsweep.store.run import Run
from kernelsweep.store.words import FAILURES

_TEXTS = pl.List(pl.String)


def connect_planned(run: Run, request: Request) -> duckdb.DuckDBPyConnection:
    """With the tables `planned` and `settings`, and all of views.sql."""
    method = request.method
    named = [] if isinstance(method.solutions, str) else list(method.solutions)
    settings = pl.DataFrame(
        [(method.seed, method.rounds, list(map(str, FAILURES)), named)],
        {"seed": pl.Int64, "rounds": pl.Int64, "failures": _TEXTS, "named": _TEXTS},
        orient="row",
    )
    database = connect([run])
    database.register("planned", _planned(request).to_arrow())
    database.register("settings", settings.to_arrow())
    database.execute(sql_file("views"))
    return database


def _planned(request: Request) -> pl.DataFrame:
    inits = [list(dict.fromkeys(init for init, _ in cases)) for cases in request.case_lists]
    rows = [
        (problem, init, library, calls)
        for problem, calls, index in request.problems
        for init in inits[index]
        for library in request.libraries
    ]
    return pl.DataFrame(rows, ["problem", "init", "library", "calls"], orient="row").with_row_index(
        "position"
    )
