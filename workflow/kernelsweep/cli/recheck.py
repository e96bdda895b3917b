"""The recheck command."""

from dataclasses import replace
from pathlib import Path

from kernelsweep.analysis.regression.cells import Cell, Finding
from kernelsweep.analysis.regression.comparison import Comparison, Sides, judge
from kernelsweep.errors import BadInputError, RunError, shown
from kernelsweep.flow.again import measure_again
from kernelsweep.flow.orders import order_for
from kernelsweep.libraries import LIBRARIES
from kernelsweep.report.regression_text import findings_lines
from kernelsweep.store.pairing import Pairing, unused_look
from kernelsweep.store.run import Run
from kernelsweep.store.shard import library_specs
from kernelsweep.store.words import Status, Verdict
from kernelsweep.sweep.gate_file import GateFile
from kernelsweep.terminal import say
from kernelsweep.text import printable

GOOD, BAD, SKIP = 0, 1, 125
"""As `git bisect run` reads them."""


def recheck_run(name: str, library: str) -> int:
    given, _, path = library.partition("=")
    if not (given and path):
        raise BadInputError(f"--library takes NAME=PATH, not {shown(library)}")
    run = Run.existing(name)
    pairing = Pairing.read(run)
    if not (pairing and pairing.baseline):
        raise BadInputError(f"run {run.name} has no baseline; first: compare BASELINE {run.name}")
    sides, gate_file = Sides(run, pairing), GateFile.load()
    comparison = sides.compare(gate_file)
    red = _red_rows(run, comparison, given)

    look = unused_look(run, "recheck")
    try:
        candidate = Path(path).expanduser().absolute()
        if not candidate.is_file():
            raise RunError(f"{path} is not a file")
        measure_again(order_for(sides, red, look, str(candidate)))
    except (RunError, OSError) as error:
        # Exit status 1 would blame this build.
        say(printable(f"Cannot judge: {error}"))
        return SKIP
    cells = [Cell(x.cell.key, *sides.rows_in(sides.look(look), x.cell.key)) for x in red]
    findings = [replace(x, accepted=gate_file.accepts(x)) for x in judge(cells, comparison.floor)]
    print("\n".join(findings_lines(findings)))

    unclear = sum(each.verdict == Verdict.UNCLEAR for each in findings)
    if all(map(_does_not_build, findings)) and not all(map(_does_not_build, red)):
        status, words = SKIP, "Cannot judge: this build gives nothing but errors."
    elif any(each.is_red for each in findings):
        status, words = BAD, "Bad: this build has the regression."
    elif 2 * unclear > len(findings):
        status, words = SKIP, "Cannot judge: most rows are unclear."
    else:
        status, words = GOOD, "Good: this build does not have the regression."
    print(f"\n{words}")
    return status


def _red_rows(run: Run, comparison: Comparison, given: str) -> list[Finding]:
    """Those of the library that has this label, or else this name."""
    labels = list(dict.fromkeys(each.cell.key.library for each in comparison.red))
    if not (labels and comparison.is_gate):
        raise BadInputError(f"run {run.name} has no red row against {comparison.baseline}")
    kinds = {label: spec["name"] for label, spec in library_specs(run, labels).items()}
    chosen = [given] if given in labels else [label for label in labels if kinds[label] == given]
    if len(chosen) != 1:
        raise BadInputError(f"--library: name one of those with red rows: {', '.join(labels)}")
    if not LIBRARIES[kinds[chosen[0]]].takes_path:
        raise BadInputError(f"--library: {kinds[chosen[0]]} cannot be loaded from a path")
    return [each for each in comparison.red if each.cell.key.library == chosen[0]]


def _does_not_build(finding: Finding) -> bool:
    row = finding.cell.new
    return bool(row and not row.entrants and {x.status for x in row.failures} == {Status.ERROR})
