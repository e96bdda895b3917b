"""What tuning saves of an application's whole device time.

A problem's captured time is scaled by its best time over its default's. The measured times
themselves would not do: the application has other clocks, caches and data than a run has.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from kernelsweep.base.margins import LEAST_GAIN
from kernelsweep.base.status import FAILURES
from kernelsweep.libraries import kind_of
from kernelsweep.store.plan import DeviceTime

LEAVES_OUT_REORDERS = pl.col("best_solution").str.contains("@any(_weights)?$").fill_null(False)
"""oneDNN's names for a convolution on layouts of its own choice."""

_USUAL = {"gemm": ("cublaslt", "hipblaslt", "rocblas"), "conv": ("miopen",)}
_FRONTS = (None, "pytorch", "cublas")
"""To know that the application called these is not to know which library ran its kernel."""
_THROTTLED = 0.9
"""Of a run's highest clock. At its power limit, an H100 or H200 keeps 0.76 to 0.87 of it."""

Delivers = Callable[[str, str], bool]
"""Whether an unedited application can get the winner of this problem and this library's label."""


class _Times(NamedTuple):
    """Of one problem on one library, as means over the init modes."""

    label: str
    default_us: float | None
    best_us: float | None
    default_fails: bool
    leaves_out_reorders: bool


class Share(NamedTuple):
    """One captured problem. Its times are for all of its calls."""

    problem: str
    device_us: float
    library: str | None = None
    """The label of the application's library. None if the problem has no time on that one."""
    default_us: float | None = None
    """As it was measured."""
    saved_us: float = 0
    """Below 0 where a wrong default gives way to a slower solution."""
    replaces_wrong: bool = False
    further_us: float = 0
    """What a change to the application would save besides."""
    is_throttled: bool = False

    @property
    def op(self) -> str:
        return self.problem.partition(" ")[0]


@dataclass(frozen=True)
class Forecast:
    shares: list[Share]
    left_out_us: float
    other_kernels: Mapping[str, float]

    @property
    def whole_us(self) -> float:
        own = sum(each.device_us for each in self.shares)
        return own + self.left_out_us + sum(self.other_kernels.values())


def forecast(
    times: DeviceTime,
    best: pl.DataFrame,
    ranking: pl.DataFrame,
    names: Mapping[str, str],
    delivers: Delivers,
) -> Forecast:
    """`names` has the name of each label's library."""
    throttled = _throttled(ranking)
    rows = (
        best.filter(pl.col("problem").is_in(list(times.by_problem)))
        .group_by("problem", "library", maintain_order=True)
        .agg(
            pl.col("default_us", "best_us").mean(),
            pl.col("default_status").is_in(list(map(str, FAILURES))).any(),
            LEAVES_OUT_REORDERS.any(),
            pl.col("calls").first(),
        )
        .rows_by_key("problem")
    )
    shares = []
    for problem, device_us in times.by_problem.items():
        share, found = Share(problem, device_us), rows.get(problem, [])
        timed = [x for row in found if (x := _Times(*row[:-1])).default_us or x.best_us]
        if own := _of_application(timed, names, share.op, times.ran_on.get(problem)):
            calls = max(1, found[0][-1])
            # Where the file does not tell which of two ran, the captured time does.
            home = min(own, key=lambda x: abs((x.default_us or 0) * calls - device_us))
            share = share._replace(is_throttled=(problem, home.label) in throttled)
            # Each library's rounds find a clock of their own, which can outweigh their kernels.
            share = _tuned(share, calls, home, [home] if share.is_throttled else timed, delivers)
        shares.append(share)
    return Forecast(shares, times.left_out_us, times.other_kernels)


def _throttled(ranking: pl.DataFrame) -> set[tuple[str, str]]:
    """The problems and labels that were timed at a much lower clock than others were."""
    rows = ranking.filter(pl.col("core_mhz") < _THROTTLED * pl.col("core_mhz").max())
    return set(rows.select("problem", "library").iter_rows())


def _of_application(
    timed: Sequence[_Times], names: Mapping[str, str], op: str, ran_on: str | None
) -> list[_Times]:
    vendors = [x for x in names.values() if not (kind_of(x).is_own or kind_of(x).wraps)]
    tiers = [_USUAL.get(op, ()), ["pytorch"], vendors] if ran_on in _FRONTS else [[str(ran_on)]]
    found = ([x for x in timed if names.get(x.label) in tier] for tier in tiers)
    return next(filter(None, found), [])


def _tuned(
    share: Share, calls: int, home: _Times, timed: Sequence[_Times], delivers: Delivers
) -> Share:
    # A default that fails may have no time, and then the captured one must stand in.
    before_us = after_us = home.default_us or share.device_us / calls
    is_delivered = home.best_us is not None and delivers(share.problem, home.label)
    if home.best_us and is_delivered:
        after_us = home.best_us
    fastest_us = min(
        (x.best_us for x in timed if x.best_us and not x.leaves_out_reorders), default=after_us
    )
    further_us = after_us - fastest_us if fastest_us * (1 + LEAST_GAIN) < after_us else 0
    return share._replace(
        library=home.label,
        default_us=home.default_us and home.default_us * calls,
        saved_us=share.device_us * (1 - after_us / before_us),
        replaces_wrong=home.default_fails and is_delivered,
        further_us=share.device_us * further_us / before_us,
    )
