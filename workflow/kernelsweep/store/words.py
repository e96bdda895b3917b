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
TIME = "time"
