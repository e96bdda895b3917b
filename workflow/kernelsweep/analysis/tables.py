"""The analysis stage: a run's records in, the small tables that reports are made from out."""

from dataclasses import dataclass, fields
from typing import Self

import polars as pl

from kernelsweep.analysis import ranking, unverified
from kernelsweep.analysis.database import sql_file
from kernelsweep.analysis.planned import connect_planned
from kernelsweep.files import replacing
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run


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
    reported: pl.DataFrame
    """Empty unless the run is unverified. Then `best` has these times, and `ranking` is empty."""

    @classmethod
    def read(cls, run: Run) -> Self:
        return cls(*(pl.read_parquet(run.analysis / f"{f.name}.parquet") for f in fields(cls)))

    def write(self, run: Run) -> None:
        for name, table in vars(self).items():
            with replacing(run.analysis / f"{name}.parquet") as scratch:
                table.write_parquet(scratch)


def analyse(run: Run) -> Tables:
    request = Plan.read(run).request
    with connect_planned(run, request) as database:

        def table(name: str) -> pl.DataFrame:
            return pl.DataFrame(database.sql(sql_file(name)).to_arrow_table())

        ranked = ranking.rank(table("rounds"), request.method.rounds)
        database.register("winners", ranked.filter("is_best").to_arrow())
        database.register("admitted", ranked.filter("admitted").to_arrow())
        best = ranking.best(table("defaults"), ranked)
        rest = {field.name: table(field.name) for field in fields(Tables)[2:]}
        if rest["reported"].height:
            best = unverified.best(best, rest["reported"])
        return Tables(best, ranked, **rest)
