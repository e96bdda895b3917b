"""The `kernelsweep driver` command line that repeats a record."""

import json
import shlex
from pathlib import Path

from kernelsweep.libraries import KERNEL, TABLE
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.shard import Method


def library_options(device: str, library: LibrarySpec, method: Method) -> str:
    words = ["--device", device, "--library", _library(library)]
    if method.seed != Method.seed:
        words += ["--seed", str(method.seed)]
    if method.timeout_s != Method.timeout_s:
        words += ["--timeout", f"{method.timeout_s:g}"]
    if method.protocol != Method.protocol:
        words += ["--protocol", method.protocol]
    return shlex.join(words)


def command(problem: str, library: str, **options: str | None) -> str:
    """`library` is from `library_options`."""
    given = (f"--{k.replace('_', '-')} {shlex.quote(v)}" for k, v in options.items() if v)
    return " ".join(["kernelsweep driver", shlex.quote(problem), library, *given])


def _library(spec: LibrarySpec) -> str:
    """As under `libraries` in a sweep, with paths from the current folder where they are in it."""

    def near(given: str) -> str:
        path = Path(given)
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    is_file = spec.name in (KERNEL, TABLE)
    entry: dict[str, object] = {} if is_file else {"name": spec.name}
    if spec.path:
        entry[spec.name if is_file else "path"] = near(spec.path)
    # A table brings its own environment.
    more = {"env": {} if spec.name == TABLE else spec.env, **spec.options}
    more["include"] = list(map(near, spec.options.get("include", [])))
    entry |= {key: value for key, value in more.items() if value or value is False}
    return spec.name if list(entry) == ["name"] else json.dumps(entry, ensure_ascii=False)
