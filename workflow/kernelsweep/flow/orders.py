"""What must be measured to settle some rows of a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kernelsweep.analysis.regression.cells import Cell, Finding
from kernelsweep.analysis.regression.comparison import Sides
from kernelsweep.analysis.regression.identity import is_index, spellings
from kernelsweep.analysis.regression.sides import SUBJECTS, Row, Side
from kernelsweep.flow.again import Order
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.pairing import BASELINE_SIDE, RUN_SIDE
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Task, library_specs


def second_rounds(first: int) -> int:
    """Few rows are measured, so they can have more rounds."""
    return max(10, first)


def order_for(
    sides: Sides, findings: Sequence[Finding], look: Run, path: str | None = None
) -> Order:
    """With a `path`, the build there stands in for the run's."""
    request = sides.new.request
    inits: dict[str, set[str]] = defaultdict(set)
    for finding in findings:
        inits[finding.cell.key.problem].add(finding.cell.key.init)
    cases = {
        problem: tuple(
            (x, bounds) for x, bounds in request.case_lists[index] if x in inits[problem]
        )
        for problem, _, index in request.problems
        if problem in inits
    }
    builds, tasks = [], []
    for label in dict.fromkeys(finding.cell.key.library for finding in findings):
        own = [finding for finding in findings if finding.cell.key.library == label]
        old = _build(sides.old, sides.labels[label], BASELINE_SIDE)
        new = _build(sides.new, label, RUN_SIDE)
        if path:
            new = replace(new[0], path=path), None
        with_old = _shows_the_baseline(sides, old[1], new[1])
        for spec, identity in [old, new] if with_old else [new]:
            builds.append((spec, identity))
            for problem, names in _solutions(own, identity).items():
                tasks.append(Task(problem, cases[problem], (spec.label,), names))
    method = replace(request.method, rounds=second_rounds(request.method.rounds))
    return Order(look, sides.new.description.environment.device, method, builds, tasks)


def _build(side: Side, label: str, prefix: str) -> tuple[LibrarySpec, dict[str, str] | None]:
    spec = replace(LibrarySpec(**library_specs(side.run, [label])[label]), label=prefix + label)
    return spec, dict(side.description.environment.libraries[label])


def _shows_the_baseline(sides: Sides, old: object, new: object) -> bool:
    """Whether loading the baseline's build now brings back what the baseline measured.

    It does not if the driver changed, or if the builds are the same: whatever made the runs
    differ is then on both sides, and every second look would clear it.
    """
    drivers = [side.description.environment.device for side in (sides.old, sides.new)]
    return sides.old is sides.new or (drivers[0] == drivers[1] and old != new)


def _solutions(findings: Sequence[Finding], identity: object) -> dict[str, tuple[str, ...]]:
    """By problem, both sides' picks as far as the build with this identity can know them.

    None, so that it searches as the run did, if it can know none of the best ones.
    """
    names: dict[str, dict[str, None]] = {}
    for finding in findings:
        wanted = names.setdefault(finding.cell.key.problem, {})
        for row, name in _picks(finding.cell, finding.culprit):
            if not is_index(name) or row.identity == identity:
                wanted |= dict.fromkeys(spellings(name))
    return {problem: tuple(wanted) for problem, wanted in names.items()}


def _picks(cell: Cell, culprit: str | None) -> list[tuple[Row, str]]:
    rows = filter(None, [cell.old, cell.new])
    picks = [(row, pick.solution) for row in rows for x in SUBJECTS if (pick := row.pick(x))]
    return picks + ([(cell.new, culprit)] if cell.new and culprit else [])
