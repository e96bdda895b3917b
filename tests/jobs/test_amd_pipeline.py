"""The whole pipeline on `device: hip`: the real hip-python and our ctypes, over the doubles."""

import functools
import itertools
import shlex
from collections import defaultdict
from pathlib import Path

import pytest

from harness import admitted, gemm, kernelsweep, measure, query, read_csv, where, write_sweep

pytestmark = pytest.mark.rocm_double

# rocBLAS is lent the whole workspace, which the host is slow to poison.
small = functools.partial(gemm, workspace="8KiB")
SPLIT = "Cijk_Ailk_Bljk_MT16x16x32_MI16x16x1_GSU4_split"
PLANTED = {
    ("rocblas", "index_-21"): ("wrong", "elements of d are wrong"),
    ("rocblas", "index_-22"): ("out_of_bounds", "Memory access fault by GPU node-2"),
    ("rocblas", "index_-23"): ("out_of_bounds", "wrote to byte 1 past the end of d"),
    ("rocblas", "index_-24"): ("crashed", "SIGABRT"),
    ("rocblas", "index_-25"): ("timeout", "still running after 1 s"),
    ("hipblaslt", "drops_k_tail"): ("wrong", "elements of d are wrong"),
    ("hipblaslt", "reads_past_a"): ("out_of_bounds", "Memory access fault by GPU node-2"),
    ("hipblaslt", "writes_past_workspace"): ("out_of_bounds", "past the end of the workspace"),
    ("hipblaslt", "traps"): ("crashed", "SIGABRT"),
    ("hipblaslt", "hangs"): ("timeout", "still running after 1 s"),
}


@pytest.mark.slow
def test_planted_solutions_lose_and_two_devices_are_both_used_and_never_shared(monkeypatch):
    monkeypatch.setenv("DOUBLE", "planted")
    monkeypatch.setenv("DOUBLE_LOG", str(Path("uses").absolute()))
    problems = [small(13, 9, 21), small(64, 2, 21), small(13, 2, 21, dtype="i8x4")]
    write_sweep(device="auto", problems=problems, solutions="all", timeout_s=1)
    result = kernelsweep("run", "sweep.yaml", "--cores", "1")
    assert "rocblas, hipblaslt on 2 x Pretend GPU (gfx90a:sramecc+:xnack-, 1 CUs)" in result.stderr

    best = [
        (row["library"], row["best_solution"], row["default_us"], row["speedup"])
        for row in read_csv("reports/latest/best.csv")
    ]
    assert best == [
        *(("rocblas", "index_-12", "400.0", "2.0"), ("hipblaslt", SPLIT, "400.0", "2.0")),
        *(("rocblas", "index_-13", "400.0", "4.0"), ("hipblaslt", "short#19", "400.0", "4.0")),
        *(("rocblas", "", "", ""), ("hipblaslt", "", "", "")),
    ]
    failures = read_csv("reports/latest/failures.csv")
    assert {(row["library"], row["solution"]) for row in failures} == PLANTED.keys()
    for (_, name), (status, detail) in PLANTED.items():
        own = [row for row in failures if row["solution"] == name]
        assert ({row["status"] for row in own}, detail in own[0]["detail"]) == ({status}, True), (
            name
        )
        assert len({row["problem"] for row in own}) == 2
    invalid = query(
        "SELECT status, detail FROM records WHERE solution = 'index_-13' AND flops = 4914"
    )
    assert invalid == [{"status": "unsupported", "detail": "rocblas_status_invalid_value"}]
    assert query("SELECT DISTINCT guard FROM records") == [{"guard": "pages"}]

    # From each driver's first work on a device to its last, no other driver was on that device.
    spans = defaultdict(list)
    for line in Path("uses").read_text().splitlines():
        device, driver, time = line.split()
        spans[device, driver].append(float(time))
    assert len(spans) == len({driver for _, driver in spans}) == 3
    assert {device for device, _ in spans} == {"0", "1"}
    for (one, first), (other, second) in itertools.combinations(spans.items(), 2):
        assert one[0] != other[0] or max(first) < min(second) or max(second) < min(first)
    assert len(query("SELECT DISTINCT device_id FROM records")) == 2

    command = next(row["command"] for row in failures if row["solution"] == "index_-21")
    assert "index_-21: wrong" in kernelsweep(*shlex.split(command)[1:], expect=1).stdout


@pytest.mark.slow
def test_a_sticky_error_is_pinned_like_an_abort(monkeypatch):
    monkeypatch.setenv("DOUBLE", "planted sticky")
    names = ["index_-22", "index_-24", "index_-12"]
    records = measure(device="hip", problems=[gemm()], libraries=["rocblas"], solutions=names)
    assert {(r["solution"], r["status"], r["detail"]) for r in records if r["status"].failed} == {
        ("index_-22", "out_of_bounds", "hipErrorIllegalAddress under GuardPageBack"),
        ("index_-24", "crashed", "hipErrorLaunchFailure"),
    }
    assert admitted(records) == {"default", "index_-12"}
    assert where(records, solution="index_-12")[0]["solution_index"] == -12


@pytest.mark.slow
def test_without_guard_pages_the_weaker_check_is_used_and_recorded(monkeypatch):
    monkeypatch.setenv("DOUBLE", "planted no_vmm")
    names = ["index_-22", "index_-23"]
    write_sweep(device="hip", problems=[small()], libraries=["rocblas"], solutions=names)
    result = kernelsweep("run", "sweep.yaml")
    assert "hipErrorNotSupported; going on with rounded allocations" in result.stderr
    for text in (result.stdout, Path("reports/latest/index.html").read_text()):
        assert "1 problem had the weaker check" in text
    assert query("SELECT DISTINCT guard FROM records") == [{"guard": "rounding"}]
    # The stray write still shows. The stray read does not, which is why the check is weaker.
    assert {row["solution"] for row in read_csv("reports/latest/failures.csv")} == {"index_-23"}
