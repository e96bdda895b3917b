"""TunableOp files, read back as PyTorch reads them."""

import functools
from pathlib import Path

import pytest

from consumers import cublaslt_configuration, tunableop_results
from exporting import (
    AMD,
    VALIDATORS,
    amd_files,
    cuda_files,
    export,
    indexed,
    pytorch,
    variables,
    vendor_run,
)
from kernelsweep.exports.target import probe

DEFAULT, FAST, GREEDY = (
    f"id_{n}_tile_13_stages_35_splitk_9_red_2_swizzle_0_custom_3_inner_0_cluster_7"
    for n in (21, 66, 67)
)
PLAIN = "GemmTunableOp_BFloat16_TN", "tn_8_4_2_ld_3_2_8"


@pytest.fixture
def run():
    cublaslt = functools.partial(indexed, "cublaslt")
    return vendor_run(
        cuda_files(),
        cublaslt("8x4x2 TN bf16 lda=3", (DEFAULT, 100), (GREEDY, 9, "ok", 2**21), (FAST, 50)),
        cublaslt("8x4x2 TN f16 bias=f16", (DEFAULT, 100, "wrong"), (GREEDY, 200, "ok", 2**20)),
        cublaslt("8x4x2 NT f32 batch=5", (DEFAULT, 100), (FAST, 120)),
        cublaslt("8x4x2 TN f16 d=f32", (DEFAULT, 100, "wrong"), (FAST, 50)),
    )


@pytest.mark.parametrize("name", ["v1.0/x", "x_%d_.csv"])
def test_each_device_loads_the_picks(run, name):
    result = export("tunableop", "--target", pytorch(cuda_files()), "-o", name)
    env = variables(result.stdout)
    assert env["PYTORCH_TUNABLEOP_TUNING"] == "0"
    first, second, third = (tunableop_results(env, VALIDATORS, device) for device in range(3))
    assert (second, third) == (first, {})
    assert cublaslt_configuration(first.pop(PLAIN)) == (66, 13, 35, 9, 2, 0, 3, 0, 7)
    assert first == {
        ("GemmAndBiasTunableOp_Half_TN", "tn_8_4_2_ld_2_2_8"): f"Gemm_Cublaslt_{GREEDY}",
        ("GemmStridedBatchedTunableOp_float_NT", "nt_8_4_2_B_5_ld_8_4_8"): "Default",
    }
    unwritable = "no replacement can be written: TunableOp has no GEMM of the types f16 d=f32"
    for note in ("3 of 3 entries ran", "target's 1MiB", unwritable):
        assert note in result.stderr


@pytest.mark.parametrize(
    ("setup", "status", "message"),
    [
        ({"version": "2.11.0"}, 2, "PyTorch 2.11.0 cannot use"),
        ({"device": "Other GPU"}, 2, "sees Other GPU, and the run is of Pretend GPU"),
        ({"devices": 0}, 2, "sees no GPU"),
        ({"files": []}, 2, "loads no shared library of cublaslt"),
        ({"validators_when_loading": {"PT_VERSION": "3"}}, 1, "did not load 3 of"),
        ({"unknown": [f"Gemm_Cublaslt_{FAST}"]}, 1, "has no solution of that name"),
        ({"unlaunchable": [f"Gemm_Cublaslt_{FAST}"]}, 1, "its output is unwritten"),
    ],
)
def test_a_file_that_would_not_work_is_not_written(run, setup, status, message):
    options = "--target", pytorch(cuda_files(), **setup), "-o", "x.csv"
    assert message in export("tunableop", *options, expect=status).stderr
    assert list(Path().glob("x*")) == []


def test_an_entry_that_pytorch_never_looks_up_is_not_called_checked(run):
    text = export("tunableop", "--target", pytorch(cuda_files(), untunable=["Gemm"])).stderr
    assert "2 of 3 entries ran" in text
    assert "unconfirmed.\n  gemm 8x4x2 TN bf16 lda=3\n" in text


def test_other_builds_and_other_programs_are_refused(run):
    for python, message in [
        (pytorch(cuda_files("another build")), "another build/libcublasLt.so.13 (build"),
        ("no-such-python", "'no-such-python' is none"),
        ("true", "gave no answer"),
    ]:
        assert message in export("tunableop", "--target", python, expect=2).stderr


def test_a_stored_target_serves_a_machine_without_it(run):
    python = pytorch(cuda_files())
    probe(python).write(run)
    Path(python).unlink()
    cuda_files()["cublaslt"].unlink()
    result = export("tunableop", "--devices", "3")
    assert "tunableop_results1.csv, tunableop_results2.csv, then" in result.stderr
    Path("tunableop_results2.csv").write_text(result.stdout)
    loaded = tunableop_results(variables(result.stderr), VALIDATORS, 2)
    assert loaded[PLAIN] == f"Gemm_Cublaslt_{FAST}"


@pytest.mark.rocm_double
def test_on_rocm_the_other_library_must_be_ahead_of_the_one_that_pytorch_calls(rocm):
    rocblas, hipblaslt = (functools.partial(indexed, name) for name in ("rocblas", "hipblaslt"))
    vendor_run(
        amd_files(rocm),
        rocblas("2x2x2 NN f32", (0, 100), (-9, 40)),
        hipblaslt("2x2x2 NN f32", (900, 100), (0, 50)),
        rocblas("3x2x2 NN f32", (0, 100), (-12, 100)),
        hipblaslt("3x2x2 NN f32", (900, 100), (1, 20, "ok", 2**20)),
        rocblas("4x2x2 NN f32", (0, 500), (-12, 500)),
        hipblaslt("4x2x2 NN f32", (900, 100, "wrong")),
        rocblas("5x2x2 NN f32", (0, 500)),
        hipblaslt("5x2x2 NN f32", (900, 100)),
        **AMD,
    )

    def picks(**setup):
        result = export("tunableop", "--target", pytorch(amd_files(rocm), **setup), "-o", "x.csv")
        return list(tunableop_results(variables(result.stdout), VALIDATORS).values())

    # hipBLASLt's solution needs all of the workspace, and PyTorch wants some to spare.
    assert picks() == ["Gemm_Rocblas_-9", "Default", "Gemm_Rocblas_-12", "Default"]
    by_rocblas = ["Gemm_Rocblas_-9", "Gemm_Hipblaslt_1", "Default", "Gemm_Hipblaslt_900"]
    assert picks(backend="cublas", version="2.11.0") == by_rocblas
    old = pytorch(amd_files(rocm), version="2.6.0")
    assert "no leading dimensions" in export("tunableop", "--target", old, expect=2).stderr
