"""Planted runs of vendors' libraries, pretend targets, and the export command in this process."""

import io
import json
import shlex
import sys
import uuid
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from harness import ROOT
from kernelsweep.base.terminal import plain_errors
from kernelsweep.cli.export import export as export_command
from kernelsweep.libraries.builds import build_of, chip_in
from kernelsweep.store.environment import Description
from kernelsweep.store.shard import Shard
from stored_runs import SHARD, Entrant, write_run

AMD = {"kind": "hip", "model": "Pretend GPU (gfx90a:sramecc+:xnack-, 1 CUs)"}
REVISION = "d0ub1e-dirty"
VALIDATORS = {"PT_VERSION": "2.14.1", "NO_ONE_COULD_GUESS": "9.0:this"}
_APP = typer.Typer(pretty_exceptions_enable=False)
_APP.command()(export_command)


def indexed(library, problem, *solutions, init="Uniform"):
    """Each solution is an index, a time, and perhaps a status and a workspace."""
    entrants = []
    for index, time_us, *more in solutions:
        status, workspace = (*more, *("ok", 0)[len(more) :])
        known = not isinstance(index, str)
        name = index if not known else f"index_{index}"
        columns = {"solution_index": index if known else None, "workspace_bytes": workspace}
        entrants.append(Entrant(f"gemm {problem}", name, time_us, status, init, library, columns))
    return entrants


def vendor_run(files, *groups, env=None, version="5.1.0", **device):
    """The run `tuned`. `files` has the path of each library, whose name starts its labels."""
    run = write_run("tuned", [entrant for group in groups for entrant in group], **device)
    description, shard = Description.read(run), Shard.read(run.shard_file(SHARD))
    chip = chip_in(description.environment.device["model"])
    for spec in shard.libraries:
        name = spec["label"].partition("-")[0]
        spec |= {"name": name, "path": str(files[name]), "env": env or {}}
        identity = {"version": f"{name} {version}", "build": build_of(name, files[name], chip)}
        description.environment.libraries[spec["label"]] = identity | spec["env"]
    description.write(run)
    shard.write(run.shard_file(SHARD))
    return run


def amd_files(rocm):
    return {name: rocm / "lib" / f"lib{name}.so" for name in ("rocblas", "hipblaslt")}


def cuda_files(content="one build"):
    path = Path(content, "libcublasLt.so.13").absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return {"cublaslt": path}


def pytorch(files, /, **setup):
    """An interpreter that has the double of PyTorch, and neither kernelsweep nor any package."""
    setup = {
        "version": "2.14.1",
        "device": "Pretend GPU" if "cublaslt" in files else "gfx90a",
        "devices": 2,
        "workspace": 2**20,
        "backend": "cublaslt",
        "validators": VALIDATORS,
        "revision": REVISION,
        "files": list(map(str, files.values())),
        **setup,
    }
    path = Path(f"python-{uuid.uuid4().hex}").absolute()
    places = f"{ROOT / 'tests/doubles/pytorch'}:{ROOT / 'tests'}"
    command = ["env", f"TORCH_DOUBLE={json.dumps(setup)}", f"PYTHONPATH={places}", sys.executable]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} -S "$@"\n')
    path.chmod(0o755)
    return str(path)


def export(form, *options, run="tuned", expect=0):
    out, err = io.StringIO(), io.StringIO()
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as end,
        plain_errors(),
    ):
        _APP([run, "--format", form, *options])
    assert end.value.code == expect, err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def variables(text):
    """As a shell would set them."""
    lines = (shlex.split(line) for line in text.splitlines() if line.startswith("export "))
    return dict(setting.split("=", 1) for _, setting in lines)
