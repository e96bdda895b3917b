"""What all charts share: their form on the page, their colours, and text that stays text."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from kernelsweep.base.text import printable

Data = dict[str, Any]

MOST_POINTS = 1500
"""In one chart."""
MOST_CHOICES = 40
"""Of figures in one chart's menu."""

# Okabe and Ito's, less those that vanish on white or black or could be taken for a failure.
_COLOURS = ["#2f86c9", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8d6fd1", "#8a8f2a"]
RED, GREY = "#e5484d", "#8b949e"
_MARKUP = {ord(character): f"&#{ord(character)};" for character in "&<>%$"}
_LONGEST = 400
_HOVER_WIDTH = 42
"""In characters. A wider label would be cut on a phone."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figures: list[tuple[str, Data]]
    """Each with its name in the menu. The page draws one at a time."""
    wide: bool = False


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def label(text: str, longest: int = 40) -> str:
    """Plotly reads tags, links and %{templates} in any text, and entities as their characters."""
    text = text if len(text) <= longest else text[: longest - 3] + "..."
    return printable(text).translate(_MARKUP)


def hover(*lines: str | None) -> str:
    given = [line[:_LONGEST] for line in lines if line]
    short = _HOVER_WIDTH
    wrapped = (y for x in given for y in (textwrap.wrap(x, short) if len(x) > short else [x]))
    return "<br>".join(label(part, _LONGEST) for part in wrapped)


def scatter(name: str, x: list[Any], y: list[Any], texts: list[str] | None, **more: Any) -> Data:
    shown = {"hovertext": texts, "hoverinfo": "text"} if texts else {"hoverinfo": "skip"}
    # Digits that no screen can show would be most of the page's data.
    x, y = ([float(f"{v:.5g}") if isinstance(v, float) else v for v in each] for each in (x, y))
    return (
        {"type": "scatter", "mode": "markers", "name": label(name), "x": x, "y": y} | shown | more
    )


def dots(
    name: str, rows: pl.DataFrame, x: str, y: str, text: Callable[[Data], str], **more: Any
) -> Data:
    """One for each row, at its columns `x` and `y`. A click on it opens its problem."""
    texts = list(map(text, rows.iter_rows(named=True)))
    opened = rows["problem"].to_list()
    return scatter(name, rows[x].to_list(), rows[y].to_list(), texts, customdata=opened, **more)


def axis(title: str, **more: Any) -> Data:
    return {"title": {"text": label(title, 80)}, "automargin": True, "zeroline": False, **more}


def log_axis(title: str, values: list[float]) -> Data:
    """Plotly's own minor ticks read 2 and 5 in every decade."""
    decades = max(values) / min(values)
    ticks = {"dtick": 1} if decades > 300 else {"dtick": "D2"} if decades > 8 else {}
    return axis(title, type="log", minorloglabels="complete", **ticks)


def level(y: float) -> Data:
    line = {"color": GREY, "width": 1, "dash": "dot"}
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": line}


def figure(traces: list[Data], x: Data, y: Data, **layout: Any) -> Data:
    shown = [trace for trace in traces if len(trace["y"])]
    return {"data": shown, "layout": {"xaxis": x, "yaxis": y, "showlegend": True, **layout}}


def capped(shown: int, total: int, what: str) -> str:
    return f" Only {shown:,} of {total:,} {what} are shown." if shown < total else ""
