"""What release 18eabca did, and every later one must do. released.json came from that release."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import typer

from harness import ROOT, gemm, kernelsweep, write_sweep
from kernelsweep.cli.app import app
from kernelsweep.data.modes import Init
from kernelsweep.ops import OPS, problem_from_key

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def fingerprint(data):
    """By tensor, a sum with unequal weights. Unlike a digest, it survives another CPU's `exp`."""
    sums = {}
    for name, array in data.arrays.items():
        parts = array.view("i1") if array.dtype.names or array.dtype.kind == "V" else array
        values = np.nan_to_num(np.asarray(parts).astype(complex).ravel(), posinf=0, neginf=0)
        sums[name] = float((values.real + values.imag / 3) @ np.cos(np.arange(values.size)))
    return sums


def facts_of(key):
    problem = problem_from_key(key)
    return {
        "key": problem.key,
        "flops": problem.flops,
        "bytes_moved": problem.bytes_moved,
        "exact": fingerprint(problem.probe("exact", 7)),
        "case": fingerprint(problem.case_data(Init.parse("Uniform"), 7)),
    }


def options():
    commands = typer.main.get_command(app).commands
    return {
        name: sorted(x for each in command.params for x in each.opts if x.startswith("-"))
        for name, command in commands.items()
    }


def columns():
    """Of the records and of each CSV file, from a run that follows another."""
    sweep = write_sweep(problems=[gemm()], libraries=["numpy"])
    kernelsweep("run", sweep, "--run", "first")
    kernelsweep("run", sweep, "--run", "second", "--keep", "first")
    found = {}
    for path in sorted(Path("reports/second").glob("*.csv")):
        with path.open() as file:
            found[path.name] = next(csv.reader(file))
    schema = pq.read_schema(next(Path("results/second/records").rglob("*.parquet")))
    return found | {"records": [f"{field.name}: {field.type}" for field in schema]}


@pytest.mark.parametrize("key", RELEASED["problems"])
def test_a_problem_keeps_its_key_its_sizes_and_its_data(key):
    found = facts_of(key)
    for name, released in RELEASED["problems"][key].items():
        is_data = isinstance(released, dict)
        assert found[name] == (pytest.approx(released, rel=1e-4, abs=1e-4) if is_data else released)


def test_every_released_op_is_pinned():
    pinned = {key.split()[0] for key in RELEASED["problems"]}
    assert len(pinned) == 30
    assert pinned <= set(OPS)


def test_every_command_keeps_its_options():
    found = options()
    for command, released in RELEASED["options"].items():
        assert set(released) <= set(found[command]), command


@pytest.mark.slow
def test_columns_are_only_added_at_the_end():
    found = columns()
    for name, released in RELEASED["columns"].items():
        assert found[name][: len(released)] == released, name


@pytest.mark.slow
def test_exit_statuses():
    shutil.copytree(ROOT / "tests/store/released/18eabca", "results")
    for status, arguments in RELEASED["statuses"]:
        kernelsweep(*arguments, expect=status)
