"""The version of everything under results/, and JSON files that carry it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernelsweep.errors import BadInputError
from kernelsweep.files import write_atomically

FORMAT = 1
"""Raise it, and add a migration, when a stored file changes its meaning."""

METHOD = 1
"""Raise it when times stop being comparable with earlier ones. It starts new runs."""


def require_known_format(version: object, path: Path, newest: int = FORMAT) -> None:
    if not isinstance(version, int):
        raise BadInputError(f"{path}: not a kernelsweep file: it has no format version")
    if version > newest:
        cause = f"has format {version}, and this release reads up to {newest}"
        raise BadInputError(f"{path}: {cause}; upgrade kernelsweep")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **content}) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise BadInputError(f"{path}: damaged: {error}") from None
    require_known_format(content.pop("format", None) if isinstance(content, dict) else None, path)
    return dict(content)


@contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    """The file's content. It is damaged if the block does not find in it what it needs."""
    try:
        content = read_json(path)
    except FileNotFoundError:
        raise BadInputError(f"{path} is missing") from None
    try:
        yield content
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInputError(f"{path}: damaged: {error!r}") from None
