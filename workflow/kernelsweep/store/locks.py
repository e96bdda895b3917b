"""File locks on a run. They replace Snakemake's, which a kill leaves to be cleared by hand."""

import fcntl
from collections.abc import Callable
from pathlib import Path
from typing import IO

from kernelsweep.store.run import Run

_FOLDER = Path(".snakemake", "kernelsweep")


def take(name: str, on_wait: Callable[[], None], *, shared: bool = False) -> IO[bytes]:
    """Held until the returned file is closed or the process ends."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    file = (_FOLDER / f"{name}.lock").open("a+b")
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        on_wait()
        fcntl.flock(file, mode)
    return file


def drivers_lock(run: Run) -> str:
    """Drivers share it, and a planner needs it alone.

    Drivers outlive a killed Snakemake. The next planner thus waits for them, and a driver that
    gets the lock only afterwards finds that its shard is no longer in the plan.
    """
    return f"drivers-{run.name}"
