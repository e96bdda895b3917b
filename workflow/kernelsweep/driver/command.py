"""The `kernelsweep driver` command line that repeats a record."""

import json
import shlex
from pathlib import Path

from kernelsweep.libraries import KERNEL
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.shard import Method


def library_options(device: str, library: LibrarySpec, method: Method) -> str:
    words = ["--device", device, "--library", _library(library)]
    if method.seed != Method.seed:
        words += ["--seed", str(method.seed)]
    if method.timeout_s != Method.timeout_s:
        words += ["--timeout", f"{method.timeout_s:g}"]
    return shlex.join(words)


def command(problem: str, library: str, **options: str | None) -> str:
    """`library` is from `library_options`."""
    given = (f"--{k.replace('_', '-')} {shlex.quote(v)}" for k, v in options.items() if v)
    return " ".join(["kernelsweep driver", shlex.quote(problem), library, *given])


def _library(spec: LibrarySpec) -> str:
    """As under `libraries` in a sweep, with paths from the current folder where they are in it."""
    entry: dict[str, object] = {} if spec.name == KERNEL else {"name": spec.name}
    if spec.path:
        path = Path(spec.path)
        path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        entry["kernel" if spec.name == KERNEL else "path"] = str(path)
    entry |= {key: value for key, value in {"env": spec.env, **spec.options}.items() if value}
    return spec.name if list(entry) == ["name"] else json.dumps(entry, ensure_ascii=False)
