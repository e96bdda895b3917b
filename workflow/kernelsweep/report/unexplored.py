"""What a budget left undone, in words."""

import polars as pl

from kernelsweep.base.text import counted


def budget_cautions(best: pl.DataFrame) -> list[str]:
    cut, cautions = best.filter("cut_short"), []
    if overrun_s := best.select(pl.col("overrun_s").max()).item():
        cautions.append(f"The defaults alone took {overrun_s:,.1f} s longer than the budget.")
    if cut.height:
        weight = (pl.col("default_us") * pl.col("calls")).sum()
        whole = best.select(weight).item()
        share = f", with {cut.select(weight).item() / whole:.0%} of calls x time" if whole else ""
        problems = counted(best["problem"].n_unique(), "problem")
        cautions.append(
            f"The budget cut short the search of {cut['problem'].n_unique():,} of {problems}"
            f"{share}; best.csv says how far each got, and a larger budget goes on from there."
        )
    return cautions
