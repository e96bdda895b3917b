"""Charts with a point per row: default against best, the roofline, and init modes."""

import numpy as np
import polars as pl

from kernelsweep.analysis.ranking import DEFAULT_IS_SOUND
from kernelsweep.base.text import duration
from kernelsweep.report.charts.figure import (
    GREY,
    MOST_POINTS,
    RED,
    Chart,
    Data,
    axis,
    capped,
    colour,
    figure,
    hover,
    label,
    level,
    log_axis,
    scatter,
)


def _thinned(rows: pl.DataFrame, by: str | pl.Expr) -> pl.DataFrame:
    """Evenly through the order of `by`, both ends included, so that the spread keeps its shape."""
    rows = rows.sort(by, descending=True, maintain_order=True)
    return rows[np.linspace(0, rows.height - 1, min(rows.height, MOST_POINTS)).round().astype(int)]


def default_against_best(best: pl.DataFrame) -> Chart | None:
    timed = best.filter(pl.col("default_us") > 0, pl.col("best_us") > 0)
    if timed.height < 2 or (timed["speedup"] == 1).all():
        return None
    rows = _thinned(timed, "speedup")

    def trace(name: str, part: pl.DataFrame, marker: Data) -> Data:
        texts = [
            hover(
                f"{row['problem']}, {row['init']}, {row['library']}",
                f"default {duration(row['default_us'])}: {row['default_solution']}",
                f"best {duration(row['best_us'])}: {row['best_solution']}",
                row["note"],
            )
            for row in part.iter_rows(named=True)
        ]
        x, y = part["default_us"].to_list(), part["speedup"].to_list()
        return scatter(name, x, y, texts, marker={"size": 9, "opacity": 0.8, **marker})

    sound = rows.filter(DEFAULT_IS_SOUND)
    traces = [
        trace(library, sound.filter(library=library), {"color": colour(index)})
        for index, library in enumerate(best["library"].unique(maintain_order=True))
    ]
    failed = rows.filter(~DEFAULT_IS_SOUND)
    traces.append(trace("the default failed", failed, {"color": RED, "symbol": "x"}))
    x = log_axis("The default's time, us", rows["default_us"].to_list())
    y = log_axis("Speedup of the best", [1, *rows["speedup"]]) | {"ticksuffix": "x"}
    caption = "A point per row. On the dotted line, the default is the best."
    caption += capped(rows.height, timed.height, "rows, spread evenly,")
    drawn = figure(traces, x, y, shapes=[level(1)])
    return Chart("gains", "Default against best", caption, [("", drawn)])


def roofline(best: pl.DataFrame, described: pl.DataFrame) -> Chart | None:
    winners = (
        best.filter(pl.col("best_us") > 0, pl.col("tflops") > 0, pl.col("gb_per_s") > 0)
        .join(
            described.select("problem", "dtype").drop_nulls(), on="problem", maintain_order="left"
        )
        .with_columns(intensity=1e3 * pl.col("tflops") / pl.col("gb_per_s"))
    )
    if winners["problem"].n_unique() < 3:
        return None
    rows = _thinned(winners, "tflops")
    bandwidth = max(winners["gb_per_s"]) / 1e3
    left, right = min(winners["intensity"]) / 1.5, max(winners["intensity"]) * 1.5
    roofs = winners.group_by("dtype", maintain_order=True).agg(pl.col("tflops").max()).rows()
    top = max(rate for _, rate in roofs)
    slope = {"mode": "lines", "line": {"color": GREY, "width": 1, "dash": "dash"}}
    name = f"most seen: {bandwidth * 1e3:,.4g} GB/s"
    traces = [scatter(name, [left, top / bandwidth], [left * bandwidth, top], None, **slope)]
    for index, (dtype, rate) in enumerate(roofs):
        part = rows.filter(dtype=dtype)
        texts = [
            hover(
                f"{row['problem']}, {row['init']}, {row['library']}",
                f"{row['tflops']:.4g} TFLOP/s, {row['gb_per_s']:,.4g} GB/s",
                row["best_solution"],
            )
            for row in part.iter_rows(named=True)
        ]
        marker = {"color": colour(index), "size": 8, "opacity": 0.8}
        flat = slope | {"line": {"color": colour(index), "width": 1, "dash": "dash"}}
        name, group = f"{dtype}, most seen: {rate:.3g}", {"legendgroup": str(index)}
        x, y = part["intensity"].to_list(), part["tflops"].to_list()
        ends = [max(left, rate / bandwidth), right]
        traces.append(scatter(name, x, y, texts, marker=marker, **group))
        traces.append(scatter("", ends, [rate, rate], None, showlegend=False, **flat, **group))
    drawn = figure(
        traces,
        log_axis("FLOP per byte", [left, right]),
        log_axis("TFLOP/s", winners["tflops"].to_list()),
    )
    caption = (
        "The winners. The roofs are the highest rates seen in this run, not the device's peaks."
    )
    caption += capped(rows.height, winners.height, "rows, spread evenly,")
    return Chart("roofline", "Roofline", caption, [("", drawn)])


def init_modes(best: pl.DataFrame) -> Chart | None:
    timed, pair = best.filter(pl.col("default_us") > 0), ["problem", "library"]
    if timed.is_empty():
        return None
    first = timed["init"][0]
    ratios = (
        timed.filter(pl.col("init") != first)
        .join(timed.filter(init=first).select(*pair, first_us="default_us"), on=pair)
        .with_columns(change=pl.col("default_us") / pl.col("first_us") - 1)
        .sort(*pair, "init")
    )
    if ratios.is_empty():
        return None
    rows = _thinned(ratios, "change")
    inits = [init for init in timed["init"].unique(maintain_order=True) if init != first]
    places = {init: index for index, init in enumerate(inits)}
    traces = []
    for index, library in enumerate(best["library"].unique(maintain_order=True)):
        part = rows.filter(library=library)
        texts = [
            hover(
                f"{row['problem']}, {library}",
                f"{row['init']}: {duration(row['default_us'])}",
                f"{first}: {duration(row['first_us'])}",
            )
            for row in part.iter_rows(named=True)
        ]
        trace = scatter(library, part["change"].to_list(), [places[x] for x in part["init"]], texts)
        del trace["mode"]
        box = {"type": "box", "orientation": "h", "boxpoints": "all", "pointpos": 0, "jitter": 0.6}
        look = {"marker": {"color": colour(index), "size": 7}, "line": {"width": 1}}
        traces.append(trace | box | look | {"hoveron": "points"})
    names = {"tickvals": list(places.values()), "ticktext": list(map(label, inits))}
    # Or a tenth of a percent of noise would fill the chart, and look like an effect.
    span = {"include": [-0.05, 0.05]}
    same = level(0) | {"xref": "x", "x1": 0, "yref": "paper", "y1": 1}
    drawn = figure(
        traces,
        axis(f"Time against {first}", tickformat="+.1~%", autorangeoptions=span),
        axis("", autorange="reversed", showgrid=False, **names),
        boxmode="group",
        shapes=[same],
        height=min(900, 170 + 24 * len(inits) * (1 + len(traces))),
    )
    caption = (
        "The same default solution on other data, a point per problem. To the right is slower."
    )
    caption += capped(rows.height, ratios.height, "rows, spread evenly,")
    return Chart("inits", "The effect of init modes", caption, [("", drawn)])
