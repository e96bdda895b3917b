"""The table that ends a run of the user's own kernels."""

from collections.abc import Mapping

import polars as pl

from kernelsweep.analysis.lineage import UNREADABLE
from kernelsweep.analysis.ranking import FAILED
from kernelsweep.analysis.results import Tables
from kernelsweep.analysis.tables import results
from kernelsweep.base.status import Status
from kernelsweep.base.text import and_more, duration, text_table
from kernelsweep.libraries.base import LibraryKind
from kernelsweep.store.environment import Description, sweep_runs
from kernelsweep.store.run import Run
from kernelsweep.tuner.summary import answer_of, for_other_ops

_MOST_ROWS = 40
_ROW = ["problem", "init"]


def kernel_summary(run: Run, tables: Tables, kinds: Mapping[str, LibraryKind]) -> list[str]:
    """`kinds` are by label. Empty if the run has no kernel file or Python function."""
    library = pl.col("library")
    own = tables.best.filter(library.is_in([x for x in kinds if kinds[x].is_own])).with_row_index()
    if own.is_empty():
        return []
    labels = [x for x, kind in kinds.items() if not (kind.is_own or kind.wraps)]
    vendors = tables.best.filter(library.is_in(labels)).drop_nulls("best_us")
    vendor = vendors.sort("best_us", maintain_order=True).unique(_ROW, keep="first")
    previous = {label: _previous_edit(run, label) for label in own["library"].unique()}
    rows = (
        own.sort(pl.col("best_us").is_null(), maintain_order=True)
        .unique(["problem", "library"], keep="first", maintain_order=True)
        .join(vendor.select(*_ROW, vendor="library", vendor_us="best_us"), on=_ROW, how="left")
        .join(_earlier_times(previous), on=[*_ROW, "library"], how="left")
        .join(_verdicts(tables), on=["problem", "library"], how="left")
        # If some must be left out, not the wrong ones.
        .sort(pl.col("failed").fill_null(0) == 0, "index")
    )
    ran = {(x, y): bool(n) for x, y, n in rows.select("problem", "library", "ran").iter_rows()}
    hidden = for_other_ops(ran)
    rows = rows.filter(pl.Series([key not in hidden for key in ran]))
    cells = [
        [
            row["problem"],
            row["library"],
            _verdict(row["failed"] or 0, row["ran"] or 0, row["best_status"], row["statuses"]),
            duration(row["best_us"]),
            _ratio(row["best_us"], row["previous_us"]),
            _ratio(row["best_us"], row["vendor_us"], row["vendor"]),
            row["best_solution"] or f"({row['note'].partition(':')[0]})",
        ]
        for row in rows.head(_MOST_ROWS).sort("index").iter_rows(named=True)
    ]
    header = ["problem", "kernel", "answer", "time", "/ previous", "/ vendor", "best solution"]
    lines = [text_table(header, cells, (3, 4)), *and_more(rows.height - len(cells), "row")]
    names = sorted({each.name for each in previous.values() if each})
    earlier = (
        f"The previous edit is run {', '.join(names)}." if names else "No earlier edit was run."
    )
    advice = "" if vendors.height else " For the last ratio, add `vendor` to the libraries."
    return [*lines, f"Ratios are of times: below 1 is faster. {earlier}{advice}"]


def _previous_edit(run: Run, label: str) -> Run | None:
    """The sweep's last run on this device in which the kernel's text or parameters differed."""
    now = Description.read(run)

    def edit(description: Description) -> list[str | None]:
        return [description.environment.libraries[label].get(x) for x in ("build", "parameters")]

    for other, then in sweep_runs(now.sweep):
        comparable = then.sweep == now.sweep and then.environment.device == now.environment.device
        comparable &= label in then.environment.libraries and then.started < now.started
        ops = then.environment.ops
        comparable &= all(ops.get(op, x) == x for op, x in now.environment.ops.items())
        if comparable and edit(then) != edit(now) and other.started_shards():
            return other
    return None


def _earlier_times(previous: dict[str, Run | None]) -> pl.DataFrame:
    schema = {"problem": pl.String, "init": pl.String, "library": pl.String}
    times = [pl.DataFrame(schema={**schema, "previous_us": pl.Float64})]
    for run in set(filter(None, previous.values())):
        labels = [label for label, each in previous.items() if each == run]
        try:
            best = results(run).best.filter(pl.col("library").is_in(labels))
        except UNREADABLE:
            continue
        times.append(best.select(*schema, previous_us="best_us"))
    return pl.concat(times)


def _verdicts(tables: Tables) -> pl.DataFrame:
    status, solutions = pl.col("status"), pl.col("solutions")
    return tables.counts.group_by("problem", "library").agg(
        failed=solutions.filter(FAILED).sum(),
        ran=solutions.filter(status != Status.UNSUPPORTED.value).sum(),
        statuses=status.filter(FAILED),
    )


def _verdict(failed: int, ran: int, best_status: str | None, statuses: list[str] | None) -> str:
    if failed:
        return f"{', '.join(statuses or []).upper()}: {failed} of {ran}"
    if not ran:
        return "not run"
    return answer_of(best_status).replace("_", " ") if best_status else "not admitted"


def _ratio(time_us: float | None, other_us: float | None, whose: str = "") -> str:
    return f"{time_us / other_us:.2f} {whose}".strip() if time_us and other_us else "-"
