"""Other tools' results as runs: stored, reported and compared, but never trusted."""

import re
from collections import Counter
from pathlib import Path

import pytest

from harness import read_csv
from imported_files import read_sample, read_text
from kernelsweep.analysis.database import connect
from kernelsweep.analysis.tables import analyse
from kernelsweep.base.errors import BadInputError
from kernelsweep.cli.compare import compare_runs
from kernelsweep.cli.results import report_run
from kernelsweep.importers.results_run import store_results
from kernelsweep.importers.speed_limits import impossibility
from kernelsweep.ops import problem_from_key
from kernelsweep.plan.baseline import choose_pairing
from kernelsweep.plan.choose import choose_run, continued_environment
from kernelsweep.store.environment import Description
from stored_runs import Entrant, write_run

BIG, SMALL = "gemm 4096x4096x4096 NN f16", "gemm 512x4096x4096 NN f16"
HEADER = "transA,transB,batch_count,m,n,k,a_type,b_type,c_type,compute_type,us,solution_index"


def stored(name, *rows):
    """Each row is m, a solution's index and its time."""
    pairs = (
        f"{HEADER},gcnArchName\nN,N,1,{m},4096,4096,f16_r,f16_r,f16_r,f32_r,{us},{index},gfx90a\n"
        for m, index, us in rows
    )
    return store_results(read_text("Git Version: abc\n" + "".join(pairs), "tuning.txt"), name)


def compared(*names, status, unlike=False):
    assert compare_runs(list(names), None, unlike_devices=unlike) == status
    return read_csv(f"reports/{names[-1]}/regressions.csv")


def test_an_impossible_speed_is_flagged_and_never_the_best(capsys):
    run = stored("old", (4096, 1, 900), (4096, 2, 11), (4096, 3, 800), (512, 4, 0))
    sql = "SELECT solution_index, time_us, unverified, admitted FROM records ORDER BY 1"
    assert connect([run]).sql(sql).fetchall() == [
        (index, time_us, True, None) for index, time_us in enumerate([900, None, 800, None], 1)
    ]
    report_run("old")
    best = read_csv("reports/old/best.csv")
    assert [(x["problem"], x["best_solution"]) for x in best] == [(BIG, "index_3"), (SMALL, "")]
    assert all(row["note"].startswith("unverified") for row in best)
    assert analyse(run).ranking.is_empty()
    page = re.sub(
        r"<(script|style).*?</\1>", "", Path("reports/old/index.html").read_text(), flags=re.DOTALL
    )
    for text in (page, capsys.readouterr().out):
        assert "This run is unverified" in text
        assert "index_2: impossible speed: 11 us is 12,494 TFLOP/s" in text
        assert not re.search(r"\b(admitted|right|ok|sound|winner|No failure|No solution)\b", text)

    stored("new", (4096, 9, 1600), (512, 9, 100))
    rows = {row["problem"]: row for row in compared("old", "new", status=3)}
    assert float(rows[BIG]["ratio"]) == pytest.approx(2)
    assert (rows[SMALL]["baseline_us"], rows[SMALL]["ratio"]) == ("", "")
    assert "impossible speed" in rows[SMALL]["reason"]


@pytest.mark.parametrize(
    ("key", "time_us", "model", "possible"),
    [
        (BIG, 110, "AMD Instinct MI300X gfx942", True),
        (BIG, 110, "gfx1100", False),
        (BIG, 110, "", True),
        (BIG, 1, "", False),
        ("gemm 4096x4096x4096 TN f8_e4m3", 28, "gfx950", True),
        (BIG, 28, "gfx950", False),
        ("gemm 65536x1x65536 NN f16", 10, "", False),
    ],
)
def test_the_limit_follows_the_device_and_the_type(key, time_us, model, possible):
    assert (impossibility(problem_from_key(key), time_us, model) is None) == possible


def test_the_two_gpt_oss_tunings_compare_as_runs():
    for name, suffix in (("old", "_older"), ("new", "")):
        store_results(read_sample(f"hipblaslt_tuning_override_gpt_oss{suffix}.txt"), name)
    rows = compared("old", "new", status=3)
    assert Counter(row["verdict"] for row in rows) == {"unclear": 6, "missing": 6, "new": 14}
    joined = {row["problem"]: row for row in rows if row["verdict"] == "unclear"}
    first = joined["gemm 32x32768x2880 TN bf16 d=f32"]
    assert float(first["ratio"]) == pytest.approx(33.0588 / 39.8689, rel=1e-3)
    assert (first["ratio_low"], first["cause"]) == ("", "unverified")
    scaled = [row for row in rows if "scale_a=scalar scale_b=scalar" in row["reason"]]
    assert Counter(row["verdict"] for row in scaled) == {"missing": 6, "new": 6}
    assert all("f8_e4m3" in row["problem"] for row in scaled)
    assert not Path("results/new/again").exists()


def test_against_a_measured_run_there_are_ratios_but_no_gate():
    stored("old", (4096, 1, 900))
    entrants = [
        Entrant(BIG, name, us, library="hipblaslt") for name, us in (("a", 2000), ("b", 1800))
    ]
    write_run("new", entrants, round_noise=0)
    with pytest.raises(BadInputError, match=r"old is unverified.*--unlike-devices"):
        compared("old", "new", status=2)
    for names, ratio in ((("old", "new"), 2), (("new", "old"), 0.5)):
        (row,) = compared(*names, status=0, unlike=True)
        assert (row["subject"], row["verdict"]) == ("best", "unclear")
        assert float(row["ratio"]) == pytest.approx(ratio)


def test_it_is_never_overwritten_continued_or_chosen():
    first, second = stored("first", (4096, 1, 900)), stored("second", (4096, 1, 900))
    content = first.parquet("0001").read_bytes()
    with pytest.raises(BadInputError, match="exists already"):
        stored("first", (4096, 1, 500))
    assert first.parquet("0001").read_bytes() == content
    description = Description.read(second)
    assert choose_pairing(second, description).baseline is None
    assert choose_run(description.sweep, description.environment) not in (first, second)
    with pytest.raises(BadInputError, match=r"unverified results.*cannot be continued"):
        continued_environment(first, description.environment)


def test_a_file_without_times_makes_no_run():
    with pytest.raises(BadInputError, match="holds no times"):
        store_results(read_text("m,n,k\n1,2,3\n"), "none")
    assert not Path("results/none").exists()
