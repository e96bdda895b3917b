"""The version of the checks, and how records of earlier versions differ.

It is apart from the version of the timing, `versions.METHOD`, since stricter checks leave times
comparable. A continued run makes the checks that it lacks.
"""

from kernelsweep.base.status import ENDS, FAILURES, REUSE, TIME, TIMED, Record, Status

CHECKS = 2
"""Raise it when a check is added, and name the check in `is_newer`."""
FIRST_CHECKS = 1
"""Of files that state no version."""

OUTLIVES = "its work outlives its launch"
"""In the detail of such a failure, whichever check met it."""
UNEARNED = "on data that cannot round"
"""In the detail of a failure that first looked like `less_precise`."""

SCALAR_PROBES = (
    *("scaled", "beta_zero", "beta_one", "alpha_one", "both_one", "both_zero"),
    *("alpha_zero", "mantissa_alpha", "mantissa_beta"),
)
"""The first checks knew no caveats. These of their probes vary nothing but alpha and beta."""


def is_newer(probe: str, status: str, detail: str, *, than: int) -> bool:
    """Whether checks of that version could not have found this failure."""
    added = probe in ("large", "small", REUSE) or probe.startswith(ENDS)
    # The first checks made timed launches too, and saw them crash or hang, but not their output.
    added |= probe in (TIMED, TIME) and status in (Status.WRONG, Status.LESS_PRECISE)
    return than == FIRST_CHECKS and (added or OUTLIVES in detail)


def may_be_an_old_caveat(record: Record) -> bool:
    return (
        not record["checks"] and record["probe"] in SCALAR_PROBES and record["status"] in FAILURES
    )
