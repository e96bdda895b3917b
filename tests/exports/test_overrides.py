"""The libraries' own override files, read back as the libraries read them."""

import csv
import functools
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from consumers import hipblaslt_runs, rocblas_runs
from exporting import AMD, REVISION, amd_files, export, indexed, pytorch, variables, vendor_run
from kernelsweep.exports.hipblaslt_file import OverrideFile
from kernelsweep.exports.revisions import note_revisions
from kernelsweep.importers.base import SkipError

pytestmark = pytest.mark.rocm_double

rocblas, hipblaslt = (functools.partial(indexed, name) for name in ("rocblas", "hipblaslt"))
F32, HALF = ("f32_r",) * 3, ("f16_r", "f16_r", "f32_r")
LT_HALF = ("f16_r", *HALF)
SMALL = "8x4x2 NN f16"


@pytest.fixture
def plant(rocm):
    return functools.partial(vendor_run, amd_files(rocm), version="1.2.2", **AMD)


def small_by_rocblas(result):
    return rocblas_runs(result.stdout, "NN", 8, 4, 2, HALF, (8, 2, 8))


def by_hipblaslt(text, m, **more):
    found = {hipblaslt_runs(text, REVISION, "NN", m, 4, 2, LT_HALF, old=x, **more) for x in (0, 1)}
    [index] = found
    return index


def test_rocblas_finds_each_winner_under_the_key_of_its_own_call(plant):
    plant(
        rocblas("8x4x2 TN f32 lda=3 alpha=3 beta=0.5", (0, 100), (-11, 50)),
        rocblas("8x4x2 NT f16 batch=3 stride_a=40", (0, 100), (-1162085757, 50)),
        rocblas(SMALL, (0, 100), (-9, 20), (-13, 50), (-14, 10, "wrong")),
        rocblas("9x4x2 NN f16", (0, 100), (-12, 99.9)),
        rocblas("7x4x2 NN f16", (0, 100, "wrong"), (-12, 300)),
        rocblas("6x4x2 NN f16", (0, 100, "wrong"), (-2, 300)),
        rocblas("5x4x2 NN f16 alpha=0", (0, 100), (-12, 30)),
    )
    result = export("rocblas")
    runs = functools.partial(rocblas_runs, result.stdout)
    for strides in ((0, 0, 0), (1, 1, 1)):
        assert runs("TN", 8, 4, 2, F32, (3, 2, 8), beta=0.5, strides=strides) == 0
    assert runs("TN", 8, 4, 2, F32, (3, 2, 8), beta=0) is None
    assert runs("NT", 8, 4, 2, HALF, (8, 4, 8), batch=3, strides=(40, 8, 32)) == 1162085746
    found = [runs("NN", m, 4, 2, HALF, (m, 2, m)) for m in (9, 8, 7, 6, 5)]
    assert found == [None, 2, 1, None, None]
    assert "4 picks (1 in place of a failing default); the default stays for 1 key" in result.stderr
    assert "Not the winner: the winner is not a Tensile solution" in result.stderr
    warning = result.stderr.partition("the default fails, and no replacement can be written")[2]
    assert warning.splitlines()[1] == "  gemm 6x4x2 NN f16"
    assert "an alpha of 0" in result.stderr
    assert list(variables(result.stderr)) == ["ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"]


@pytest.mark.parametrize(
    ("version", "backend", "expected"),
    [("4.3.0", None, 6), ("4.4.1", None, 6), ("5.1.0", None, None), ("4.3.0", "0", 6)],
)
def test_a_positive_index_is_written_only_if_it_is_tensiles(plant, version, backend, expected):
    env = {"ROCBLAS_USE_HIPBLASLT": backend} if backend else {}
    plant(rocblas(SMALL, (0, 100), (7, 50)), version=version, env=env)
    result = export("rocblas")
    assert small_by_rocblas(result) == expected
    assert ("may be hipBLASLt's" in result.stderr) == (expected is None)
    assert variables(result.stderr).get("ROCBLAS_USE_HIPBLASLT") == backend


def test_one_key_gets_a_solution_that_is_sound_and_ahead_for_all_its_problems(plant):
    plant(
        hipblaslt(SMALL, (900, 100), (1, 20), (2, 60)),
        hipblaslt(f"{SMALL} bias=f16", (900, 100), (1, 20, "wrong"), (2, 50), (3, 10)),
        hipblaslt("7x4x2 NN f16", (900, 100), (1, 90)),
        hipblaslt("7x4x2 NN f16 lda=9", (900, 100), (1, 300)),
        hipblaslt("6x4x2 NN f16", (900, 100), (1, 50)),
        hipblaslt("6x4x2 NN f16 beta=1", (900, 100, "wrong"), (2, 500)),
        hipblaslt("5x4x2 NN f16 batch=2", (900, 100), (0, 20), (4, 50)),
        hipblaslt("4x4x2 NN f16", (900, 100), (1, 50)),
        hipblaslt("4x4x2 NN f16 beta=1", (900, None)),
    )
    result = export("hipblaslt", "-o", "a folder/override.txt")
    text = Path(variables(result.stdout)["HIPBLASLT_TUNING_OVERRIDE_FILE"]).read_text()
    assert [by_hipblaslt(text, m) for m in (8, 7, 6, 5, 4)] == [2, None, None, None, None]
    assert by_hipblaslt(text, 5, batch=2) == 4
    for reason in ("sound and ahead for all", "WARNING: the default fails", "not confirmed"):
        assert reason in result.stderr


def test_init_modes_share_a_key(plant):
    plant(
        hipblaslt(SMALL, (900, 100), (1, 50), (2, 70)),
        hipblaslt(SMALL, (900, 100), (1, 400), (2, 60), init="TrigSin"),
    )
    assert by_hipblaslt(export("hipblaslt").stdout, 8) == 2


def test_fp8_and_tf32_have_the_names_of_the_build(plant):
    problems = "8x4x2 TN f8_e4m3_fnuz d=f16", "8x4x2 TN tf32"
    for version, name, tf32 in (("1.0.0", "f8_fnuz_r", "xf32_r"), ("0.10.0", "f8_r", "f32_r")):
        plant(*(hipblaslt(each, (900, 100), (1, 50)) for each in problems), version=version)
        text = export("hipblaslt").stdout
        for types in ((name, name, "f16_r", "f32_r"), (*F32, tf32)):
            assert hipblaslt_runs(text, REVISION, "TN", 8, 4, 2, types, old=version < "1") == 1


def test_only_the_newer_hipblaslt_has_a_key_for_tf32(plant):
    groups = (
        hipblaslt("8x4x2 TN tf32", (900, 100), (1, 50)),
        hipblaslt("8x4x2 TN f32", (900, 100), (2, 50)),
    )
    plant(*groups, version="1.0.0")
    runs = functools.partial(hipblaslt_runs, export("hipblaslt").stdout, REVISION, "TN", 8, 4, 2)
    assert [runs((*F32, compute)) for compute in ("xf32_r", "f32_r")] == [1, 2]
    plant(*groups, version="0.12.1")
    assert "no one solution is sound and ahead for all" in export("hipblaslt").stderr


@pytest.mark.parametrize(("version", "named"), [("1.4.1", False), ("1.5.0", True)])
def test_a_hipblaslt_that_checks_rows_by_name_is_given_it(plant, version, named):
    default, winner = hipblaslt(SMALL, (900, 100), (1, 50))
    plant([default, replace(winner, solution="Cijk_Ailk_Bljk_MT8x8x8")], version=version)
    row = next(csv.DictReader(export("hipblaslt").stdout.splitlines()[1:]))
    assert row.get("solution_name") == ("Cijk_Ailk_Bljk_MT8x8x8" if named else None)
    assert len(row) == 37 + named


def test_a_build_without_a_revision_takes_no_row_without_a_name():
    file = OverrideFile.of("hipBLASLt 1.5.0", "", AMD["model"])
    file.require_usable("Cijk_Ailk_Bljk_MT8x8x8", 5)
    with pytest.raises(SkipError, match="without a git revision"):
        file.require_usable("index_5", 5)


@pytest.mark.parametrize(
    ("model", "warned"),
    [
        ("MI355X (gfx950", True),
        ("RX (gfx1201", True),
        ("MI300A (gfx942", True),
        ("MI300X (gfx942", False),
    ],
)
def test_forcing_tensile_where_it_is_not_the_default_is_warned_of(plant, model, warned):
    forced = {"ROCBLAS_USE_HIPBLASLT": "0"}
    plant(rocblas(SMALL, (0, 100), (-13, 50)), env=forced, model=f"{model}, 1 CUs)")
    assert ("moves them all to Tensile" in export("rocblas").stderr) == warned


def test_the_revision_is_the_measured_librarys_and_travels_with_the_run(rocm):
    copy = Path(shutil.copy(amd_files(rocm)["hipblaslt"], ".")).absolute()
    run = vendor_run({"hipblaslt": copy}, hipblaslt(SMALL, (900, 100), (1, 50)), **AMD)
    measured, before = copy.read_bytes(), run.description.read_text()
    copy.write_bytes(measured + b"upgraded")
    assert "the one here is another build" in export("hipblaslt", expect=2).stderr
    copy.write_bytes(measured)
    note_revisions(run)
    copy.unlink()
    assert by_hipblaslt(export("hipblaslt").stdout, 8) == 1
    assert run.description.read_text() == before


def test_a_target_runs_the_picks_or_nothing_is_written(plant, rocm):
    plant(
        rocblas(SMALL, (0, 100), (-13, 50)),
        hipblaslt(SMALL, (900, 100), (1, 20, "ok", 2**21), (2, 50)),
    )
    python = pytorch(amd_files(rocm))
    result = export("hipblaslt", "--target", python)
    assert by_hipblaslt(result.stdout, 8) == 2
    assert "does not fit the target's 1MiB" in result.stderr
    for text in (result.stderr, export("rocblas", "--target", python).stderr):
        assert "1 of 1 entries ran" in text

    Path("kept").write_text("an earlier tuning")
    python = pytorch(amd_files(rocm), revision="another", unlaunchable=[2])
    for form, cause in (("hipblaslt", "solution 900 ran"), ("rocblas", "not valid")):
        assert cause in export(form, "--target", python, "-o", "kept", expect=1).stderr
    assert Path("kept").read_text() == "an earlier tuning"


def test_a_format_that_does_not_apply_says_why(plant):
    plant(*(indexed(f"rocblas-{x}", SMALL, (0, 100), (-12 - x, 50)) for x in (0, 1)))
    for arguments, message in [
        (["rocblas"], "one of rocblas-0, rocblas-1; export with --library"),
        (["rocblas", "--library", "rocblas-2"], "did you mean"),
        (["hipblaslt"], "takes results of hipblaslt"),
        (["tunableop"], "give --target PYTHON"),
        (["table", "--devices", "2"], "serves every device"),
        (["rocbals"], "did you mean 'rocblas'"),
    ]:
        assert message in export(*arguments, expect=2).stderr
    assert small_by_rocblas(export("rocblas", "--library", "rocblas-1")) == 2
    plant(rocblas(SMALL, (0, 100), (7, 50)), env={"ROCBLAS_USE_HIPBLASLT": "1"})
    assert "no effect on rocBLAS's hipblaslt backend" in export("rocblas", expect=2).stderr


def test_what_was_never_admitted_is_never_exported(plant):
    run = plant(rocblas(SMALL, (0, 100), (-12, 50)))
    records = pq.read_table(run.parquet("0001"))
    column = records.schema.get_field_index("admitted")
    unverified = records.set_column(column, "admitted", pa.array([False] * len(records)))
    pq.write_table(unverified, run.parquet("0001"))
    assert "has no admitted result" in export("rocblas", expect=2).stderr
    assert "has no confirmed result" in export("table", expect=2).stderr
