"""An imported file as a sweep sees it: under `from`, or in place of a sweep file."""

import json
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelsweep.base.document import MOST_BYTES
from kernelsweep.importers.text import blocks_of
from kernelsweep.ops import problem_from_key
from kernelsweep.sweep.log_cache import Reading, cached_reading

_CACHED_FROM_BYTES = 2**16
_SWEEP_KEY = re.compile(
    r"""^[ {]*["']?problems["']?[ ]*:[ ]*(?:$|[\[{\#&*])
    | ^[ ]*-[ {]*(?:op[ ]*:[ ]*gemm|from[ ]*:)""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Log:
    name: str
    calls: dict[str, int]
    """By problem key."""
    flops: dict[str, int]
    """Of one call."""
    libraries: list[str]
    settings: dict[str, Any]
    summary: str
    open_fp8: list[str]
    """The keys of the problems whose family of fp8 is left to the device."""

    @classmethod
    def read(cls, path: Path) -> "Log":
        """A large file's result is cached: `kernelsweep run` loads its sweep twice."""

        def read() -> Reading:
            # Late, since most sweeps import nothing.
            from kernelsweep.importers.reading import read_file

            found = read_file(path.absolute() if str(path) == "-" else path)
            summary = "\n".join(found.summary())
            calls, flops = dict(found.calls), {x: problem_from_key(x).flops for x in found.calls}
            open_fp8 = sorted(found.open_fp8)
            log = cls(found.name, calls, flops, found.libraries, found.settings, summary, open_fp8)
            return vars(log), found.named_files

        if not path.is_file() or path.stat().st_size < _CACHED_FROM_BYTES * (path.suffix != ".gz"):
            # Through JSON too, so that the result does not depend on the file's size.
            return cls(**json.loads(json.dumps(read()[0])))
        return cls(**cached_reading(path, read))


def log_or_none(path: Path) -> Log | None:
    """None for a sweep file, and for a file that is neither, which then gets a sweep's error."""
    # A pipe cannot be read twice.
    if not path.is_file():
        return None
    with closing(blocks_of(path)) as blocks:
        if _SWEEP_KEY.search(next(blocks, "")):
            return None
    from kernelsweep.importers.reading import UnknownFormatError

    try:
        return Log.read(path)
    except UnknownFormatError:
        if path.stat().st_size > MOST_BYTES or path.suffix in (".gz", ".log", ".txt", ".csv"):
            raise
        return None
