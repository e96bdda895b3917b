"""The analysis stage: a run's records in, the small tables that reports are made from out."""

import io
from collections import defaultdict
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import duckdb
import polars as pl

from kernelsweep.analysis import ranking, unverified
from kernelsweep.analysis.caveats import with_caveat
from kernelsweep.analysis.database import connect_looks, query
from kernelsweep.analysis.entrants import ROUND, entrants, log_time
from kernelsweep.analysis.planned import LOOK, PlannedRecords
from kernelsweep.analysis.ranking import FAILED, ROW, SOLUTION
from kernelsweep.base.files import replacing
from kernelsweep.base.status import CASE, Stage, Status
from kernelsweep.store.plan import Plan, Request
from kernelsweep.store.run import Run

_TILE = ["tile_m", "tile_n", "split_k"]
_SIZES = ["workspace_bytes", "flops", "bytes_moved"]
_TIMING = [*ROUND, *_TILE, *_SIZES, "host_us", "memory_mhz", "waits", "solution_label"]
_TEXTS = ["command", "wrong_map"]
_CONFIRMING = pl.col("stage") == Stage.CONFIRM.value
_NOTED = _CONFIRMING | "is_default" | (pl.col("status") != Status.OK.value)
_NOTED |= pl.col("probe") == CASE
"""The other records are passes, which change no standing. They are most of a large run."""


@dataclass(frozen=True)
class Results:
    """What a comparison and an export need of a run."""

    best: pl.DataFrame
    """In the sweep's order."""
    ranking: pl.DataFrame
    """The entrants of a row are together, the fastest first."""
    failures: pl.DataFrame
    caveats: pl.DataFrame
    reported: pl.DataFrame
    """Empty unless the run is unverified. Then `best` has these times, and `ranking` is empty."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(*(pl.read_parquet(folder / f"{f.name}.parquet") for f in fields(cls)))


@dataclass(frozen=True)
class Tables(Results):
    """On disk only between the two rules, so their form is free to change."""

    rejected: pl.DataFrame
    counts: pl.DataFrame
    weakly_guarded: pl.DataFrame
    cases: pl.DataFrame
    unmatched: pl.DataFrame
    """Names under `solutions` that no library could run on any problem: most likely mistyped."""

    def write(self, folder: Path) -> None:
        for name, table in vars(self).items():
            with replacing(folder / f"{name}.parquet") as scratch:
                table.write_parquet(scratch, compression="lz4", statistics=False)


def analyse(run: Run) -> Tables:
    request = Plan.read(run).request
    tables = _gathered(PlannedRecords(run, request), request, whole=True)
    unmatched = _named(request).join(tables.pop("matched"), on="solution", how="anti")
    return Tables(**tables, unmatched=unmatched.sort("solution"))


def results(run: Run) -> Results:
    """In half the time of `analyse`. Commands and maps of wrong elements are left empty."""
    request = Plan.read(run).request
    return Results(**_gathered(PlannedRecords(run, request), request, whole=False))


def _gathered(records: PlannedRecords, request: Request, *, whole: bool) -> dict[str, pl.DataFrame]:
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for planned, own in records.batches():
        for name, table in _batch(planned, own, request, whole=whole).items():
            parts[name].append(_compact(table))
    tables = {name: pl.concat(each) for name, each in parts.items()}
    tables["best"] = tables["best"].sort("position").drop("position")
    tables["failures"] = tables["failures"].sort(
        ~FAILED,
        ~pl.col("is_default"),
        *SOLUTION,
        "measured_at",
        nulls_last=True,
        maintain_order=True,
    )
    tables["reported"] = tables["reported"].sort("time_us", *SOLUTION, nulls_last=True)
    if tables["reported"].height:
        tables["best"] = unverified.best(tables["best"], tables["reported"])
    return tables


def _compact(table: pl.DataFrame) -> pl.DataFrame:
    """Through Parquet, from which equal texts come back as one.

    As it is, a text that was picked from a column keeps all the column's in memory.
    """
    stored = io.BytesIO()
    table.write_parquet(stored, compression="uncompressed", statistics=False)
    return pl.read_parquet(stored.getvalue())


def _batch(
    planned: pl.DataFrame, records: pl.LazyFrame, request: Request, *, whole: bool
) -> dict[str, pl.DataFrame]:
    texts = (pl.col(x) if whole else pl.lit(None, pl.String).alias(x) for x in _TEXTS)
    columns = dict.fromkeys([*LOOK, *_TIMING, "detail", "max_error"])
    noted = records.filter(_NOTED).select(*columns, *texts).collect().rechunk()
    with connect_looks(records.select(LOOK).collect() if whole else noted) as database:
        ranked = _ranked(database, planned, noted, request.method.rounds)
        defaults = query(database, "defaults", planned=planned, noted=noted)
        tables = {name: query(database, name) for name in ("failures", "caveats", "reported")}
        best = with_caveat(ranking.best(defaults, ranked), tables["caveats"])
        tables |= {"best": best, "ranking": ranked}
        if whole:
            winners, admitted = (ranked.filter(x).select(SOLUTION) for x in ("is_best", "admitted"))
            tables["rejected"] = query(database, "rejected", winners=winners, admitted=admitted)
            tables["matched"] = query(database, "matched", named=_named(request))
            tables |= {x: query(database, x) for x in ("counts", "weakly_guarded", "cases")}
        return tables


def _ranked(
    database: duckdb.DuckDBPyConnection, planned: pl.DataFrame, noted: pl.DataFrame, count: int
) -> pl.DataFrame:
    rounds = (
        noted.select(*ROW, *_TIMING, "stage", "command")
        .filter(_CONFIRMING)
        .with_columns(
            on_cpu=((pl.col("cpu_us") > 0) & (pl.col("calibration_us") > 0)).fill_null(False),
            cpu=log_time("cpu_us"),
            calibration=log_time("calibration_us"),
            at=pl.col("measured_at").dt.epoch("us") / 1e6,
        )
    )
    timed = entrants(
        *(rounds, ROW, count),
        pl.col("cpu", "calibration"),
        pl.col("on_cpu").all(),
        pl.col("host_us", "core_mhz", "memory_mhz", "waits").median(),
        pl.col(*_SIZES, *_TILE, "device_id", "command", "solution_label").first(),
        pl.col("solution_index").max(),
        pl.col("time_us").min().alias("fastest_round_us"),
        pl.col("time_us").max().alias("slowest_round_us"),
        pl.col("at").min().alias("first_at"),
        pl.col("at").max().alias("last_at"),
    ).join(planned, on=ROW, how="semi")
    standings = query(database, "finalists", timed=timed.select(SOLUTION))
    # CPU time would hide that the thread slept.
    by_cpu = pl.col("on_cpu") & (pl.col("waits").fill_null(0) == 0)
    timed = timed.join(standings, on=SOLUTION).with_columns(
        pl.when(by_cpu).then(pl.col("cpu", "calibration")),
        admitted=pl.col("admitted") & ~pl.col("failed"),
    )
    return ranking.rank(timed, count).drop("row", "failed", "on_cpu", "waits")


def _named(request: Request) -> pl.DataFrame:
    solutions = request.method.solutions
    names = [] if isinstance(solutions, str) else list(dict.fromkeys(solutions))
    return pl.DataFrame({"solution": names}, {"solution": pl.String})
