"""A budget from the sweep file to the shards, and from their coverage to the report."""

from pathlib import Path

import pytest

from harness import gemm, read_csv, write_sweep
from kernelsweep.base.errors import BadInputError
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.plan.settings import Settings
from kernelsweep.plan.shards import plan_shards
from kernelsweep.report.build import build_report
from kernelsweep.store.coverage import Coverage, Explored
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Method, Shard
from kernelsweep.sweep.sweep import Sweep, Wanted
from kernelsweep.tuner.cost import Estimator
from stored_runs import SHARD, Entrant, write_run

SPECS = [LibrarySpec("cublaslt", "cublaslt")]
CASES = (("Uniform", "Disable"),)
WANTED = {f"gemm {m}x4096x4096 TN bf16": Wanted(CASES, 2001 - m, 1) for m in range(1, 2001)}


def plan(budget_s, devices=1, estimator=None, count=7):
    wanted = dict(list(WANTED.items())[:count])
    return plan_shards(Run("r"), wanted, SPECS, Method(), devices, estimator, None, budget_s)


def test_the_option_replaces_the_key_and_a_time_needs_its_unit():
    own = Sweep.load(write_sweep(problems=[gemm()], budget="1.5 MIN")).budget_s
    given = [Settings(budget=x).budget_s(own) for x in (None, "2h", "30s", "none")]
    assert given == [90, 7200, 30, None]
    for bad in (600, "10m", "0s", "-1s", "infs", ["1s"], True):
        with pytest.raises(BadInputError, match=r"budget: expected a time above 0, such as 90s"):
            Sweep.load(write_sweep(problems=[gemm()], budget=bad))
    with pytest.raises(BadInputError, match=r"--budget: expected a time .* got 'soon'"):
        Settings(budget="soon").budget_s(None)


def test_each_device_works_for_the_budget_and_a_cluster_for_it_in_all():
    shards = plan(600, devices=2)
    assert [x.share.seconds for x in shards] == [600, 600]
    assert [max(x.share.calls.values()) for x in shards] == [2000, 1999]
    assert [x.share.seconds for x in plan(600, count=2000)] == [300, 300]
    estimator = Estimator(Method("all"), SPECS, False, 2**36, 2**38)
    jobs = plan(1200, estimator=estimator, count=100)
    assert sum(x.share.seconds for x in jobs) == pytest.approx(1200)
    assert all(x.share.seconds <= x.needs.seconds < 400 for x in jobs)
    assert sum(len(x.tasks) for x in jobs) == 100


def test_only_a_larger_budget_goes_on_and_only_with_what_was_cut_short():
    run, [shard] = Run("r"), plan(60)
    shard.write(run.shard_file(shard.name))
    assert Shard.read(run.shard_file(shard.name)) == shard
    keys = [task.problem for task in shard.tasks]
    Coverage([Explored(x, "cublaslt", 1, 9, x in keys[5:]) for x in keys]).write(run, shard.name)
    run.parquet(shard.name).parent.mkdir()
    run.parquet(shard.name).touch()
    assert plan(60) == plan(30) == []
    for budget_s in (61, None):
        assert [task.problem for task in plan(budget_s)[0].tasks] == keys[5:]


def test_the_report_says_what_was_left():
    keys = [f"gemm {m}x8x8 NN f32" for m in (1, 2, 3)]
    run = write_run("r", [Entrant(x, "d", t) for x, t in zip(keys, (60, 25, 15), strict=True)])
    rows = [Explored(keys[0], "lib", 360, 9000, False), Explored(keys[1], "lib", 1, None, True)]
    Coverage(rows, 4).write(run, SHARD)
    build_report(run)
    assert [
        (x["screened"], x["listed"], x["cut_short"]) for x in read_csv("reports/r/best.csv")
    ] == [*(("360", "9000", "false"), ("1", "", "true"), ("", "", ""))]
    for file in ("summary.txt", "index.html"):
        text = Path("reports/r", file).read_text()
        assert "cut short the search of 1 of 3 problems, with 25% of calls x time" in text
        assert "The defaults alone took 4.0 s longer than the budget." in text
