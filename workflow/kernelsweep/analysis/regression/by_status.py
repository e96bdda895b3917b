"""Verdicts that need no time: a row came or went, or its answer changed."""

from kernelsweep.analysis.regression.cells import Cause, Cell, Finding
from kernelsweep.analysis.regression.sides import BEST, DEFAULT, Failure, Row
from kernelsweep.store.words import Status, Verdict
from kernelsweep.text import counted

_LONGEST_DETAIL = 200
# A slow solution near its time limit, or a full memory, can differ between identical runs.
_NEVER_BY_CHANCE = (Status.WRONG, Status.OUT_OF_BOUNDS, Status.CRASHED)


def judge_status(cell: Cell) -> Finding | None:
    """None if both sides have a time, and only that is left to judge."""
    old, new, subject = cell.old, cell.new, cell.key.subject
    if new is None:
        return Finding(cell, Verdict.MISSING, Cause.NONE, "this run does not have the row")
    fails = _failure(new, subject)
    if old is None or _is_unmeasured(old, subject):
        if fails and subject == DEFAULT:
            return _wrong(cell, Verdict.NEW, "the baseline does not have the row, and ", fails)
        return Finding(cell, Verdict.NEW, Cause.NONE, "the baseline does not have the row")

    failed, before, now = _failure(old, subject), old.pick(subject), new.pick(subject)
    if fails and not failed:
        return _wrong(cell, Verdict.REGRESSED, "the answer went wrong: ", fails)
    if subject == BEST and (broken := _broken(cell, old, new)):
        others = len({each.solution for each in broken}) - 1
        more = f"; so did {counted(others, 'other solution')}" * bool(others)
        return _wrong(cell, Verdict.REGRESSED, "the answer went wrong: ", broken[0], more)
    if _is_unmeasured(new, subject):
        return Finding(cell, Verdict.MISSING, Cause.NONE, "the run has not finished the row")
    if before and not now and not failed:
        why = _first_line(new.declined or "no solution could be timed and admitted")
        reason = f"a solution vanished: {before.solution} ran, and now none does ({why})"
        return Finding(cell, Verdict.REGRESSED, Cause.VANISHED, reason)
    if now and not fails and (failed or not before):
        was = f"the baseline's was {failed.status}" if failed else "the baseline had none"
        return Finding(cell, Verdict.IMPROVED, Cause.NONE, f"{now.solution} is right; {was}")
    if not (before and now):
        state = f"{fails.status} in both" if fails and failed else "no solution runs in both"
        return Finding(cell, Verdict.SAME, Cause.NONE, state)
    statuses = old.default_status, new.default_status
    if subject == DEFAULT and statuses == (Status.OK, Status.LESS_PRECISE):
        reason = f"the answer lost precision: {now.solution} is less_precise"
        return Finding(cell, Verdict.REGRESSED, Cause.PRECISION, reason)
    return None


def _is_unmeasured(row: Row, subject: str) -> bool:
    settled = row.pick(subject) or row.declined or _failure(row, subject)
    return not row.side.complete and not settled


def _failure(row: Row, subject: str) -> Failure | None:
    """The default's first failure; for `best`, only if that leaves no solution."""
    if subject == BEST and row.pick(BEST):
        return None
    # With no solution named, the library failed while listing them.
    return next((each for each in row.failures if each.solution in (row.default, None)), None)


def _broken(cell: Cell, old: Row, new: Row) -> list[Failure]:
    """Failures of checks that the same solution passed in the baseline; its best one's first.

    Only finalists get every check, so a failure of a check that is new to a solution is no news.
    """
    best = old.pick(BEST)

    def was_best(failure: Failure) -> bool:
        return bool(best and cell.is_same(best.solution, failure.solution or ""))

    broken = [
        each
        for each in new.failures
        if (each, old.label) in old.side.passed
        and cell.can_follow(each.solution or "")
        and (each.status in _NEVER_BY_CHANCE or was_best(each))
    ]
    return sorted(broken, key=lambda each: not was_best(each))


def _wrong(cell: Cell, verdict: Verdict, start: str, failure: Failure, end: str = "") -> Finding:
    name = failure.solution or "the library"
    reason = f"{start}{name} is {failure.status} ({_first_line(failure.detail)}){end}"
    return Finding(
        cell, verdict, Cause.WRONG, reason, culprit=failure.solution, command=failure.command
    )


def _first_line(text: str) -> str:
    return text.partition("\n")[0][:_LONGEST_DETAIL]
