"""The errors that cross module boundaries, each with the outcome that it leads to."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Caught = type[Exception] | tuple[type[Exception], ...]


class BadInputError(Exception):
    """The user's input is at fault. Shown without a traceback; exit status 2."""


class DamagedError(BadInputError):
    """A stored file is missing or not as it was written. For the gate, it means "cannot judge"."""


class RunError(Exception):
    """Measuring cannot go on, and no solution is to blame. Exit status 1."""


class UnsupportedError(Exception):
    """A library or a mode declines a problem. Recorded as `unsupported`."""


class LibraryError(Exception):
    """A library or a compiler reported a failure and left the process sound: `error`."""


class CaughtError(LibraryError):
    """A library's own check caught a solution at fault: `out_of_bounds` or `wrong`."""

    def __init__(self, detail: str, *, out_of_bounds: bool = False) -> None:
        super().__init__(detail)
        self.out_of_bounds = out_of_bounds


class DeviceFaultError(Exception):
    """The device can run nothing more in this process: `out_of_bounds` or `crashed`."""

    def __init__(self, detail: str, *, out_of_bounds: bool) -> None:
        super().__init__(detail)
        self.out_of_bounds = out_of_bounds


@contextmanager
def recast(caught: Caught, kind: Callable[[str], Exception], prefix: str = "") -> Iterator[None]:
    """What an error leads to depends on who meets it. Its text is kept."""
    try:
        yield
    except caught as error:
        raise kind(f"{prefix}{error}") from None


def shown(value: object) -> str:
    """A user's value, short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def unknown(what: str, given: object, valid: Iterable[str]) -> str:
    """The message for a name outside a closed set, with the nearest valid one."""
    names = {name.lower(): name for name in valid}
    nearest = difflib.get_close_matches(str(given).lower()[:60], names, n=1, cutoff=0.5)
    choices = ", ".join(list(names.values())[:30])
    hint = f"did you mean {names[nearest[0]]!r}?" if nearest else f"choose from {choices}"
    return f"unknown {what} {shown(given)}; {hint}"


SURVIVABLE = (UnsupportedError, LibraryError, MemoryError)
"""A solution's failures that leave its process sound."""
