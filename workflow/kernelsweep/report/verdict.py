"""The verdict on a run that is no gate. The summary ends with it, and `kernelsweep runs` lists it.

Such a run exits with 0 whatever it finds, so what is wrong is a finding and never a failed run.
"""

from typing import NamedTuple

import polars as pl

from kernelsweep.analysis.results import Results
from kernelsweep.base.status import Status
from kernelsweep.base.text import counted

IS_UNSUPPORTED = pl.col("note").str.starts_with(f"{Status.UNSUPPORTED}: ").fill_null(False)
"""Of a row of `best`."""


class RunVerdict(NamedTuple):
    word: str
    text: str
    """It follows "Run NAME is"."""


def verdict_of(tables: Results, *, complete: bool, worse_than: str | None) -> RunVerdict:
    """`worse_than` is the baseline, if a row is red against it."""
    if tables.reported.height:
        return RunVerdict("unverified", "unverified: no answer was checked.")
    failures = tables.failures.filter(pl.col("status") != Status.LESS_PRECISE.value)
    failed = failures.select("problem", "library", "solution").n_unique()
    problems = tables.best["problem"].n_unique()
    timed = tables.best.filter(pl.col("best_us").is_not_null() | pl.col("default_us").is_not_null())
    count = pl.concat([timed["problem"], failures["problem"]]).n_unique()
    measured = counted(problems, "problem") + (" was" if problems == 1 else " were") + " measured."
    measured = measured if count == problems else f"{count:,} of {measured}"
    if not complete:
        return RunVerdict("unfinished", f"not finished. {measured}")
    found = [f"{counted(failed, 'solution')} failed"] * bool(failed)
    found += [f"it looks worse than run {worse_than}"] * bool(worse_than)
    if not count:
        declined = tables.best.select(IS_UNSUPPORTED.all()).item()
        why = "Every problem is unsupported" if declined else "No solution was timed"
        return RunVerdict("nothing measured", f"done, but nothing was measured. {why}.")
    if found:
        return RunVerdict("findings", f"done, with findings: {', and '.join(found)}. {measured}")
    return RunVerdict("ok", f"done. {measured} No solution failed.")
