"""The analysis stage: a run's records in, the small tables that reports are made from out."""

from dataclasses import dataclass, fields
from typing import Self

import polars as pl

from kernelsweep.analysis import ranking
from kernelsweep.analysis.database import connect, sql_file
from kernelsweep.files import replacing
from kernelsweep.store.plan import Plan, Request
from kernelsweep.store.run import Run
from kernelsweep.store.words import FAILURES

_TEXTS = pl.List(pl.String)


@dataclass(frozen=True)
class Tables:
    """On disk only between the two rules, so their form is free to change."""

    best: pl.DataFrame
    ranking: pl.DataFrame
    failures: pl.DataFrame
    rejected: pl.DataFrame
    counts: pl.DataFrame
    unmatched: pl.DataFrame
    tiles: pl.DataFrame
    weakly_guarded: pl.DataFrame
    cases: pl.DataFrame

    @classmethod
    def read(cls, run: Run) -> Self:
        return cls(*(pl.read_parquet(run.analysis / f"{f.name}.parquet") for f in fields(cls)))

    def write(self, run: Run) -> None:
        for name, table in vars(self).items():
            with replacing(run.analysis / f"{name}.parquet") as scratch:
                table.write_parquet(scratch)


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


def analyse(run: Run) -> Tables:
    request = Plan.read(run).request
    method = request.method
    named = [] if isinstance(method.solutions, str) else list(method.solutions)
    settings = pl.DataFrame(
        [(method.seed, method.rounds, list(map(str, FAILURES)), named)],
        {"seed": pl.Int64, "rounds": pl.Int64, "failures": _TEXTS, "named": _TEXTS},
        orient="row",
    )
    with connect([run]) as database:

        def table(name: str) -> pl.DataFrame:
            return pl.DataFrame(database.sql(sql_file(name)).to_arrow_table())

        database.register("planned", _planned(request).to_arrow())
        database.register("settings", settings.to_arrow())
        database.execute(sql_file("views"))
        ranked = ranking.rank(table("rounds"), method.rounds)
        database.register("winners", ranked.filter("is_best").to_arrow())
        database.register("admitted", ranked.filter("admitted").to_arrow())
        best = ranking.best(table("defaults"), ranked)
        return Tables(best, ranked, *(table(field.name) for field in fields(Tables)[2:]))
