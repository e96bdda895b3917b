"""Users' text files, and writing files so that a kill or a full disk never leaves half of one."""

import codecs
import functools
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

_Read = TypeVar("_Read")
_FILES_REMEMBERED = 8192
_CLOCK_TICK_NS = 2 * 10**9
"""A file system's times can be this coarse, so a younger file may change without a new one."""


def encoding_of(content: bytes) -> str:
    """UTF-16 where a BOM says so, else UTF-8. Either drops its BOM."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if wide else "utf-8-sig"


def change_stamp(path: Path) -> str | None:
    """Differs once the file is changed, replaced or linked elsewhere. None if there is none."""
    try:
        now = path.stat()
    except (OSError, ValueError):
        return None
    return f"{now.st_ino} {now.st_size} {now.st_mtime_ns} {now.st_ctime_ns}"


def once_per_file(read: Callable[[Path], _Read]) -> Callable[[Path], _Read]:
    """A report asks several times about each of a run's thousand files."""
    remembered = functools.lru_cache(_FILES_REMEMBERED)(lambda path, _stamp: read(path))

    def recall(path: Path) -> _Read:
        now = path.stat()
        if time.time_ns() - now.st_ctime_ns < _CLOCK_TICK_NS:
            return read(path)
        return remembered(path, (now.st_dev, now.st_ino, now.st_ctime_ns, now.st_size))

    return recall


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
