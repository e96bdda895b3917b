"""rocBLAS and hipBLASLt, over their doubles."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import (
    admitted,
    failures,
    gemm,
    kernelsweep,
    measure,
    read_csv,
    statuses,
    where,
    write_sweep,
)
from kernelsweep import devices
from kernelsweep.base.cache import digest
from kernelsweep.base.errors import BadInputError
from kernelsweep.base.status import Stage
from kernelsweep.sweep.sweep import Sweep
from kernelsweep.tuner.discovery import find_libraries
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import Listing, Outcome, Setup, Step
from rocm_doubles import build_hipblaslt

pytestmark = pytest.mark.rocm_double

TILED = "Cijk_Ailk_Bljk_MT{}x32_MI16x16x1_{}".format
DEFAULT, SPLIT = TILED("64x64", "GSU1_default"), TILED("16x16", "GSU4_split")


def found(library):
    sweep = Sweep.load(write_sweep(device="hip", problems=[gemm()], libraries=[library]))
    device = devices.discover("hip")[0]
    return device, find_libraries(device, sweep.libraries)[0]


@contextmanager
def worker(library):
    device, each = found(library)
    with Supervisor(Setup(device, each.spec), each.identity) as supervisor:
        yield supervisor


def listed(supervisor, setting, problem="13x9x21 NN f32"):
    names = supervisor.list_solutions(Listing(f"gemm {problem}", setting))
    return names if isinstance(names, Outcome) else [names[0], *sorted(names[1:])]


@pytest.mark.parametrize(
    ("library", "more", "declined"),
    [
        (
            "rocblas",
            ["CC c64", "NC c128 alpha=1+2j", "NN f16 compute=f16"],
            {
                "NN f8_e4m3_fnuz": "rocBLAS has no GEMM for",
                "NN f32 d=f16": "rocblas_status_not_implemented",
                "NN f32 batch=2 batch_mode=pointers": "arrays of pointers",
            },
        ),
        (
            "hipblaslt",
            ["TN f8_e4m3_fnuz b=f8_e5m2_fnuz d=f16", "CC c64", "NC c128 alpha=1+2j"],
            {
                "NN i8x4": "hipBLASLt has no type for",
                "NN f8_e4m3": "gfx90a has the other family of fp8",
                "NN f32 d=f16": "finds no solution",
                "NN f32 batch=2 batch_mode=pointers": "INVALID_VALUE for MATRIX_LAYOUT_BATCH_MODE",
            },
        ),
    ],
)
def test_each_type_and_layout_reaches_the_library_intact(library, more, declined):
    problems = ["NT f64", "TT tf32", "TN f16 d=f32", "NN bf16 c_equals_d=true", "NN i8", *more]
    problems += ["TN f32 batch=3 lda=30 ldb=25 ldc=14 ldd=15 stride_a=0 stride_d=200"]
    with worker(library) as supervisor:
        for problem in problems:
            key = f"gemm 13x9x21 {problem}"
            default = tuple(listed(supervisor, "default", key[5:]))
            steps = [
                Step(key, Stage.ADMIT, default, x, None, "GuardPageAll")
                for x in ("exact", "scaled")
            ]
            outcomes = [(each.status, each.max_error) for _, [each] in supervisor.run(steps)]
            assert outcomes == [("ok", 0)] * 2, problem
        for problem, reason in declined.items():
            outcome = listed(supervisor, "default", f"13x9x21 {problem}")
            assert (outcome.status, reason in outcome.detail) == ("unsupported", True), problem


def test_rocblas_lists_by_problem_and_by_type_on_both_backends():
    fitting = ["default", "index_-11", "index_-12", "index_-14"]
    with worker({"name": "rocblas", "backend": "tensile"}) as supervisor:
        assert listed(supervisor, "search") == fitting
        assert listed(supervisor, "search", "13x9x21 NN f32 batch=2") == fitting
        assert set(listed(supervisor, "all")) == {*fitting, "index_-13"}
        assert "index_-12" not in listed(supervisor, "search", "13x9x21 NN f32 workspace=0")
        assert "index_-15" in listed(supervisor, "search", "13x9x21 NN tf32")
        assert listed(supervisor, "all", "0x9x21 NN f32") == ["default"]
        assert listed(supervisor, "search") == fitting

    # This backend launches during the index check, which must not touch an output that adds up.
    records = measure(
        device="hip",
        problems=[gemm(beta=1, c_equals_d=True)],
        libraries=[{"name": "rocblas", "backend": "hipblaslt"}],
        solutions=["index_7", "index_8", "index_-99", "fastest"],
    )
    assert admitted(records, library="rocblas-hipblaslt") == {"default", "index_7"}
    assert failures(records) == set()
    for name in ("index_8", "index_-99", "fastest"):
        assert statuses(records, solution=name) == {"unsupported"}


def test_loading_code_from_a_slow_disk_is_no_timeout(monkeypatch):
    monkeypatch.setenv("DOUBLE", "slow_disk")
    records = measure(
        device="hip", problems=[gemm()], libraries=["rocblas"], solutions="default", timeout_s=0.5
    )
    assert (statuses(records), admitted(records)) == ({"ok"}, {"default"})


def test_a_solution_that_spoils_its_capture_is_timed_without_a_graph():
    names = ["index_-14", "index_-12"]
    records = measure(device="hip", problems=[gemm()], libraries=["rocblas"], solutions=names)
    times = {r["solution"]: round(r["time_us"]) for r in where(records, stage="confirm")}
    assert times == {"default": 400, "index_-14": 300, "index_-12": 200}


def test_hipblaslt_names_its_solutions_and_lists_them_all(monkeypatch):
    with worker("hipblaslt") as supervisor:
        assert listed(supervisor, "default") == [DEFAULT]
        names = [DEFAULT, SPLIT, TILED("32x32", "GSU1_plain"), "index_18", "short#19"]
        assert listed(supervisor, "all", "64x9x21 NN f32") == names
        assert SPLIT not in listed(supervisor, "all", "13x9x21 NN f32 workspace=0")
        step = Step("gemm 13x9x21 NN f32", Stage.ADMIT, (SPLIT,), "exact", None, "NaN")
        [(_, [seen])] = supervisor.run([step])
        assert (seen.solution_index, seen.tile_m, seen.split_k, seen.workspace_bytes) == (
            0,
            16,
            4,
            4096,
        )

    monkeypatch.setenv("DOUBLE", "many")
    with worker({"name": "hipblaslt", "kernel_names": False}) as supervisor:
        assert listed(supervisor, "default") == ["index_900"]
        assert [len(listed(supervisor, each)) for each in ("heuristic", "all")] == [32, 5005]


def test_a_wrong_solution_leaves_nothing_in_the_handle_for_the_next(monkeypatch):
    monkeypatch.setenv("DOUBLE", "flags")
    names = SPLIT, "leaves_flags_set", SPLIT
    steps = [Step("gemm 13x9x21 NN f32", Stage.ADMIT, (x,), "exact", None, "NaN") for x in names]
    with worker("hipblaslt") as supervisor:
        assert [each.status for _, [each] in supervisor.run(steps)] == ["ok", "wrong", "ok"]


def test_the_hipblaslt_of_rocm_6_has_vector_scales_and_no_complex_types(rocm):
    path = Path("old/libhipblaslt.so.0").absolute()
    build_hipblaslt(path, rocm, "-DVERSION=1201")
    key = "gemm 13x9x21 TN f8_e4m3_fnuz d=f16 scale_a=vector scale_b=vector"
    with worker({"name": "hipblaslt", "path": str(path)}) as supervisor:
        step = Step(key, Stage.ADMIT, ("index_900",), "exact", None, "NaN")
        assert [each.status for _, [each] in supervisor.run([step])] == ["ok"]
        assert "complex types from version 1.4" in listed(supervisor, "all", "4x4x4 NN c64").detail


def test_a_rocblas_solution_that_lacks_workspace_is_unsupported():
    step = Step(
        "gemm 13x9x21 NN f32 workspace=8", Stage.ADMIT, ("index_-12",), "exact", None, "NaN"
    )
    with worker("rocblas") as supervisor:
        [(_, [seen])] = supervisor.run([step])
    assert seen.status == "unsupported"
    assert seen.detail == "it needs more workspace than the limit of 8 bytes"


@pytest.mark.slow
def test_a_label_names_a_solution_and_stands_in_the_report():
    label = "MT16x16x32_MI16x16_GSU4_" + digest(SPLIT)[:6]
    told = kernelsweep("run", write_sweep(device="hip", problems=[gemm()], libraries=["hipblaslt"]))
    assert label in told.stdout
    [best] = read_csv("reports/latest/best.csv")
    assert (best["best_solution"], best["best_solution_label"]) == (SPLIT, label)
    assert f"<code>{label}</code>" in Path("reports/latest/index.html").read_text()
    options = "--device", "hip", "--library", "hipblaslt", "--solution", label, "--probe", "exact"
    assert f"{label}: ok" in kernelsweep("driver", best["problem"], *options).stdout


def test_vendor_stands_for_the_libraries_that_are_not_named():
    def labels(*libraries):
        sweep = Sweep.load(write_sweep(device="hip", problems=[gemm()], libraries=list(libraries)))
        return [x.spec.label for x in find_libraries(devices.discover("hip")[0], sweep.libraries)]

    assert labels("hipblaslt", "vendor") == ["hipblaslt", "rocblas"]
    with pytest.raises(BadInputError, match="vendor needs the label rocblas"):
        labels({"name": "hipblaslt", "label": "rocblas"}, "vendor")
    assert labels({"name": "vendor", "without": "rocBLAS"}) == ["hipblaslt"]
    with pytest.raises(BadInputError, match="without leaves no library for gemm"):
        labels({"name": "vendor", "without": ["rocblas", "hipblaslt"]})
    with pytest.raises(BadInputError, match="only vendor has this key"):
        labels({"name": "rocblas", "without": "hipblaslt"})
    with pytest.raises(BadInputError, match="did you mean 'pytorch'"):
        labels({"name": "vendor", "without": "pytorh"})


def test_a_build_is_its_file_and_the_kernels_beside_it(rocm):
    build_hipblaslt(Path("old/libhipblaslt.so.0").absolute(), rocm, "-DVERSION=1000")
    old = {"name": "hipblaslt", "path": "old/libhipblaslt.so.0"}
    with worker(old) as supervisor:
        assert listed(supervisor, "default") == ["index_900"]  # It has no C++ interface.
        assert (
            "swish from version 1.0"
            in listed(supervisor, "all", "1x1x1 NN f32 activation=swish").detail
        )

    folder = Path("old/hipblaslt/library")
    folder.mkdir(parents=True)
    identities = [found(old)[1].identity]
    for name in ("TensileLibrary_gfx942.dat", "TensileLibrary_gfx90a.dat"):
        (folder / name).write_text("logic")
        identities.append(found(old)[1].identity)
    assert identities[0]["version"] == "hipBLASLt 0.10.0"
    assert identities[0] == identities[1] != identities[2]

    Path(".kpack").mkdir()
    for chip in ("gfx942", "gfx90a"):
        Path(f".kpack/blas_lib_{chip}.kpack").write_text("device code")
        identities.append(found(old)[1].identity)
    assert identities[2] == identities[3] != identities[4]


def test_the_bench_protocol_makes_two_cold_and_ten_hot_calls(monkeypatch):
    Path("counting.c").write_text(
        "#include <stdio.h>\n"
        "void gemm(const float *a, float *d) {\n"
        '  FILE *f = fopen("calls", "a"); fprintf(f, "%p\\n", d); fclose(f); }\n'
    )
    library = {"kernel": "counting.c", "arguments": ["a", "d"]}
    sweep = Sweep.load(write_sweep(problems=[gemm()], libraries=[library]))
    device = devices.discover("cpu")[0]
    [each] = find_libraries(device, sweep.libraries)
    with Supervisor(Setup(device, each.spec, protocol="bench"), each.identity) as supervisor:
        step = Step("gemm 13x9x21 NN f32", Stage.CONFIRM, ("default",), "time", "Uniform", None, 0)
        [(_, [outcome])] = supervisor.run([step])
    calls = Path("calls").read_text().split()
    assert (len(calls), len(set(calls)), len(outcome.samples_us)) == (12, 1, 1)

    records = measure(
        device="hip",
        problems=[gemm()],
        libraries=["rocblas"],
        solutions="default",
        protocol="bench",
    )
    rounds = where(records, stage="confirm", admitted=True)
    assert [r["rotation_bytes"] for r in rounds] == [4 * (13 * 21 + 21 * 9 + 13 * 9)]
    assert all("--protocol bench" in record["command"] for record in records)
