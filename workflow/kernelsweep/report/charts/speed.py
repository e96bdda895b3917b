"""Charts with a point per row: default against best, the roofline, and init modes."""

import numpy as np
import polars as pl

from kernelsweep.analysis.limits import Limits, with_shares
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
    dots,
    figure,
    hover,
    label,
    level,
    log_axis,
    scatter,
)
from kernelsweep.report.wording import rate_words, solution_words


def _thinned(rows: pl.DataFrame, by: str | pl.Expr) -> pl.DataFrame:
    """Evenly through the order of `by`, both ends included, so that the spread keeps its shape."""
    places = np.linspace(0, rows.height - 1, min(rows.height, MOST_POINTS)).round().astype(int)
    order = pl.arg_sort_by(by, descending=True, maintain_order=True)
    return rows[rows.select(order).to_series()[places]]


def _of_winner(row: Data, *figures: str | None) -> str:
    winner = solution_words(row["best_solution"], row["best_solution_label"])
    return hover(f"{row['problem']}, {row['init']}, {row['library']}", *figures, winner)


def _times(row: Data) -> str:
    default, best = duration(row["default_us"]), duration(row["best_us"])
    return _of_winner(row, f"default: {default}", f"winner: {best}")


def _rates(row: Data) -> str:
    share = row["share"] and f"{row['share']:.0%} of its limit"
    return _of_winner(row, f"{row['tflops']:.4g} TFLOP/s, {row['gb_per_s']:,.4g} GB/s", share)


def default_against_best(best: pl.DataFrame) -> Chart | None:
    timed = best.filter(pl.col("default_us") > 0, pl.col("best_us") > 0)
    if timed.height < 2 or (timed["speedup"] == 1).all():
        return None
    rows = _thinned(timed, "speedup")

    def trace(name: str, part: pl.DataFrame, marker: Data) -> Data:
        look = {"size": 9, "opacity": 0.8, **marker}
        return dots(name, part, "default_us", "speedup", _times, marker=look)

    sound = rows.filter(DEFAULT_IS_SOUND)
    traces = [
        trace(library, sound.filter(library=library), {"color": colour(index)})
        for index, library in enumerate(best["library"].unique(maintain_order=True))
    ]
    failed = rows.filter(~DEFAULT_IS_SOUND)
    traces.append(trace("the default failed", failed, {"color": RED, "symbol": "x"}))
    x = log_axis("The default's time, us", rows["default_us"].to_list())
    y = log_axis("Speedup of the winner", [1, *rows["speedup"]]) | {"ticksuffix": "x"}
    caption = (
        "A point for each problem, library and init mode. On the dotted line, the default wins."
    )
    caption += capped(rows.height, timed.height, "points, spread evenly,")
    drawn = figure(traces, x, y, shapes=[level(1)])
    return Chart("gains", "Winners against defaults", caption, [("", drawn)])


def roofline(best: pl.DataFrame, described: pl.DataFrame, limits: Limits | None) -> Chart | None:
    winners = best.filter(pl.col("best_us") > 0, pl.col("tflops") > 0, pl.col("gb_per_s") > 0)
    if winners.head(MOST_POINTS)["problem"].n_unique() < 3:
        return None
    rows = _thinned(winners, "tflops")
    types = described.select("problem", "dtype").filter(
        pl.col("problem").is_in(rows["problem"].implode())
    )
    rows = with_shares(rows.join(types, on="problem", how="left", maintain_order="left"), limits)
    rows = rows.with_columns(
        pl.col("rate").fill_null("other"), intensity=1e3 * pl.col("tflops") / pl.col("gb_per_s")
    )
    rates = rows["rate"].unique().sort().to_list()
    roofs = {x: limits.tflops[x] for x in rates if limits and x in limits.tflops}
    slope = limits.gb_per_s / 1e3 if limits and limits.gb_per_s else None
    corners = [rate / slope for rate in roofs.values() if slope]
    left, right = min([*rows["intensity"], *corners]) / 1.5, max([*rows["intensity"], *corners]) * 2
    traces, dashed = [], {"color": GREY, "width": 1.5, "dash": "dash"}
    if slope:
        x = [left, max(corners, default=right)]
        name = f"memory: {rate_words(slope * 1e3)} GB/s"
        traces.append(
            scatter(name, x, [slope * each for each in x], None, mode="lines", line=dashed)
        )
    for index, rate in enumerate(rates):
        part = rows.filter(rate=rate)
        marker = {"color": colour(index), "size": 8, "opacity": 0.8}
        name = f"{rate}: {rate_words(roofs[rate])} TFLOP/s" if rate in roofs else rate
        traces += [dots(name, part, "intensity", "tflops", _rates, marker=marker, legendgroup=rate)]
        if roof := roofs.get(rate):
            flat = {"mode": "lines", "line": dashed | {"color": colour(index)}, "legendgroup": rate}
            ends = [roof / slope if slope else left, right]
            traces.append(scatter("", ends, [roof, roof], None, showlegend=False, **flat))
    heights = [*rows["tflops"], *roofs.values()]
    drawn = figure(traces, log_axis("FLOP per byte", [left, right]), log_axis("TFLOP/s", heights))
    source = "in its data sheet" if limits and limits.data_sheet else "as measured"
    roofs_are = f"The dashed lines are the device's limits, {source}."
    caption = f"The winners. {roofs_are if limits else 'The limits of this device are not known.'}"
    caption += capped(rows.height, winners.height, "points, spread evenly,")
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
    rows = rows.with_columns(place=pl.Series([places[x] for x in rows["init"]]))

    def text(row: Data) -> str:
        return hover(
            f"{row['problem']}, {row['library']}",
            f"{row['init']}: {duration(row['default_us'])}",
            f"{first}: {duration(row['first_us'])}",
        )

    traces = []
    for index, library in enumerate(best["library"].unique(maintain_order=True)):
        trace = dots(library, rows.filter(library=library), "change", "place", text)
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
    caption += capped(rows.height, ratios.height, "points, spread evenly,")
    return Chart("inits", "The effect of init modes", caption, [("", drawn)])
