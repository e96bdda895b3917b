"""What was read from a large file, kept until anything that the reading rested on changes."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import kernelsweep
from kernelsweep.base.cache import cache_path, digest
from kernelsweep.base.files import change_stamp, write_atomically

Reading = tuple[dict[str, Any], Mapping[str, str | None]]
"""The result, and the `change_stamp` of each other file that was read or looked for."""


def cached_reading(path: Path, read: Callable[[], Reading]) -> dict[str, Any]:
    # Not the readers alone: ops parse MIOpenDriver's flags, and make the keys.
    code = sorted(Path(kernelsweep.__file__).parent.rglob("*.py"))
    stamps = [change_stamp(each) for each in (path, *code)]
    entry = cache_path(f"{digest(str(path), str(path.absolute()), stamps)}.log")
    with suppress(OSError, ValueError, TypeError, AttributeError):
        result, named = json.loads(entry.read_bytes())
        if all(change_stamp(Path(name)) == stamp for name, stamp in named.items()):
            return dict(result)
    text = json.dumps(read())
    with suppress(OSError):  # Cluster nodes often mount the home folder read-only.
        write_atomically(entry, text)
    return dict(json.loads(text)[0])
