"""Speed along each swept axis, with cliffs and changes of kernel marked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from kernelsweep.analysis.ranking import FAILED
from kernelsweep.base.text import counted, duration
from kernelsweep.report.charts.figure import (
    MOST_CHOICES,
    MOST_POINTS,
    RED,
    Chart,
    Data,
    axis,
    capped,
    colour,
    figure,
    hover,
    scatter,
)

_CURVES = ["line", "init", "library"]
_MOST_POINTS_IN_ALL = 4 * MOST_POINTS
_MOST_TICKS = 14


class Shortlist(NamedTuple):
    points: pl.DataFrame
    """Of the curves that the chart may show."""
    curves: int
    """How many there were to choose from."""


def shortlist(points: pl.DataFrame) -> Shortlist:
    """Of one part from `analysis.axes.along`."""
    every = _worst_first(points)
    kept = points.join(every.head(MOST_CHOICES), on=_CURVES, how="semi", maintain_order="left")
    return Shortlist(kept, every.height)


def _worst_first(points: pl.DataFrame) -> pl.DataFrame:
    gap = (pl.col("time_us") / pl.col("time_us").min()).over(*_CURVES, "size")
    return (
        points.with_columns(gap=gap)
        .group_by(_CURVES, maintain_order=True)
        .agg(pl.col("cliff", "gap").max(), points=pl.len().clip(upper_bound=MOST_POINTS))
        .sort("cliff", "gap", descending=True, nulls_last=True, maintain_order=True)
    )


def speed_along_axes(shortlists: Sequence[Shortlist]) -> Chart | None:
    points = pl.concat(each.points for each in shortlists)
    if points.is_empty():
        return None
    fits = pl.col("points").cum_sum() <= _MOST_POINTS_IN_ALL
    chosen = _worst_first(points).head(MOST_CHOICES).filter(fits)
    shown = chosen.select(_CURVES).join(points, on=_CURVES, maintain_order="left_right")
    figures = [_line(part) for part in shown.partition_by(_CURVES)]
    caption = (
        "Problems that differ in one size, the worst cliff first. A diamond is another solution "
        "than at the size before."
    )
    caption += capped(len(figures), sum(each.curves for each in shortlists), "lines")
    return Chart("axes", "Speed along an axis", caption, figures, wide=True)


def _line(points: pl.DataFrame) -> tuple[str, Data]:
    first, sizes = points.row(0, named=True), points["size"].unique().sort()
    name = f"{first['axis']} from {first['problem']}, {first['init']}, {first['library']}"
    if count := points.drop_nulls("cliff")["size"].n_unique():
        name += f": {counted(count, 'cliff')}"
    if len(sizes) > (most := MOST_POINTS // 2):
        worst = points.sort("cliff", descending=True, nulls_last=True)["size"][0]
        start = min(max(0, (sizes.index_of(worst) or 0) - most // 2), len(sizes) - most)
        name += f" (only {most} of {len(sizes):,} sizes)"
        sizes = sizes.slice(start, most)
        points = points.filter(pl.col("size").is_between(sizes[0], sizes[-1]))

    def trace(title: str, part: pl.DataFrame, **more: Any) -> Data:
        texts = [_text(row) for row in part.iter_rows(named=True)]
        return scatter(title, part["size"].to_list(), part["tflops"].to_list(), texts, **more)

    traces = []
    # The default is drawn last and smaller, so that both show where they are the same.
    for subject, index, size in (("best", 1, 10), ("default", 0, 6)):
        part = points.filter(subject=subject)
        marker = {
            "symbol": ["diamond" if switched else "circle" for switched in part["switched"]],
            "size": [size + 3 * switched for switched in part["switched"]],
            "line": {"width": 0},
            "opacity": 1,
        }
        line = {"color": colour(index), "width": size / 4}
        traces.append(trace(subject, part, mode="lines+markers", marker=marker, line=line))
    ring = {"color": RED, "symbol": "circle-open", "size": 22, "line": {"width": 2}}
    traces.append(trace("cliff", points.drop_nulls("cliff"), marker=ring))
    cross = {"color": RED, "symbol": "x", "size": 12}
    traces.append(trace("the default failed", points.filter(FAILED), marker=cross))
    gaps = sizes.diff().drop_nulls()
    grows = sizes[0] > 0 and sizes[-1] >= 8 * sizes[0] and gaps[-1] >= 4 * gaps[0]
    ticks = {"tickvals": sizes.to_list()} if len(sizes) <= _MOST_TICKS else {}
    x = axis(first["axis"], type="log" if grows else "linear", tickformat="d", **ticks)
    return name, figure(traces, x, axis("TFLOP/s", rangemode="tozero"))


def _text(row: dict[str, Any]) -> str:
    return hover(
        row["problem"],
        f"{row['subject']}: {row['tflops']:.4g} TFLOP/s, {duration(row['time_us'])}",
        f"{row['solution']}: {row['status']}",
        row["cliff"] and f"cliff: {row['cliff']:.2f}x slower than at {row['neighbour']}",
    )
