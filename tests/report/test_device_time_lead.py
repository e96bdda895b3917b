"""What the report says that tuning saves of a captured application's whole device time."""

import functools
import re
from dataclasses import replace

import pytest

from exporting import AMD, indexed, vendor_run
from harness import gemm, kernelsweep, write_sweep
from kernelsweep.report.build import build_report
from kernelsweep.store.plan import DeviceTime, Plan
from stored_runs import Entrant

A, B, C = (f"{m}x4x2 NN f16" for m in (8, 7, 6))
ATTENTION, CONV = "attention 1x2x8x8x8 fwd f16", "conv 1x8x9x9 8x3x3 fwd f32"
KERNEL = "<script>norm</script>\x1b[2J"
lt, rocblas = (functools.partial(indexed, x) for x in ("cublaslt", "rocblas"))


def on(library, problem, *solutions):
    return [Entrant(problem, name, time_us, library=library) for name, time_us in solutions]


@pytest.fixture
def report(tmp_path):
    """Every problem has 10 calls, and the whole is 10 ms."""

    def made(groups, times, ran_on=None, left_out_us=0, **device):
        (file := tmp_path / "library.so").touch()
        files = {each.library: file for group in groups for each in group}
        run = vendor_run(files, *groups, round_noise=1e-6, **device)
        times = {x if x in (ATTENTION, CONV) else f"gemm {x}": us for x, us in times.items()}
        others = {KERNEL: 10_000 - sum(times.values()) - left_out_us}
        whole = DeviceTime(
            times, dict.fromkeys(times if ran_on else [], ran_on), left_out_us, others
        )
        plan = Plan.read(run)
        problems = [[key, 10, 0] for key, *_ in plan.request.problems]
        replace(plan, request=replace(plan.request, problems=problems, device_time=whole)).write(
            run
        )
        build_report(run)
        text, page = run.summary.read_text(), (run.report / "tables.html").read_text()
        assert "\x1b" not in text
        assert "<script>norm" not in page
        saved = re.match(
            r"\nTuning (\w+ [\d.]+%) of the application's device time.* 10.00 ms", text
        )[1]
        assert page.index(f"Tuning {saved}") < page.index('id="summary"')
        return saved, text

    return made


def test_captured_times_are_scaled_and_the_rest_is_told(report):
    groups = [lt(A, (0, 500), (1, 400)), lt(B, (0, 100), (1, 150)), lt(C, (0, None))]
    saved, text = report(groups, {A: 4000, B: 1000, C: 500}, left_out_us=1500)
    assert saved == "saves 8.0%"
    assert re.search(r"gemm on cublaslt \(2 problems\) +5.00 ms +50.0% +8.0%", text)
    assert re.search(r"gemm, not measured \(1 problem\) +500.0 us +5.0%\n", text)
    assert re.search(r"leaves out +1.50 ms +15.0%\n.*1 other kernel +3.00 ms +30.0%", text)
    assert "Problems with 20.0% of the time were not measured" in text
    assert "rough" not in text


@pytest.mark.parametrize(("core_mhz", "is_told"), [(1515, True), (1905, False), (None, False)])
def test_a_saving_at_a_lowered_clock_is_doubted(report, core_mhz, is_told):
    groups = [lt(A, (0, 500), (1, 400)), lt(B, (0, 100), (1, 50))]
    for group, clock in zip(groups, (core_mhz, 1980), strict=True):
        for each in group:
            each.columns["core_mhz"] = clock
    groups.append(on("pytorch", f"gemm {A}", ("native", 350)))
    saved, text = report(groups, {A: 4000, B: 1000})
    assert saved == "saves 13.0%"
    assert ("Another 4.0% needs a change" in text) != is_told
    assert ("8.0% is saved in 1 problem that lowered the device's clock" in text) == is_told
    assert ("power limit" in text) == is_told


def test_what_needs_a_change_to_the_application_is_apart(report):
    groups = [
        lt(A, (0, 100), (1, 90)),
        on("pytorch", f"gemm {A}", ("native", 50)),
        on("pytorch", ATTENTION, ("flash", 200), ("cudnn", 100)),
        on("onednn", CONV, ("gemm", 100), ("jit@any", 10)),
    ]
    saved, text = report(groups, {A: 1000, ATTENTION: 2000, CONV: 1000})
    assert saved == "saves 1.0%"
    assert "Another 14.0% needs a change to the application" in text


@pytest.mark.parametrize("default_us", [100, None])
def test_a_slower_right_solution_in_place_of_a_wrong_default_costs_time(report, default_us):
    saved, text = report([lt(A, (0, default_us, "wrong"), (1, 150))], {A: 1000})
    assert saved == "adds 5.0%"
    assert "replacing 1 failing default, which costs 5.0%" in text


def test_a_capture_that_is_unlike_the_run_is_doubted(report):
    saved, text = report([lt(A, (0, 100), (1, 50))], {A: 4000})
    assert saved == "saves 20.0%"
    assert "The defaults took 0.25 times as long here" in text


@pytest.mark.parametrize(
    ("ran_on", "device_us", "expected"),
    [
        ("rocblas", 1000, "2.5%"),
        ("hipblaslt", 2000, "0.0%"),
        (None, 2000, "5.0%"),
        (None, 1000, "0.0%"),
    ],
)
@pytest.mark.slow
def test_only_the_library_that_the_application_ran_counts(report, ran_on, device_us, expected):
    groups = [rocblas(A, (0, 200), (-11, 150)), indexed("hipblaslt", A, (900, 100))]
    assert report(groups, {A: device_us}, ran_on, **AMD)[0] == f"saves {expected}"


@pytest.mark.slow
def test_a_winner_that_no_export_can_pin_is_not_counted(report):
    # rocBLAS's file has one entry for both, and the first one's winner is wrong for the second.
    twin = f"{A} alpha=2"
    groups = [rocblas(A, (0, 100), (-11, 50)), rocblas(twin, (0, 100), (-11, 50, "wrong"))]
    saved, text = report(groups, {A: 1000, twin: 1000}, **AMD)
    assert saved == "saves 0.0%"
    assert "Another 5.0%" in text


@pytest.mark.slow
def test_other_times_give_a_new_report_and_measure_nothing():
    for others_us, left, whole in ((100, 1, "400.0 us"), (700, 0, "1.00 ms")):
        keys = {"problems": [gemm(device_us=300)], "other_kernels": {"norm": others_us}}
        result = kernelsweep("run", write_sweep(device="cpu", libraries=["numpy"], **keys))
        assert f"({left} left to measure)" in result.stderr
        assert f"of the application's device time: 0.00 us of {whole}." in result.stdout
