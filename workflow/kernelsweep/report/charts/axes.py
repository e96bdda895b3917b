"""Speed along each swept axis, with cliffs and changes of kernel marked."""

import math
from collections.abc import Iterator, Sequence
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
    dots,
    figure,
    hover,
)
from kernelsweep.report.wording import solution_words

_FIGURE = ["line", "init"]
_MOST_POINTS_IN_ALL = 4 * MOST_POINTS
_MOST_TICKS = 14
_WITH_OWN_CHART = ("gemm", "grouped_gemm", "attention", "conv")
"""As has each op of the user's."""


class Shortlist(NamedTuple):
    points: pl.DataFrame
    """Of the figures that a chart may show."""
    figures: pl.DataFrame
    """All that there were to choose from."""


def shortlist(points: pl.DataFrame) -> Shortlist:
    """Of one part from `analysis.axes.along`."""
    # A curve's points are together, so that their numbers are quick to group by.
    curves = (
        points.set_sorted("curve")
        .group_by("curve")
        .agg(pl.first("op", *_FIGURE), pl.max("cliff"), points=pl.len(), time_us=pl.mean("time_us"))
    )
    every = curves.group_by("op", *_FIGURE).agg(
        pl.max("cliff"),
        pl.min("curve"),
        pl.sum("points"),
        gap=pl.max("time_us") / pl.min("time_us"),
    )
    kept = _worst_first(every).group_by("op").head(MOST_CHOICES)
    return Shortlist(points.filter(pl.col("line").is_in(kept["line"].implode())), every)


def _worst_first(figures: pl.DataFrame) -> pl.DataFrame:
    order = -pl.col("cliff"), -pl.col("gap").round(2), "line", "curve"
    return figures.sort(*order, nulls_last=True)


def speed_along_axes(shortlists: Sequence[Shortlist]) -> Iterator[Chart]:
    points, every = (pl.concat(each) for each in zip(*shortlists, strict=True))
    op = pl.col("op").cast(pl.String)
    is_apart = op.is_in(_WITH_OWN_CHART) | op.str.to_lowercase().str.ends_with(".py")
    every = every.with_columns(chart=pl.when(is_apart).then(op).otherwise(pl.lit("other ops")))
    charts = every.sort("line").partition_by("chart")[:MOST_CHOICES]
    for number, own in enumerate(charts):
        size = pl.col("points").clip(upper_bound=MOST_POINTS)
        fits = (size.cum_sum() <= _MOST_POINTS_IN_ALL // len(charts)) | (pl.row_index() == 0)
        chosen = _worst_first(own).head(MOST_CHOICES).filter(fits)
        shown = chosen.select(_FIGURE).join(points, on=_FIGURE, maintain_order="left_right")
        shown = shown.with_columns(pl.col(pl.Categorical).cast(pl.String))
        figures = [_line(part) for part in shown.partition_by(_FIGURE)]
        caption = (
            "Problems that differ in one size, the worst cliff first. A diamond is another "
            "solution than at the size before."
        )
        caption += capped(len(figures), own.height, "lines")
        title = f"Speed of {own['chart'][0]} along an axis"
        yield Chart(f"axes-{number}", title, caption, figures)


def _line(points: pl.DataFrame) -> tuple[str, Data]:
    first, sizes = points.row(0, named=True), points["size"].unique().sort()
    name = f"{first['axis']} from {first['problem']}, {first['init']}"
    if count := points.drop_nulls("cliff")["size"].n_unique():
        name += f": {counted(count, 'cliff')}"
    if len(sizes) > (most := MOST_POINTS // points["curve"].n_unique()):
        worst = points.sort("cliff", descending=True, nulls_last=True)["size"][0]
        start = min(max(0, (sizes.index_of(worst) or 0) - most // 2), len(sizes) - most)
        name += f" (only {most} of {len(sizes):,} sizes)"
        sizes = sizes.slice(start, most)
        points = points.filter(pl.col("size").is_between(sizes[0], sizes[-1]))
    # What does no more than a FLOP per byte is judged by the memory that it moves.
    by_bytes = (points["flops"] <= points["bytes_moved"]).all()
    work, unit = (
        (pl.col("bytes_moved") / 1e3, "GB/s") if by_bytes else (pl.col("flops") / 1e6, "TFLOP/s")
    )
    points = points.with_columns(speed=work / pl.col("time_us"))

    def trace(title: str, part: pl.DataFrame, **more: Any) -> Data:
        return dots(title, part, "size", "speed", lambda row: _text(row, unit), **more)

    traces, libraries = [], points["library"].unique().sort()
    for index, library in enumerate(libraries):
        winner, default = (points.filter(library=library, subject=x) for x in ("best", "default"))
        marker = {
            "symbol": ["diamond" if switched else "circle" for switched in winner["switched"]],
            "size": [8 + 3 * switched for switched in winner["switched"]],
            "line": {"width": 0},
            "opacity": 1,
        }
        line = {"color": colour(index), "width": 2}
        traces.append(trace(library, winner, mode="lines+markers", marker=marker, line=line))
        if not default["solution"].equals(winner["solution"]):
            look = {"marker": {"symbol": "circle-open", "size": 6}, "line": line | {"dash": "dot"}}
            traces.append(trace(f"{library}, default", default, mode="lines+markers", **look))
    ring = {"color": RED, "symbol": "circle-open", "size": 22, "line": {"width": 2}}
    traces.append(trace("cliff", points.drop_nulls("cliff"), marker=ring))
    cross = {"color": RED, "symbol": "x", "size": 12}
    traces.append(trace("the default failed", points.filter(FAILED), marker=cross))
    gaps = sizes.diff().drop_nulls()
    grows = sizes[0] > 0 and sizes[-1] >= 4 * sizes[0] and gaps[-1] >= 2 * gaps[0]
    ticks = {"tickvals": _spaced(sizes.to_list(), log=grows)} if len(sizes) <= _MOST_TICKS else {}
    x = axis(first["axis"], type="log" if grows else "linear", tickformat="d", **ticks)
    return name, figure(traces, x, axis(unit, rangemode="tozero"))


def _spaced(sizes: list[float], *, log: bool) -> list[float]:
    """The labels of sizes such as 63, 64 and 65 would be drawn over each other."""
    places = [math.log(size) if log else size for size in sizes]
    least, kept = (places[-1] - places[0]) / (2 * _MOST_TICKS), [0]
    for index, place in enumerate(places):
        if index and place - places[kept[-1]] >= least:
            kept.append(index)
    return [sizes[index] for index in kept]


def _text(row: dict[str, Any], unit: str) -> str:
    whose = "winner" if row["subject"] == "best" else "default"
    return hover(
        row["problem"],
        f"{row['library']}, {whose}: {solution_words(row['solution'])}",
        f"{row['speed']:,.4g} {unit}, {duration(row['time_us'])}, {row['status']}",
        row["cliff"] and f"cliff: {row['cliff']:.2f}x slower than at {row['neighbour']}",
    )
