"""A comparison as the rows and the sentences that all of its outputs share."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from kernelsweep.analysis.regression.cells import Cause, Finding
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.regression.sides import Row
from kernelsweep.base.status import Verdict
from kernelsweep.base.terminal import CANNOT_JUDGE, RED
from kernelsweep.base.text import counted
from kernelsweep.tuner.command import command, with_variables

_ROWS_AT_ONCE = 10_000
_URGENCY = {verdict: place for place, verdict in enumerate(Verdict)}
# A default that is the best has two rows, one after the other.
_command = functools.lru_cache(2)(command)


class RegressionRow(NamedTuple):
    """The columns of regressions.csv."""

    problem: str
    init: str
    library: str
    subject: str
    baseline_us: float | None
    run_us: float | None
    ratio: float | None
    verdict: str
    reason: str
    ratio_low: float | None
    ratio_high: float | None
    cause: str
    baseline_solution: str | None
    run_solution: str | None
    red: bool
    accepted: str | None
    command: str | None
    baseline_command: str | None

    @property
    def ratio_text(self) -> str:
        if self.ratio is None:
            return "-"
        if self.ratio_high is None:
            return f"{self.ratio:.2f}x"
        return f"{self.ratio:.2f}x ({self.ratio_low:.2f} to {self.ratio_high:.2f})"

    @property
    def reason_text(self) -> str:
        return self.reason + (f"; accepted: {self.accepted}" if self.accepted else "")

    @property
    def verdict_text(self) -> str:
        return f"{self.verdict}, accepted" if self.accepted else self.verdict


def by_urgency(findings: Iterable[Finding]) -> list[Finding]:
    """The red ones first, wrong answers before slowdowns, then by the size of the change."""

    def urgency(finding: Finding) -> tuple[bool, int, bool, float]:
        ratio = finding.ratio.value if finding.ratio and finding.verdict != Verdict.SAME else 1
        verdict = _URGENCY[finding.verdict]
        return not finding.is_red, verdict, finding.by_time, -max(ratio, 1 / ratio)

    return sorted(findings, key=urgency)


def row_of(finding: Finding) -> RegressionRow:
    cell, ratio = finding.cell, finding.ratio
    interval = ratio if ratio and math.isfinite(ratio.high) else None
    return RegressionRow(
        *cell.key,
        baseline_us=ratio.baseline_us if ratio else finding.time_us(cell.old),
        run_us=ratio.run_us if ratio else finding.time_us(cell.new),
        ratio=ratio.value if ratio else None,
        verdict=str(finding.verdict),
        reason=finding.reason,
        ratio_low=interval.low if interval else None,
        ratio_high=interval.high if interval else None,
        cause=str(finding.cause),
        baseline_solution=finding.solution(cell.old),
        run_solution=finding.solution(cell.new),
        red=finding.is_red,
        accepted=finding.accepted,
        command=_repeat(finding, cell.new, cell.old, finding.command),
        baseline_command=_repeat(finding, cell.old, cell.new),
    )


def _repeat(
    finding: Finding, row: Row | None, other: Row | None, given: str | None = None
) -> str | None:
    """The command for one side, which gives that side's result in the other's shell too."""
    if row is None:
        return given
    options, solution = row.side.request.commands[row.label], finding.solution(row)
    text = given or _command(row.problem, options, solution=solution, init=row.init)
    return with_variables(text, row.identity, other.identity if other else ())


def regression_tables(findings: Sequence[Finding]) -> Iterator[pl.DataFrame]:
    """regressions.csv in parts, of which there is at least one."""
    for start in range(0, len(findings) or 1, _ROWS_AT_ONCE):
        rows = [row_of(each) for each in findings[start : start + _ROWS_AT_ONCE]]
        yield pl.DataFrame(rows, RegressionRow.__annotations__, orient="row")


def merged(findings: Iterable[Finding], most: int) -> tuple[list[RegressionRow], int]:
    """For a reader: one row where the default is the best, and both say the same.

    Only the first `most` rows are made. The number of the others comes with them.
    """
    shown: dict[tuple[object, ...], RegressionRow] = {}
    others = set()
    for finding in findings:
        if first := shown.get(said := _statement(finding)):
            shown[said] = first._replace(subject=f"{first.subject}, {finding.cell.key.subject}")
        elif len(shown) < most:
            shown[said] = row_of(finding)
        else:
            others.add(said)
    return list(shown.values()), len(others)


def _statement(finding: Finding) -> tuple[object, ...]:
    cell = finding.cell
    judged = *cell.key[:3], finding.verdict, finding.accepted
    if finding.cause == Cause.WRONG:
        return *judged, finding.reason
    ratio = finding.ratio.value if finding.ratio else None
    return *judged, ratio, finding.solution(cell.old), finding.solution(cell.new)


def headline(comparison: Comparison) -> str:
    if not comparison.is_gate:
        return "A comparison of unlike devices, not a gate"
    if comparison.status == RED:
        return f"FAILED: {counted(len(comparison.red), 'red row')}"
    return "CANNOT JUDGE" if comparison.status == CANNOT_JUDGE else "PASSED: no regression"


def tally(comparison: Comparison) -> str:
    counts = [f"{count:,} {verdict}" for verdict, count in comparison.counts.items()]
    if accepted := sum(bool(each.accepted) for each in comparison.findings):
        counts.append(f"{accepted:,} of them accepted")
    return f"Rows: {', '.join(counts) or 'none'}. The floor is {100 * comparison.floor:g}%."


def cautions(comparison: Comparison) -> list[str]:
    found = [f"{text[0].upper()}{text[1:]}." for text in comparison.obstacles]
    return found + advice(comparison)


def advice(comparison: Comparison) -> list[str]:
    if not comparison.suspects or comparison.is_confirmed_red:
        return comparison.notes
    return [
        *comparison.notes,
        f"Not measured again: {counted(len(comparison.suspects), 'row')} that looked slower or "
        "unclear. `kernelsweep compare` does that where the run's device and libraries are.",
    ]
