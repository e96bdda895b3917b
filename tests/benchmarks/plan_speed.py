"""Time and peak memory of planning, and of a run that has nothing left to do.

python tests/benchmarks/plan_speed.py [--repeats N] [--only plan|again] [SHAPE ...]

Each figure is the median of whole commands, on the CPU's libraries. Exits 1 if a limit is missed.
The shape `log` takes minutes to set up, and runs only if it is named.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from stopwatch import KERNELSWEEP, empty_folder, judged, median, timed

from kernelsweep.base.bundle import PROFILE, SNAKEFILE
from kernelsweep.data.modes import BOUNDS_MODES, INIT_MODES

MOST_PLAN_S, MOST_MB, MOST_AGAIN_S, MOST_GROWTH = 20, 1000, 5, 12
SWEEP = "sweep.yaml"
COMMANDS = {
    "kernelsweep plan": [*KERNELSWEEP, "plan", SWEEP],
    "snakemake -n": [
        *(sys.executable, "-m", "snakemake", "-n", "--cores", "2", "--config", f"sweep={SWEEP}"),
        *("--snakefile", SNAKEFILE, "--workflow-profile", PROFILE),
    ],
}
# A start plans and stores its shards. Each then gets the file that finishes it, with no records:
# a start with nothing to do reads none.
FINISH = f"""
from kernelsweep.jobs.invocation import start
from kernelsweep.store.records import compact
invocation = start({{"sweep": "{SWEEP}"}}, [], dry=False, cluster=None)
invocation.commit()
for shard in invocation.shards:
    compact(invocation.run, shard)
"""


def up_to(stop):
    return {"start": 1, "stop": stop}


def modes(cases):
    """100 cases for each problem."""
    problems = {"op": "gemm", "m": up_to(cases // 10_000), "n": up_to(10), "k": up_to(10)}
    return {"problems": [problems], "init": INIT_MODES[:20], "bounds_check": BOUNDS_MODES}


def sizes(cases):
    """Each case is a problem of its own."""
    problems = {"op": "gemm", "m": up_to(cases // 10_000), "n": up_to(50), "k": up_to(50)}
    return {"problems": [{**problems, "trans": ["NN", "TN"], "dtype": ["f32", "bf16"]}]}


def options(cases):
    """Likewise, with padding, a batch and an epilogue. Exclusions take a sixth of the product."""
    [problems] = sizes(cases)["problems"]
    problems |= {"k": up_to(60), "lda": 128, "ldb": 128, "batch": 4, "beta": 0.5, "bias": True}
    exclude = [{"k": {"start": 51, "stop": 60}}, {"dtype": "bf16", "init": "NaN"}]
    return {"problems": [problems], "exclude": exclude}


def log(cases):
    """Each case is a line of a log. Reading it once, which import_speed.py times, is left out."""
    line = "./rocblas-bench -f gemm -r f32_r -m {} -n {} -k 64 --lda 1024 --ldb 64 --ldc 1024\n"
    with Path("model.log").open("w") as file:
        file.writelines(line.format(i // 1000 + 1, i % 1000 + 1) for i in range(cases))
    subprocess.run([*KERNELSWEEP, "plan", "model.log"], check=True, capture_output=True)
    return {"problems": [{"from": "model.log"}]}


SHAPES = {shape.__name__: shape for shape in (modes, sizes, options, log)}


def write(shape, cases):
    Path(SWEEP).write_text(json.dumps({"device": "cpu", **SHAPES[shape](cases)}))


def plan(shape, name, repeats):
    costs = {}
    for cases in (100_000, 1_000_000):
        with empty_folder():
            write(shape, cases)
            cost = costs[cases] = median(timed(COMMANDS[name]) for _ in range(repeats))
        assert f"{cases:,}" in cost.output
        met = cost.wall_s <= MOST_PLAN_S and cost.peak_mb <= MOST_MB
        yield judged(f"{shape:8}{name:17}{cases:>10,} cases {cost}", met)
    growth = costs[1_000_000].wall_s / costs[100_000].wall_s
    yield judged(f"{shape:8}{name:17} ten times the cases: {growth:.1f} x", growth <= MOST_GROWTH)


def again(shape, repeats):
    costs, command = {}, [*KERNELSWEEP, "run", SWEEP]
    for cases in (10_000, 100_000):
        with empty_folder():
            write(shape, cases)
            subprocess.run([sys.executable, "-c", FINISH], check=True, capture_output=True)
            timed(command)  # Builds the report.
            page = Path("reports/latest/index.html")
            built = page.stat().st_mtime_ns
            cost = costs[cases] = median(timed(command) for _ in range(repeats))
            assert page.stat().st_mtime_ns == built
        assert f"(0 left to measure), {cases:,} cases" in cost.output
        text = f"{shape:8}{'run again':17}{cases:>10,} cases {cost}"
        yield judged(text, cost.wall_s <= MOST_AGAIN_S)
    growth = costs[100_000].wall_s / costs[10_000].wall_s
    text = f"{shape:8}{'run again':17} ten times the cases: {growth:.1f} x"
    yield judged(text, growth <= MOST_GROWTH)


parser = argparse.ArgumentParser()
parser.add_argument("shapes", nargs="*", metavar="|".join(SHAPES), default=list(SHAPES)[:-1])
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--only", choices=["plan", "again"])
given = parser.parse_args()
results = []
for each in given.shapes:
    if given.only != "again":
        results += [met for name in COMMANDS for met in plan(each, name, given.repeats)]
    if given.only != "plan":
        results += again(each, given.repeats)
sys.exit(not all(results))
