"""The closed sets of words in a record. Workers import this, so it stays free of pyarrow."""

from enum import StrEnum
from typing import Any

Record = dict[str, Any]


class Status(StrEnum):
    OK = "ok"
    LESS_PRECISE = "less_precise"
    INCONCLUSIVE = "inconclusive"
    WRONG = "wrong"
    OUT_OF_BOUNDS = "out_of_bounds"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    ERROR = "error"

    @property
    def failed(self) -> bool:
        return self in FAILURES


FAILURES = (Status.WRONG, Status.OUT_OF_BOUNDS, Status.CRASHED, Status.TIMEOUT, Status.ERROR)


def is_failure(record: Record) -> bool:
    """A fault that is only a caveat keeps its status, and is no failure."""
    return record["status"] in FAILURES and not record.get("caveat")


class Admission(StrEnum):
    """What a fault counts as if it shows only with scalars of another kind than the problem's."""

    PROBLEM = "problem"
    """A caveat."""
    STRICT = "strict"
    """A failure."""


class Stage(StrEnum):
    SCREEN = "screen"
    ADMIT = "admit"
    CONFIRM = "confirm"


class Verdict(StrEnum):
    """Of a row against its baseline, the most urgent first."""

    REGRESSED = "regressed"
    UNCLEAR = "unclear"
    MISSING = "missing"
    NEW = "new"
    IMPROVED = "improved"
    SAME = "same"


class Guard(StrEnum):
    """What lies beside a checked launch's tensors."""

    PAGES = "pages"
    ROUNDING = "rounding"


class Protocol(StrEnum):
    """How times are taken."""

    ROTATING = "rotating"
    BENCH = "bench"


ENDS = "ends"
"""Starts the names of the probes that show a term lost at either end of a sum. A solution is
`inconclusive` as a whole where one of them is."""

# Values of the `probe` column besides an op's own probes.
CASE = "case"
REPEAT = "repeat"
REUSE = "reuse"
TIMED = "timed"
"""Launches as in a round, which are checked and whose times are not kept."""
TIME = "time"
