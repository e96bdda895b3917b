"""A comparison's own files, and the little of it that the rest of a report shows."""

from dataclasses import dataclass

from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.base.files import replacing, write_atomically
from kernelsweep.base.gc_pause import collector_paused
from kernelsweep.base.terminal import CANNOT_JUDGE, GREEN, RED
from kernelsweep.report.csv_text import write_parts
from kernelsweep.report.findings import MOST_GROUPS
from kernelsweep.report.junit import junit_lines
from kernelsweep.report.regression_rows import (
    RegressionRow,
    by_urgency,
    cautions,
    headline,
    merged,
    regression_tables,
    tally,
)
from kernelsweep.report.regression_text import comparison_lines, gate_ending, markdown
from kernelsweep.store.gate_ending import GateEnding
from kernelsweep.store.run import Run

_TONES = {GREEN: "good", RED: "bad", CANNOT_JUDGE: "unclear"}


@dataclass(frozen=True)
class Digest:
    """It must hold no finding: a single one keeps the tables of both runs in memory."""

    baseline: str
    run: str
    tone: str
    headline: str
    tally: str
    cautions: list[str]
    differences: list[str]
    rows: list[RegressionRow]
    """The most urgent of `row_count` merged rows."""
    row_count: int
    summary_lines: list[str]
    ending: GateEnding


@collector_paused()
def write_comparison(run: Run, comparison: Comparison | None) -> Digest | None:
    findings = by_urgency(comparison.findings if comparison else [])
    write_parts(run.report / "regressions.csv", regression_tables(findings))
    write_atomically(run.report / "regressions.md", markdown(comparison, findings))
    with replacing(run.report / "junit.xml") as scratch, scratch.open("wb") as file:
        file.writelines(map(str.encode, junit_lines(comparison, findings)))
    if comparison is None:
        return None
    rows, rest = merged(findings, MOST_GROUPS)
    return Digest(
        baseline=comparison.baseline,
        run=comparison.run,
        tone=_TONES[comparison.status] if comparison.is_gate else "",
        headline=headline(comparison),
        tally=tally(comparison),
        cautions=cautions(comparison),
        differences=comparison.differences,
        rows=rows,
        row_count=len(rows) + rest,
        summary_lines=comparison_lines(comparison, whole=False),
        ending=gate_ending(run, comparison),
    )
