"""Whether times have changed: moderated t-tests on the rounds' log times, over all rows at once.

A round is one process. Five rounds a side say little of a row's own variance, so a lone change
could not pass a correction for many rows. Each row's variance is therefore drawn towards that of
all the rows.
"""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.special import chdtri, stdtr, stdtrit

from kernelsweep.analysis.regression.sides import Entrant
from kernelsweep.analysis.steps import MAD_TO_DEVIATION

LEVEL = 0.025
"""In each direction: the false-discovery rate, and the tail that the interval leaves out."""
_POOL_WEIGHT = 12
"""In degrees of freedom. More would vouch for a row that is really noisier than the others."""
_PLACEMENT = 0.005
"""Where buffers happen to lie moves a time by about this much in every round alike."""
_LEAST_ROWS_FOR_DRIFT = 8


class Times(NamedTuple):
    """Two entrants' log times on one clock."""

    old: Sequence[float]
    new: Sequence[float]
    alternating: bool
    slowdown: float
    """How much slower the machine ran for `new`, by its calibration or its clocks."""
    calibrated: bool

    @classmethod
    def of(cls, old: Entrant, new: Entrant, *, same_run: bool, like_devices: bool) -> "Times":
        # A label that joined a run later, or a job that moved to another card, did not alternate.
        alternating = (
            same_run
            and max(old.first_at, new.first_at) < min(old.last_at, new.last_at)
            and old.device_id == new.device_id
        )
        if not like_devices:
            return cls(old.wall, new.wall, alternating, 1, calibrated=False)
        if old.cpu and new.cpu and old.calibration and new.calibration:
            speed = fmean([*old.calibration, *new.calibration])
            before, now = (
                [time - kernel + speed for time, kernel in zip(cpu, kernels, strict=True)]
                for cpu, kernels in ((old.cpu, old.calibration), (new.cpu, new.calibration))
            )
            slowdown = math.exp(fmean(new.calibration) - fmean(old.calibration))
            return cls(before, now, alternating, slowdown, calibrated=True)
        clocks = (old.core_mhz, new.core_mhz), (old.memory_mhz, new.memory_mhz)
        moves = [before / now for before, now in clocks if before and now]
        slowdown = max(moves, key=lambda move: abs(math.log(move)), default=1)
        return cls(old.wall, new.wall, alternating, slowdown, calibrated=False)


@dataclass(frozen=True, slots=True)
class Ratio:
    times: Times
    baseline_us: float
    run_us: float
    value: float
    low: float
    high: float
    significant: bool
    """After the correction for the number of rows."""


def ratios(times: Sequence[Times], pools: Sequence[Hashable], floor: float) -> list[Ratio]:
    """Rows of one pool were measured in the same processes."""
    if not times:
        return []
    numbers = {pool: number for number, pool in enumerate(dict.fromkeys(pools))}
    old, new = pl.col("old").list, pl.col("new").list
    freedom = old.len() + new.len() - 2
    table = pl.DataFrame(
        {
            "old": _lists([each.old for each in times]),
            "new": _lists([each.new for each in times]),
            "separate": [not each.alternating for each in times],
            "pool": [numbers[pool] for pool in pools],
        }
    ).with_columns(
        before=old.mean(),
        change=new.mean() - old.mean(),
        freedom=freedom,
        variance=(old.var() * (old.len() - 1) + new.var() * (new.len() - 1)) / freedom,
        share=1 / old.len() + 1 / new.len(),
    )
    table = _with_errors(table, floor)
    change, error, degrees = (table[x].to_numpy() for x in ("change", "error", "degrees"))
    margin = stdtrit(degrees, 1 - LEVEL) * error
    significant = _discoveries(stdtr(degrees, -change / error))
    significant |= _discoveries(stdtr(degrees, change / error))
    before = table["before"].to_numpy()
    columns = np.exp([before, before + change, change, change - margin, change + margin])
    rows = zip(times, *columns.tolist(), significant.tolist(), strict=True)
    return [Ratio(*row) for row in rows]


def _lists(rounds: Sequence[Sequence[float]]) -> pa.Array:
    # Polars would make a Series of each on the way.
    ends = np.cumsum([0, *map(len, rounds)])
    reals = np.fromiter(itertools.chain.from_iterable(rounds), float)
    return pa.LargeListArray.from_arrays(ends, reals)


def _with_errors(table: pl.DataFrame, floor: float) -> pl.DataFrame:
    """Add the standard `error` of each change, and its `degrees` of freedom."""
    freedom, variance, change = pl.col("freedom"), pl.col("variance"), pl.col("change")
    # A median, so that one wild row hides no other; scaled to estimate the true variance.
    counts = table["freedom"].to_numpy()
    weight = (freedom.sum() - freedom).over("pool").clip(upper_bound=_POOL_WEIGHT)
    table = table.with_columns(typical=variance * pl.Series(counts / chdtri(counts, 0.5)))
    pooled = pl.col("typical").median().over("pool")
    table = table.with_columns(
        degrees=freedom + weight,
        noise=pl.col("share") * (freedom * variance + weight * pooled) / (freedom + weight),
    )
    # Between separate runs rows move by more than their rounds tell. The scatter of all the
    # changes shows how much. Real changes scatter too, hence the limit.
    group = "pool", "separate"
    scatter = MAD_TO_DEVIATION * (change - change.median()).abs().median().over(group)
    drift = (scatter**2 - pl.col("noise").median().over(group)).clip(0, math.log1p(floor) ** 2)
    drifts = pl.col("separate") & (pl.len().over(group) >= _LEAST_ROWS_FOR_DRIFT)
    squared = pl.col("noise") + pl.when(drifts).then(drift).otherwise(0) + _PLACEMENT**2
    return table.with_columns(error=squared.sqrt())


def _discoveries(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's rule. scipy.stats has it, but adds 0.5 s to every report."""
    ordered = np.sort(p)
    passing = ordered[ordered <= LEVEL * np.arange(1, len(p) + 1) / len(p)]
    return np.asarray(p <= passing.max(initial=-1))
