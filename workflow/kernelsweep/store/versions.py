"""The version of everything under results/, and JSON files that carry it."""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernelsweep.base.errors import BadInputError, DamagedError, recast
from kernelsweep.base.files import write_atomically

FORMAT = 2
"""Raise it, and add a migration, when a stored file changes its meaning.

Format 1 differs only in having no checksums and no manifest.
"""

METHOD = 1
"""Raise it when times stop being comparable with earlier ones. It starts new runs."""

_ENDING = re.compile(rb', "checksum": "([0-9a-f]{8})"\}\s*\Z')
"""The last key of a JSON file is the CRC-32 of the bytes before it."""
_LONGEST_ENDING = 40


def require_known_format(version: object, path: Path, newest: int = FORMAT) -> None:
    if not isinstance(version, int):
        raise DamagedError(f"{path}: not a kernelsweep file: it has no format version")
    if version > newest:
        cause = f"has format {version}, and this release reads up to {newest}"
        raise BadInputError(f"{path}: {cause}; upgrade kernelsweep")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    body = json.dumps({"format": FORMAT, **content}).encode()[:-1]
    write_atomically(path, body + b', "checksum": "%08x"}\n' % zlib.crc32(body))


def _has_checksum(text: bytes, path: Path) -> bool:
    """Raises `DamagedError` if it has one that does not match."""
    ending = _ENDING.search(text, max(0, len(text) - _LONGEST_ENDING))
    if ending and int(ending[1], 16) != zlib.crc32(memoryview(text)[: ending.start()]):
        raise DamagedError(f"{path}: damaged: its checksum does not match")
    return bool(ending)


def has_checksum(path: Path) -> bool:
    return _has_checksum(path.read_bytes(), path)


def require_intact(path: Path) -> None:
    """A file with a checksum is not parsed: a plan can list a million problems."""
    if not has_checksum(path):
        read_json(path)


def read_json(path: Path, shorten: Callable[[bytes], bytes] = bytes) -> dict[str, Any]:
    text = path.read_bytes()
    checked = _has_checksum(text, path)
    with recast((ValueError, RecursionError), DamagedError, f"{path}: damaged: "):
        content = json.loads(shorten(text))
    version = content.pop("format", None) if isinstance(content, dict) else None
    require_known_format(version, path)
    should_have = content.pop("checksum", None) is not None or version != 1
    if should_have and not checked:
        raise DamagedError(f"{path}: damaged: it does not end with its checksum")
    return dict(content)


@contextmanager
def damaged_if_malformed(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DamagedError(f"{path}: damaged: {error!r}") from None


@contextmanager
def reading(path: Path, shorten: Callable[[bytes], bytes] = bytes) -> Iterator[dict[str, Any]]:
    """The file's content. It is damaged if the block does not find in it what it needs."""
    try:
        content = read_json(path, shorten)
    except FileNotFoundError:
        raise DamagedError(f"{path} is missing") from None
    with damaged_if_malformed(path):
        yield content
