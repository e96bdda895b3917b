"""A comparison for the terminal, and as Markdown for a pull request.

`table` is always the comparison's rows, `by_urgency`.
"""

import re
from collections.abc import Sequence

import polars as pl

from kernelsweep.analysis.regression.cells import Finding
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.base.terminal import GREEN, RED
from kernelsweep.base.text import and_more, counted, duration, printable, shortened
from kernelsweep.report.regression_rows import (
    IS_SAME,
    RegressionRow,
    advice,
    by_urgency,
    cautions,
    headline,
    merged,
    tally,
)
from kernelsweep.store.gate_ending import GateEnding
from kernelsweep.store.run import Run

_MOST_IN_SUMMARY, _MOST_IN_TERMINAL, _MOST_IN_MARKDOWN = 3, 12, 25
# GitHub refuses a comment of over 65,536 characters.
_LONGEST_TEXT = 500


def verdict_lines(comparison: Comparison) -> list[str]:
    title = f"{comparison.run} against {comparison.baseline}: {headline(comparison)}"
    return list(map(printable, [title, tally(comparison), *cautions(comparison)]))


def comparison_lines(comparison: Comparison, table: pl.DataFrame, *, whole: bool) -> list[str]:
    """`whole` is for a gate. Any other run only informs, and has room for the red rows alone."""
    if whole:
        differences = comparison.differences or ["The environments are the same."]
        rows = _row_lines(table.filter(~IS_SAME), _MOST_IN_TERMINAL)
        return [
            *verdict_lines(comparison),
            "",
            *map(printable, differences),
            *[""] * bool(rows),
            *rows,
        ]
    found = "no regression" if comparison.status == GREEN else "it is not known whether it is worse"
    if comparison.status == RED:
        found = counted(len(comparison.red), "red row")
    if not comparison.is_gate:
        found = "their devices differ"
    title = printable(f"Compared with run {comparison.baseline}, not as a gate: {found}.")
    return [
        title,
        *verdict_lines(comparison)[1:],
        *_row_lines(table.filter("red"), _MOST_IN_SUMMARY),
    ]


def gate_ending(run: Run, comparison: Comparison, table: pl.DataFrame) -> GateEnding:
    report = (
        f"Report: {run.report / 'index.html'} (with regressions.csv, regressions.md, junit.xml)"
    )
    lines = [*comparison_lines(comparison, table, whole=True), "", report]
    return GateEnding("\n".join(lines), comparison.status, comparison.is_gate)


def findings_lines(findings: Sequence[Finding]) -> list[str]:
    return _row_lines(by_urgency(dict(enumerate(findings)), pl.DataFrame()), _MOST_IN_TERMINAL)


def _row_lines(table: pl.DataFrame, most: int) -> list[str]:
    rows, rest = merged(table, most)
    lines = []
    for row in rows:
        times = f": {duration(row.baseline_us)} to {duration(row.run_us)}, {row.ratio_text}"
        where = f"{row.problem}, {row.init}, {row.library} {row.subject}"
        lines += [
            f"{row.verdict_text:10} {where}{times * bool(row.ratio)}",
            f"{'':10} {row.reason_text}",
        ]
    return [*map(printable, lines), *and_more(rest, "row")]


def markdown(comparison: Comparison | None, table: pl.DataFrame) -> str:
    if comparison is None:
        return "### kernelsweep: no baseline\n\nThis run was compared with no other.\n"
    lines = [f"### kernelsweep: {headline(comparison)}", ""]
    lines += [
        f"{_code(comparison.run)} against {_code(comparison.baseline)}. {tally(comparison)}",
        "",
    ]
    warnings = [*map(_code, comparison.obstacles), *advice(comparison)]
    lines += [line for text in warnings for line in (f"> {text}", "")]
    rows, rest = merged(table.filter(~IS_SAME), _MOST_IN_MARKDOWN)
    if rows:
        lines += [
            "| Verdict | Problem | Data | Library | Subject | Baseline | Run | Ratio | Reason |"
        ]
        lines += ["|---|---|---|---|---|--:|--:|--:|---|"]
        lines += [*map(_table_row, rows), ""]
    if rest:
        lines += [f"regressions.csv has {counted(rest, 'more row')} that are not `same`.", ""]
    changes = [f"- {_code(text)}" for text in comparison.differences[:_MOST_IN_MARKDOWN]]
    lines += ["What differs:", "", *changes] if changes else ["The environments are the same."]
    return "\n".join(lines) + "\n"


def _table_row(row: RegressionRow) -> str:
    cells = [f"**{row.verdict_text}**" if row.red else row.verdict_text]
    cells += [*map(_code, row[:3]), row.subject, duration(row.baseline_us), duration(row.run_us)]
    cells += [row.ratio_text, _code(row.reason_text)]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _code(text: str) -> str:
    """Only a code span keeps @names and #numbers from becoming links."""
    text = printable(shortened(text, _LONGEST_TEXT))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
