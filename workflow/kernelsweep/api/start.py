"""`kernelsweep.run`, which has the command do the work.

Snakemake takes over its process's signals, logging and event loop, which a notebook also uses.
"""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernelsweep.api.runs import Run, load_run
from kernelsweep.base.cache import digest
from kernelsweep.base.errors import BadInputError, RunError, recast, shown
from kernelsweep.base.files import write_atomically
from kernelsweep.store import run as store
from kernelsweep.store.environment import sweep_runs
from kernelsweep.store.gate_ending import GateEnding
from kernelsweep.sweep.sweep import find_sweep

_Place = str | os.PathLike[str]
_BAD_INPUT = 2
_ERROR = "kernelsweep: "
_LAST_LINES = 20


def run(
    sweep: _Place | Mapping[str, Any],
    *,
    run: str | None = None,
    new: bool = False,
    baseline: _Place | None = None,
    keep: _Place | None = None,
    budget: str | None = None,
    export: str | None = None,
    target: _Place | None = None,
    cores: int | None = None,
    cluster: str | None = None,
    quiet: bool = False,
) -> Run:
    """Measures a sweep, as `kernelsweep run` does with the options of these names.

    `sweep` is a file, a ready sweep's name, or a dict with the keys of a sweep file. Progress and
    the summary are printed, unless `quiet`. After an interrupt, the same call goes on.

    Raises `BadInputError` if nothing could be measured for that reason, and `RunError` if the work
    could not be finished. A failed solution and a regression are findings, and raise nothing.
    """
    options: dict[str, object] = {"run": run, "baseline": baseline, "keep": keep, "budget": budget}
    options |= {"export": export, "target": target, "cores": cores, "cluster": cluster}
    words = [f"--{name}={_word(x)}" for name, x in options.items() if x is not None]
    with _as_file(sweep) as file:
        status, lines = _command(["run", *words, *["--new"] * bool(new), "--", file], quiet=quiet)
        if status == _BAD_INPUT:
            raise BadInputError(_cause(lines))
    # `latest` can be another sweep's run, if there was nothing left to do or two ran at once.
    name = find_sweep(file)[0]
    own = [run] if run else [x.name for x, then in sweep_runs(name) if then.sweep == name]
    if status and not (own and baseline is not None and _is_verdict(own[0], status, lines)):
        raise RunError(f"the run ended with status {status}: {_cause(lines)}")
    return load_run(own[0])


def _word(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


@contextmanager
def _as_file(sweep: _Place | Mapping[str, Any]) -> Iterator[str]:
    """A dict is written to the current folder, from which its paths start. The file is named by
    its content, so that the same dict continues its run. It stays, for the report's commands."""
    if not isinstance(sweep, Mapping):
        if not isinstance(sweep, str | os.PathLike):
            raise BadInputError(f"a sweep is a path or a dict, not {shown(sweep)}")
        yield os.fspath(sweep)
        return
    with recast((TypeError, ValueError), BadInputError, "the sweep cannot be written as a file: "):
        text = json.dumps(sweep, indent=2, ensure_ascii=False, default=_plain) + "\n"
    path = Path(f"sweep-{digest(text)[:8]}.yaml")
    is_new = not path.exists()
    write_atomically(path, text)
    try:
        yield str(path)
    except BadInputError as error:
        if is_new:
            path.unlink(missing_ok=True)
        raise BadInputError(re.sub(rf"{re.escape(str(path))}:\d+: ", "", str(error))) from None


def _plain(value: Any) -> object:
    """Of what JSON does not know: paths, ranges, and NumPy's and Polars' numbers and arrays."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return sorted(value) if isinstance(value, set | frozenset) else list(value)
    raise TypeError(f"{shown(value)} is no number, text, path, list or dict")


def _command(arguments: Sequence[str], *, quiet: bool) -> tuple[int, list[str]]:
    """Its status and its output, which goes through `sys.stdout`, so that a notebook shows it."""
    # A notebook sets these, but cannot move its cursor as a terminal can.
    env = {k: v for k, v in os.environ.items() if k not in ("FORCE_COLOR", "CLICOLOR_FORCE")}
    lines: list[str] = []
    with (
        _process_group() as group,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "kernelsweep", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
            process_group=group,
        ) as child,
    ):
        assert child.stdout is not None
        try:
            for line in child.stdout:
                lines.append(line)
                if not quiet:
                    print(line, end="", flush=True)
        except BaseException:
            os.killpg(group, signal.SIGINT)
            try:
                child.communicate()
            except KeyboardInterrupt:
                os.killpg(group, signal.SIGKILL)
                child.wait()
            raise
    return child.returncode, lines


@contextmanager
def _process_group() -> Iterator[int]:
    """One for Snakemake and its jobs, so that they can be stopped together without the caller.

    Its leader stops them if the caller dies, as when a notebook's kernel is restarted.
    """
    leader = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]
    with subprocess.Popen(leader, stdin=subprocess.PIPE, process_group=0) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _cause(lines: Sequence[str]) -> str:
    start = next((i for i, line in enumerate(lines) if line.startswith(_ERROR)), -_LAST_LINES)
    return "".join(lines[start:][:_LAST_LINES]).removeprefix(_ERROR).strip()


def _is_verdict(name: str, status: int, lines: Sequence[str]) -> bool:
    """The gate's statuses are also those of a run that could not be finished."""
    ending = GateEnding.read(store.Run.named(name))
    has_error = any(line.startswith(_ERROR) for line in lines)
    return ending is not None and ending.status == status and not has_error
