"""What a run left unexplored, for each problem and library."""

import polars as pl

from kernelsweep.store.coverage import Coverage
from kernelsweep.store.run import Run

COLUMNS = {"screened": pl.Int64, "listed": pl.Int64, "cut_short": pl.Boolean}
_PAIR = {"problem": pl.String, "library": pl.String}


def with_coverage(run: Run, best: pl.DataFrame) -> pl.DataFrame:
    """With `COLUMNS` and `overrun_s`, from the last shard that finished each row."""
    finished = (Coverage.read(run, name) for name in run.started_shards() if run.is_finished(name))
    latest = {row[:2]: (*row, each.overrun_s) for each in finished for row in each.explored}
    schema = {**_PAIR, **COLUMNS, "overrun_s": pl.Float64}
    rows = pl.DataFrame(list(latest.values()), schema, orient="row")
    return best.join(rows, on=list(_PAIR), how="left", maintain_order="left")
