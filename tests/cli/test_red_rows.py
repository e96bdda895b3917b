"""A red row has one verdict, and commands that repeat both of its sides."""

import os
import shlex
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from harness import gemm, measure, read_csv
from kernelsweep.analysis.regression.comparison import Sides
from kernelsweep.base.errors import BadInputError
from kernelsweep.cli import driver
from kernelsweep.cli.app import app
from kernelsweep.cli.compare import compare_runs
from kernelsweep.store.environment import Description
from kernelsweep.store.pairing import Pairing
from kernelsweep.store.shard import Method
from kernelsweep.sweep.gate_file import GateFile
from kernelsweep.tuner.command import with_variables
from stored_runs import Entrant, write_run

P, ISA = "gemm 8x8x8 NN f32", "ONEDNN_MAX_CPU_ISA"


@pytest.mark.parametrize("solutions", ["default", "heuristic", "search", "all"])
def test_a_default_that_is_the_best_on_both_sides_gets_one_verdict(solutions):
    write_run("a", [Entrant(P, "avx512", 10)], method=Method(solutions))
    run = write_run("b", [Entrant(P, "avx2", 17.7)], day=1, method=Method(solutions))
    default, best = Sides(run, Pairing("a")).compare(GateFile()).findings
    assert (best.verdict, best.cause, best.reason) == ("regressed", default.cause, default.reason)


def test_each_sides_command_brings_its_own_variables_in_either_shell(monkeypatch):
    write_run("a", [Entrant(P, "x", 10)])
    run = write_run("b", [Entrant(P, "x", 20)], day=1)
    description = Description.read(run)
    identity = {**description.environment.libraries["lib"], ISA: "AVX2 'x'"}
    environment = replace(description.environment, libraries={"lib": identity})
    replace(description, environment=environment).write(run)
    assert compare_runs(["a", "b"], None, unlike_devices=False) == 1
    row, [best] = read_csv("reports/b/regressions.csv")[0], read_csv("reports/b/best.csv")

    seen = []
    monkeypatch.setattr(driver, "drive", lambda *_, **__: seen.append(os.environ.get(ISA)) or True)
    for command in (row["command"], best["command"], row["baseline_command"]):
        monkeypatch.setenv(ISA, "of this shell")
        assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    assert seen == ["AVX2 'x'", "AVX2 'x'", None]
    error = CliRunner().invoke(app, ["driver", P, "--env", ISA]).exception
    assert isinstance(error, BadInputError)
    assert "--env takes NAME=VALUE" in str(error)


def test_a_record_names_the_variables_that_count_once_and_no_others(monkeypatch):
    logging = ["NPY_LOG", "NPY_LOG_LEVEL", "NPY_LOGINFO_DBG", "NPY_ENABLE_LOGGING", "MKL_VERBOSE"]
    for name in ["NPY_EPILOGUE", "NPY_CATALOG", "NPY_LOGIC_PATH", *logging]:
        monkeypatch.setenv(name, "0")
    library = {"name": "numpy", "env": {"NPY_OWN": "1"}}
    for record in measure(problems=[gemm()], libraries=[library]):
        command = record["command"]
        assert "--env NPY_CATALOG=0 --env NPY_EPILOGUE=0 --env NPY_LOGIC_PATH=0" in command
        assert not any(f"{name}=" in command for name in [*logging, "NPY_OWN", "NUM_THREADS"])
    assert with_variables(command, {"NPY_OWN": "1", "NPY_CATALOG": "0"}) == command
