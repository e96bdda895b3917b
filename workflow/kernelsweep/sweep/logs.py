"""An imported file as a sweep sees it: under `from`, or in place of a sweep file."""

import json
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelsweep import devices
from kernelsweep.driver.survey import identify
from kernelsweep.errors import BadInputError, UnsupportedError
from kernelsweep.formats.text import blocks_of
from kernelsweep.libraries import named_libraries
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops import problem_from_key
from kernelsweep.sweep.document import MOST_BYTES
from kernelsweep.sweep.log_cache import Reading, cached_reading
from kernelsweep.terminal import say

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

    @classmethod
    def read(cls, path: Path) -> "Log":
        """A large file's result is cached: `kernelsweep run` loads its sweep twice."""

        def read() -> Reading:
            # Late, since most sweeps import nothing.
            from kernelsweep.formats.reading import read_file

            found = read_file(path.absolute() if str(path) == "-" else path)
            summary = "\n".join(found.summary())
            calls, flops = dict(found.calls), {x: problem_from_key(x).flops for x in found.calls}
            log = cls(found.name, calls, flops, found.libraries, found.settings, summary)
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
    from kernelsweep.formats.reading import UnknownFormatError

    try:
        return Log.read(path)
    except UnknownFormatError:
        if path.stat().st_size > MOST_BYTES or path.suffix in (".gz", ".log", ".txt", ".csv"):
            raise
        return None


def own_libraries(log: Log) -> list[tuple[str, LibrarySpec]]:
    """Those of the log that can be used here. Empty means all that are present."""
    if not log.libraries:
        return []
    try:
        device = devices.discover("auto")[0]
    except BadInputError:
        return []
    usable, missing = [], []
    for name in log.libraries:
        try:
            if name not in named_libraries(device.kind):
                raise UnsupportedError(f"it does not run on this machine's device, {device.model}")
            usable.append((log.name, identify(device, LibrarySpec(name, name)).spec))
        except UnsupportedError as error:
            missing.append(f"{log.name} is from {name}, which cannot be used: {error}.")
    if missing:
        instead = ", ".join(spec.name for _, spec in usable) or "the libraries that are present"
        say(" ".join([*missing, f"Measuring {instead}."]))
    return usable
