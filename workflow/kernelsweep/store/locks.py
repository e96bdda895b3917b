"""File locks on a run. They replace Snakemake's, which a kill leaves to be cleared by hand."""

import errno
import fcntl
import functools
from collections.abc import Callable
from pathlib import Path
from typing import IO

from kernelsweep.base.terminal import say
from kernelsweep.store.run import Run

_FOLDER = Path(".snakemake", "kernelsweep")
# Lustre without its flock option, and NFS without its lock daemon.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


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
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        _warn_once()
    return file


@functools.cache
def _warn_once() -> None:
    say("This file system has no locks, so do not start one sweep twice at the same time.")


def drivers_lock(run: Run) -> str:
    """Drivers share it, and a planner needs it alone.

    Drivers outlive a killed Snakemake. The next planner thus waits for them, and a driver that
    gets the lock only afterwards finds that its shard is no longer in the plan.
    """
    return f"drivers-{run.name}"
