"""Judging all rows together: they share their noise, and each look-up reads a run's records."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kernelsweep.analysis.regression.by_status import judge_status
from kernelsweep.analysis.regression.by_time import direction, judge_time
from kernelsweep.analysis.regression.cells import Cause, Cell, Finding
from kernelsweep.analysis.regression.ratios import Ratio, Times, ratios
from kernelsweep.analysis.regression.sides import DEFAULT, Failure, Side
from kernelsweep.base.status import Verdict


def judge(cells: Sequence[Cell], floor: float) -> list[Finding]:
    """The default and the best of a row must be neighbours in `cells`."""
    found = _ratios(cells, floor)
    _look_up(cells, found, floor)
    findings = []
    for cell, ratio in zip(cells, found, strict=True):
        finding = judge_status(cell)
        if finding and ratio and finding.cause == Cause.NEW_CHECK and cell.key.subject == DEFAULT:
            # The library runs its default whatever we find, so a slower one is still a change.
            timed = judge_time(cell, ratio, floor)
            finding = None if timed.verdict == Verdict.REGRESSED else finding
        if finding:
            findings.append(replace(finding, ratio=ratio))
        else:
            assert ratio is not None
            findings.append(judge_time(cell, ratio, floor))
    return findings


def _ratios(cells: Sequence[Cell], floor: float) -> list[Ratio | None]:
    tests: list[Times] = []
    pools: list[object] = []
    places: list[int | None] = []
    last_row = None
    for cell in cells:
        if (times := _times(cell)) is None:
            places.append(None)
            continue
        # Where the default is the best, two rows hold the same rounds, which must count once.
        if cell.key[:3] == last_row and tests[-1][:2] == times[:2]:
            del tests[-1], pools[-1]
        last_row = cell.key[:3]
        places.append(len(tests))
        tests.append(times)
        pools.append(_pool(cell, times))
    found = ratios(tests, pools, floor)
    return [None if place is None else found[place] for place in places]


def _look_up(cells: Sequence[Cell], found: Sequence[Ratio | None], floor: float) -> None:
    """What became of each old pick that was replaced, and whether failed checks once passed."""
    replaced: dict[Side, list[tuple[str, str]]] = defaultdict(list)
    failures: dict[Side, list[Failure]] = defaultdict(list)
    for cell, ratio in zip(cells, found, strict=True):
        if not (cell.old and cell.new):
            continue
        failures[cell.old.side] += [*cell.new.failures, *cell.new.caveats]
        if ratio and direction(ratio.value, floor):
            before, now = (row.pick(cell.key.subject) for row in (cell.old, cell.new))
            if before and now and before.solution != now.solution:
                replaced[cell.new.side].append((cell.key.problem, before.solution))
    for side, solutions in replaced.items():
        side.look_up_statuses(solutions)
    for side, failed in failures.items():
        side.look_up_checks(failed)


def _pool(cell: Cell, times: Times) -> tuple[object, str]:
    """A look against stored times stays with the first looks, whose scatter shows the drift."""
    return cell.new.side if cell.new and times.alternating else None, cell.key.library


def _times(cell: Cell) -> Times | None:
    old, new = cell.old, cell.new
    if (
        old
        and new
        and (before := old.pick(cell.key.subject))
        and (now := new.pick(cell.key.subject))
    ):
        like = old.side.is_like(new.side)
        return Times.of(before, now, same_run=old.side is new.side, like_devices=like)
    return None
