"""A comparison as JUnit XML: a test case per row, and a suite per library."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.report.regression_rows import RegressionRow
from kernelsweep.store.words import Verdict
from kernelsweep.text import duration, printable

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(comparison: Comparison | None, rows: Sequence[RegressionRow]) -> bytes:
    root = Element("testsuites", name="kernelsweep")
    gate = _add(
        _add(root, "testsuite", name="gate"), "testcase", classname="gate", name="can judge"
    )
    if comparison is None or not comparison.is_gate:
        _add(gate, "skipped", message="unlike devices" if comparison else "no baseline")
    elif comparison.obstacles:
        _add(gate, "error", message="; ".join(comparison.obstacles))

    by_library: dict[str, list[RegressionRow]] = defaultdict(list)
    for row in rows:
        by_library[row.library].append(row)
    for library, own in by_library.items():
        suite = _add(root, "testsuite", name=library)
        for row in own:
            _add_case(suite, row, is_gate=bool(comparison and comparison.is_gate))
    for element in (root, *root):
        element.set("tests", str(len(list(element.iter("testcase")))))
        for count, tag in _COUNTS.items():
            element.set(count, str(len(list(element.iter(tag)))))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_case(suite: Element, row: RegressionRow, *, is_gate: bool) -> None:
    name = f"{row.problem}, {row.init}, {row.subject}"
    case = _add(suite, "testcase", classname=row.library, name=name)
    if row.red and is_gate:
        failure = _add(case, "failure", message=_message(row), type=row.cause)
        failure.text = printable(row.command or "")
    elif row.verdict not in (Verdict.SAME, Verdict.IMPROVED):
        _add(case, "skipped", message=_message(row))


def _message(row: RegressionRow) -> str:
    times = f"{duration(row.baseline_us)} to {duration(row.run_us)}, {row.ratio_text}: "
    return f"{row.verdict_text}: {times * bool(row.ratio)}{row.reason_text}"


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    # XML cannot hold control characters at all, escaped or not.
    return SubElement(parent, tag, {key: printable(text) for key, text in attributes.items()})
