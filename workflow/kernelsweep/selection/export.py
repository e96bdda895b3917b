"""A run's winners as a table."""

import polars as pl

from kernelsweep.analysis.ranking import DEFAULT_IS_SOUND, FAILED, ROW
from kernelsweep.analysis.tables import Results
from kernelsweep.errors import BadInputError
from kernelsweep.libraries import TABLE
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.selection.table_file import Entry, LibraryTable, Rival, TableFile
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.store.shard import library_specs

_TILE = ["tile_m", "tile_n", "split_k"]
_MOST_RIVALS = 4
"""Besides the default. Each is weighed in every lookup near its problem."""


def table_of(run: Run, tables: Results, label: str | None) -> TableFile:
    environment, labels = Description.read(run).environment, Plan.read(run).request.libraries
    specs = library_specs(run, labels)
    libraries = [
        LibraryTable(
            spec=LibrarySpec(**specs[each]),
            identity=dict(environment.libraries[each]),
            entries=entries,
        )
        for each in labels
        if (entries := _entries(tables, each)) and specs[each]["name"] != TABLE
    ]
    if not libraries:
        raise BadInputError(f"run {run.name} has no confirmed result of a library to export")
    device = environment.device
    table = TableFile(
        run=run.name, device_kind=device["kind"], device_model=device["model"], libraries=libraries
    )
    return table.model_copy(update={"libraries": table.narrowed(label)})


def _entries(tables: Results, label: str) -> list[Entry]:
    failed_default = ~DEFAULT_IS_SOUND & (pl.col("default_status") != "unsupported")
    # An unverified run has best times too, but nothing in it is admitted.
    is_winner = pl.col("best_solution").is_not_null() & tables.ranking["admitted"].any()
    # A table has one answer for a problem, so the sweep's first init mode with a winner decides.
    best = (
        tables.best.filter(pl.col("library") == label)
        .filter(is_winner | failed_default)
        .with_columns(sound=DEFAULT_IS_SOUND)
        .sort(pl.col("best_solution").is_null(), maintain_order=True)
        .unique("problem", keep="first", maintain_order=True)
    )
    finalists = (
        tables.ranking.select(*ROW, "solution", "time_us", "is_default", "admitted", *_TILE)
        .filter("admitted")
        .join(best, on=ROW, how="semi")
        # A table may offer these for other problems, so they must have failed for none.
        .join(tables.failures.filter(FAILED), on=["library", "solution"], how="anti")
        .with_columns(tile=pl.when(pl.col("tile_m") > 0).then(pl.concat_list(_TILE)))
        .sort("time_us", "solution")
        .filter(pl.col("is_default") | (pl.int_range(pl.len()).over("problem") < _MOST_RIVALS))
        .select("problem", "solution", "time_us", "tile", "is_default")
        .rows_by_key("problem", named=True)
    )
    return [
        Entry(
            problem=row["problem"],
            solution=row["best_solution"],
            time_us=row["best_us"],
            default_failed=not row["sound"],
            default_us=row["default_us"],
            rivals=[Rival(**each) for each in finalists.get(row["problem"], [])],
        )
        for row in best.iter_rows(named=True)
    ]
