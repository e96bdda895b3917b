"""From a saved edit of the example C kernel to the verdict of `run --quick`; and `--help`.

python tests/benchmarks/quick_speed.py [REPEATS]

Each figure is a median. Every edit is new, so all six variants are compiled every time.
Exits 1 if a limit is missed.
"""

import itertools
import sys
from pathlib import Path

import yaml
from stopwatch import KERNELSWEEP, empty_folder, judged, median, timed

MOST_QUICK_S, MOST_HELP_S = 3, 0.3
REPEATS = int(sys.argv[1]) if sys.argv[1:] else 5
QUICK, FULL = ["run", "one.yaml", "--quick"], ["run", "one.yaml"]
edits = itertools.count()


def after_an_edit(words, old="", new="", expect=0, repeats=REPEATS):
    def once():
        assert old in source
        Path("kernel.c").write_text(f"{source.replace(old, new)}/* edit {next(edits)} */\n")
        return timed([*KERNELSWEEP, *words], expect)

    return median(once() for _ in range(repeats))


def limited(what, cost, says, most_s=MOST_QUICK_S):
    assert says in cost.output, cost.output
    return judged(f"{what:44}{cost}", cost.wall_s <= most_s)


def noted(what, cost):
    print(f"{what:44}{cost}", flush=True)


with empty_folder():
    timed([*KERNELSWEEP, "init", "kernel"])
    source, sweep = Path("kernel.c").read_text(), yaml.safe_load(Path("kernel.yaml").read_text())
    sweep["problems"] = [{"op": "gemm", "m": 100, "n": 96, "k": 131}]
    Path("one.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))

    noted("the first, which measures the vendor", after_an_edit(QUICK, repeats=1))
    results = [
        limited("right, vendor from the cache", after_an_edit(QUICK), "an earlier quick run"),
        limited("wrong", after_an_edit(QUICK, "depth < k;", "depth < k - 1;", 1), "WRONG"),
        limited("compile error", after_an_edit(QUICK, "return", "retrun", 2), "does not compile"),
    ]
    noted("without --quick", after_an_edit(FULL, repeats=1))
    results.append(limited("right, vendor from that run", after_an_edit(QUICK), "from run one-"))
    overrun = after_an_edit(QUICK, "i < rows; i++)\n", "i < ROWS; i++)\n", 1, repeats=1)
    noted("out of bounds in 4 variants", overrun)
    noted("the example's 8 problems", after_an_edit(["run", "kernel.yaml", "--quick"], repeats=3))
    shown = median(timed([*KERNELSWEEP, "--help"]) for _ in range(4 * REPEATS))
    results.append(limited("--help", shown, "Usage", MOST_HELP_S))
sys.exit(not all(results))
