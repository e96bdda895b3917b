"""Aiming a sweep at a PyTorch, and the way from there to the files that it loads."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from consumers import hipblaslt_runs, rocblas_runs, tunableop_results
from exporting import REVISION, VALIDATORS, amd_files, cuda_files, pytorch, variables
from harness import gemm, write_sweep
from kernelsweep.analysis.tables import analyse
from kernelsweep.base.errors import BadInputError
from kernelsweep.cli.export import export as export_command
from kernelsweep.exports.outputs import write_exports
from kernelsweep.exports.target import aim, probe
from kernelsweep.jobs.invocation import Invocation
from kernelsweep.jobs.shard_job import measure_shard
from kernelsweep.plan.settings import Settings
from kernelsweep.sweep.sweep import Sweep


def aimed(python, **keys):
    sweep = Sweep.load(write_sweep(**{"device": "auto", "problems": [gemm()], **keys}))
    return aim(sweep, sweep.expand(), python)


def test_a_sweep_takes_the_targets_libraries_and_workspace(monkeypatch, capsys):
    own, other = (str(cuda_files(name)["cublaslt"]) for name in ("own", "other"))
    python = pytorch({"cublaslt": own})
    problems = [gemm(calls=2), gemm(workspace="2MiB", calls=3), gemm(workspace=64)]
    libraries = ["rocblas", {"name": "cublaslt", "path": other}]
    sweep, wanted = aimed(python, problems=problems, libraries=libraries)
    assert sweep.device == "cuda"
    paths = {spec.label: spec.path for _, spec in sweep.libraries}
    assert paths == {"cublaslt": other, "cublaslt-target": own}
    calls = {key.split()[-1]: each.calls for key, each in wanted.items()}
    assert calls == {"workspace=1MiB": 5, "workspace=64": 1}
    assert "rocblas is left out" in capsys.readouterr().err
    with pytest.raises(BadInputError, match="the target's PyTorch is for cuda"):
        aimed(python, device="cpu")

    monkeypatch.setenv("CUBLASLT_WORKSPACE_SIZE", "4096")
    _, wanted = aimed(pytorch({"cublaslt": own}, version="2.11.0"))
    assert list(wanted) == ["gemm 13x9x21 NN f32 workspace=4MiB"]
    assert "PyTorch 2.11.0 cannot use" in capsys.readouterr().err


@pytest.mark.rocm_double
def test_a_wheel_brings_its_own_hip_runtime(rocm):
    wheel = Path(shutil.copytree(rocm / "lib", "torch/lib")).absolute()
    files = amd_files(wheel.parent) | {"hip": wheel / "libamdhip64.so"}
    sweep, _ = aimed(pytorch(files), libraries=[{"name": "rocblas", "backend": "tensile"}])
    [(_, spec)] = sweep.libraries
    assert spec.path == str(files["rocblas"])
    assert spec.env == {"ROCM_PATH": str(wheel.parent), "ROCBLAS_USE_HIPBLASLT": "0"}


def test_planning_needs_no_analysis():
    modules = "kernelsweep.exports.target, kernelsweep.exports.revisions, kernelsweep.cli.export"
    code = f"import sys, {modules}; print({{'polars', 'duckdb'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.rocm_double
def test_measured_indices_reach_every_consumer(rocm, monkeypatch, capsys):
    python = pytorch(amd_files(rocm), workspace=8192)
    problems = [gemm(64, 2, 21, dtype="f16")]
    names = ["index_-13", "short#19"]
    sweep, wanted = aimed(python, problems=problems, solutions=names)
    sweep = replace(sweep, method=replace(sweep.method, rounds=2))
    monkeypatch.setattr(Sweep, "load", lambda _: sweep)
    monkeypatch.setattr(Sweep, "expand", lambda _: wanted)
    invocation = Invocation(Settings("sweep.yaml", "tuned"), dry=False)
    invocation.commit()
    run = invocation.run
    probe(python).write(run)
    for shard in invocation.shards:
        measure_shard(run, shard, print)
    write_exports(run, analyse(run))

    env = variables((run.report / "exports.txt").read_text())
    text = Path(env["ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"]).read_text()
    assert rocblas_runs(text, "NN", 64, 2, 21, ("f16_r", "f16_r", "f32_r"), (64, 21, 64)) == 2
    text = Path(env["HIPBLASLT_TUNING_OVERRIDE_FILE"]).read_text()
    assert hipblaslt_runs(text, REVISION, "NN", 64, 2, 21, (*["f16_r"] * 3, "f32_r")) == 19
    signature = "GemmTunableOp_Half_NN", "nn_64_2_21_ld_64_21_64"
    assert tunableop_results(env, VALIDATORS, 1) == {signature: "Gemm_Hipblaslt_19"}
    capsys.readouterr()
    export_command("tuned", "tunableop", Path("checked.csv"), target=python)
    assert "1 of 1 entries ran" in capsys.readouterr().err
