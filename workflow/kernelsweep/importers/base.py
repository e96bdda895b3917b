"""What a format's reader gives, and the reader of lines that stand alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep.base.errors import shown
from kernelsweep.ops import OPS
from kernelsweep.ops.base import ParameterError, Problem, UnparsedError


class SkipError(Exception):
    """The text is in this format, but gives no problem. The message is the reason, and lines
    with the same message are counted together."""


class Types(dict[str, str]):
    """Our dtypes by a format's names for them. Any other name skips the line."""

    def __missing__(self, name: str) -> str:
        raise SkipError(f"the type {shown(name)} is not supported")


@dataclass(frozen=True)
class Call:
    problem: Problem
    calls: int = 1
    library: str | None = None
    """Our name for the library that ran it, if the file tells."""
    solution: str | None = None
    """Our name for the solution that a tuning file pins, or that a result was measured with."""
    time_us: float | None = None
    notes: tuple[str, ...] = ()
    """What had to be assumed, for the user. Equal notes are counted together."""
    open_fp8: bool = False
    """The file's names for its fp8 types fit both families."""
    device_us: float | None = None
    """What the application's kernels took for all of these calls, if the file tells."""


class LineFormat(NamedTuple):
    """Each logical line stands alone, so it can lie among other output and other formats."""

    name: str
    parse: Callable[[str], Sequence[Call] | None]
    """None for a line of another format. Raises `SkipError`. In a log, it gets the line in lower
    case, from the word that holds the mark."""
    marks: tuple[str, ...] = ()
    """Text in lower case that starts one of its lines. A log's other lines are never parsed."""
    hints: tuple[str, ...] = ()
    """Like marks, but only in a line that does not continue another, which is then given whole."""
    join: Callable[[str, str, bool], str | None] | None = None
    """A line with the next one added, or None if that is not its rest. The third argument says
    that the line reached the column at which the file seems to be wrapped."""
    steady: Callable[[str], str] | None = None
    """The line without what differs from call to call, so that repeats are parsed only once."""
    keeps_case: bool = False
    """Its lines are given in their own letter case."""
    first_words: frozenset[str] = frozenset()
    """Like marks, but whole words before a flag, and only as a line's first or second."""
    after_id: tuple[str, ...] = ()
    """What starts the lines before which the library can print a thread's id, which is no count."""
    echo: str | None = None
    """What starts the line in which a program repeats the command that it was given."""


def build(op: str, **keys: object) -> Problem:
    """From sweep keys with values as a sweep has them; None leaves one out. Raises `SkipError`."""
    try:
        return OPS[op].of(**keys)
    except UnparsedError as error:
        raise SkipError(f"{error.name}: {error}") from error
    except ParameterError as error:
        raise SkipError(str(error)) from error
