"""A comparison as JUnit XML: a test case per row, and a suite per library.

It is written line by line, since the tree of a large run would take hundreds of megabytes.
"""

import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernelsweep.analysis.regression.cells import Finding
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.base.status import Verdict
from kernelsweep.base.text import duration, printable
from kernelsweep.report.regression_rows import RegressionRow, row_of

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_PASSING = Verdict.SAME, Verdict.IMPROVED

Outcomes = Counter[str | None]
"""Cases by the tag of their child. One that passes has none."""


def junit_lines(comparison: Comparison | None, findings: Sequence[Finding]) -> Iterator[str]:
    is_gate = bool(comparison and comparison.is_gate)
    by_library: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_library[finding.cell.key.library].append(finding)
    suites = [_gate(comparison)]
    for library, own in by_library.items():
        tags = [_tag(each, is_gate=is_gate) for each in own]
        suites.append((library, Counter(tags), map(_row_case, own, tags)))

    total = sum((outcomes for _, outcomes, _ in suites), Outcomes())
    yield "<?xml version='1.0' encoding='utf-8'?>\n"
    yield f'<testsuites name="kernelsweep" {_counts(total)}>\n'
    for name, outcomes, cases in suites:
        yield f"  <testsuite name={_quoted(name)} {_counts(outcomes)}>\n"
        yield from cases
        yield "  </testsuite>\n"
    yield "</testsuites>\n"


def _gate(comparison: Comparison | None) -> tuple[str, Outcomes, Iterable[str]]:
    tag, message = None, ""
    if comparison is None or not comparison.is_gate:
        tag, message = "skipped", "unlike devices" if comparison else "no baseline"
    elif comparison.obstacles:
        tag, message = "error", "; ".join(comparison.obstacles)
    child = tag and _element(tag, message=message)
    return "gate", Counter([tag]), [_case("gate", "can judge", child)]


def _tag(finding: Finding, *, is_gate: bool) -> str | None:
    if finding.verdict in _PASSING:
        return None
    return "failure" if finding.is_red and is_gate else "skipped"


def _row_case(finding: Finding, tag: str | None) -> str:
    problem, init, library, subject = finding.cell.key
    child = None
    if tag == "failure":
        row = row_of(finding)
        child = _element(tag, row.command or "", message=_message(row), type=row.cause)
    elif tag:
        child = _element(tag, message=_message(row_of(finding)))
    return _case(library, f"{problem}, {init}, {subject}", child)


def _message(row: RegressionRow) -> str:
    times = f"{duration(row.baseline_us)} to {duration(row.run_us)}, {row.ratio_text}: "
    return f"{row.verdict_text}: {times * bool(row.ratio)}{row.reason_text}"


def _case(suite: str, name: str, child: str | None) -> str:
    start = f"    <testcase classname={_quoted(suite)} name={_quoted(name)}"
    return f"{start}>\n      {child}\n    </testcase>\n" if child else f"{start} />\n"


def _counts(outcomes: Outcomes) -> str:
    counts = {"tests": outcomes.total(), **{name: outcomes[tag] for name, tag in _COUNTS.items()}}
    return " ".join(f'{name}="{count}"' for name, count in counts.items())


def _element(tag: str, text: str = "", **attributes: str) -> str:
    start = " ".join([tag, *(f"{key}={_quoted(value)}" for key, value in attributes.items())])
    return f"<{start}>{_escaped(text)}</{tag}>" if text else f"<{start} />"


def _quoted(text: str) -> str:
    return '"' + _escaped(text).replace('"', "&quot;") + '"'


def _escaped(text: str) -> str:
    # XML cannot hold control characters at all, escaped or not.
    return html.escape(printable(text), quote=False)
