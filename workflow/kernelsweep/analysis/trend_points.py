"""The default's and the best's time in each of many runs, from their confirming rounds alone."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from kernelsweep.analysis.lineage import UNREADABLE, Member, unreadable
from kernelsweep.analysis.ranking import FAILED, ROW, choose
from kernelsweep.store.records import sources
from kernelsweep.store.schema import SCHEMA
from kernelsweep.store.words import Stage

_SCHEMA = pl.DataFrame(SCHEMA.empty_table()).schema
_RUN_ROW = ["run", *ROW]
_SOLUTION = ["run", "problem", "library", "solution"]
_CONFIRMING = pl.col("stage") == Stage.CONFIRM.value
_COLUMNS = [
    *(*_RUN_ROW, "solution", "solution_index", "is_default", "stage", "round", "status"),
    *("admitted", "time_us", "cpu_us", "calibration_us", "core_mhz", "device_id", "measured_at"),
]
_RECORDS_AT_ONCE = 500_000


def read_points(members: Sequence[Member], rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A row per run, row of `rows` and subject; and a note for each run that is left out."""
    notes, tables = [], []
    seen: dict[object, str] = {}
    # Ranking many small runs together takes hardly longer than ranking one.
    waiting: dict[int, list[pl.DataFrame]] = defaultdict(list)
    for member in members:
        name, rounds = member.run.name, member.method.rounds
        try:
            records = _read(member, rows)
        except UNREADABLE as error:
            notes.append(unreadable(member.run, error))
            continue
        if records.is_empty():
            continue
        # Not run.json's time, which moves when a run is continued.
        began = records["measured_at"].min()
        if (first := seen.setdefault((records["run"][0], began), name)) != name:
            notes.append(f"Run {name} is left out: it is a copy of {first}.")
            continue
        # The folder's name, since the records keep the one that it was measured under.
        waiting[rounds].append(records.with_columns(run=pl.lit(name), began=pl.lit(began)))
        if sum(map(len, waiting[rounds])) > _RECORDS_AT_ONCE:
            tables.append(_points(pl.concat(waiting.pop(rounds)), rounds, rows))
    tables += [_points(pl.concat(batch), rounds, rows) for rounds, batch in waiting.items()]
    return pl.concat(tables) if tables else pl.DataFrame(), notes


def _read(member: Member, rows: pl.DataFrame) -> pl.DataFrame:
    files, _ = sources(member.run)
    if not files:
        return pl.DataFrame()
    return (
        pl.scan_parquet(files, schema=_SCHEMA, missing_columns="insert", extra_columns="ignore")
        # A default that crashes or hangs has no rounds to tell of it.
        .filter(_CONFIRMING | (pl.col("is_default") & FAILED), seed=member.method.seed)
        .select(_COLUMNS)
        .join(rows.lazy(), on=["problem", "library"], how="semi")
        .collect()
    )


def _points(records: pl.DataFrame, count: int, rows: pl.DataFrame) -> pl.DataFrame:
    """Chooses as `tables.analyse` does, so that a run's points are the times of its best.csv."""
    failed = (
        records.filter(FAILED)
        .sort("measured_at")
        .group_by(_SOLUTION)
        .agg(pl.col("is_default", "began").first(), failure=pl.col("status").first())
    )
    rounds = (
        records.filter(_CONFIRMING)
        .filter(pl.col("round").rank("dense", descending=True).over(_RUN_ROW) <= count)
        .drop_nulls("time_us")
        .filter(pl.len().over(*_RUN_ROW, "solution") == count)
        .join(failed.select(*_SOLUTION, "failure"), on=_SOLUTION, how="left")
        .with_columns(
            status=pl.coalesce("failure", "status"),
            admitted=pl.col("admitted") & pl.col("failure").is_null(),
        )
    )
    facts = rounds.group_by(*_RUN_ROW, "solution").agg(
        pl.col("began", "device_id", "solution_index", "is_default", "status").first(),
        pl.col("time_us", "cpu_us", "calibration_us", "core_mhz").median(),
        calibrated=(pl.col("cpu_us") / pl.col("calibration_us")).median(),
    )
    winners = choose(rounds, count, _RUN_ROW).filter("is_best")
    timed = facts.filter("is_default")
    untimed = (
        failed.filter("is_default")
        .rename({"failure": "status"})
        .join(rows, on=["problem", "library"])
        .join(timed, on=_RUN_ROW, how="anti")
    )
    best = facts.join(winners, on=[*_RUN_ROW, "solution"], how="semi")
    points = [x.with_columns(subject=pl.lit("default")) for x in (timed, untimed)]
    points.append(best.with_columns(subject=pl.lit("best")))
    return pl.concat(points, how="diagonal").drop("is_default")
