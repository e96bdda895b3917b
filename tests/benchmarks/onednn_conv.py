"""Two real faults of oneDNN's convolutions, as `run` and `compare` report them.

micromamba create -p dnnl-3.13 -c conda-forge 'onednn=3.13.4=omp*'
python onednn_conv.py dnnl-3.13/lib/libdnnl.so.3

Works in the current folder, on x86-64. The exit status is 1 if either goes unreported.

1. From 3.2 to 3.13, the default for f32 3x3 in NCHW becomes a wrapper round the reference kernel.
   This depends on the processor: an EPYC with AVX2 alone keeps `x64:gemm:jit` in 3.13.4.
2. Without VNNI, the i8 kernels halve the weights or saturate in 16 bits.
"""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import yaml

SMALL = {"op": "conv", "n": 1, "c": 32, "k": 32, "input": "14x14", "filter": 3, "pad": 1}
LARGE = SMALL | {"n": 4, "c": 64, "k": 64, "input": "28x28"}


def kernelsweep(*arguments, allowed=(0,)):
    command = [sys.executable, "-m", "kernelsweep", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in allowed:
        sys.exit(done.stdout + done.stderr)
    return done


def measure(run, problems, libraries):
    sweep = {"device": "cpu", "problems": problems, "libraries": libraries, "solutions": "all"}
    Path(f"{run}.yaml").write_text(yaml.safe_dump(sweep))
    kernelsweep("run", f"{run}.yaml", "--run", run, "--", "measure")


def query(sql):
    return list(csv.DictReader(io.StringIO(kernelsweep("query", sql).stdout)))


def default_regresses(newer):
    builds = [{"name": "onednn", "label": "old"}, {"name": "onednn", "label": "new", "path": newer}]
    measure("conv-builds", [SMALL, LARGE], builds)
    compared = kernelsweep("compare", "conv-builds:old", "conv-builds:new", allowed=(0, 1, 3))
    with Path("reports/conv-builds/regressions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    columns = "problem", "subject", "baseline_us", "run_us", "ratio", "verdict", "reason"
    for row in rows:
        print(*(row[column] for column in columns), sep=" | ")
    verdicts = {(row["subject"], row["verdict"] == "regressed") for row in rows}
    return compared.returncode == 1 and verdicts == {("default", True), ("best", False)}


def int8_is_rejected():
    # A processor with VNNI lists these kernels too, but the cap makes the list the same on all.
    capped = {"name": "onednn", "env": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE"}}
    measure("conv-int8", [SMALL | {"dtype": "i8", "layout": "NHWC"}], [capped])
    rows = query(
        """SELECT solution, coalesce(bool_or(admitted), false) AS admitted,
                  string_agg(DISTINCT probe, ' ') FILTER (status = 'wrong') AS wrong_on
           FROM records WHERE run = 'conv-int8' GROUP BY ALL ORDER BY ALL"""
    )
    for row in rows:
        print(*row.values(), sep=" | ")
    vector = [row for row in rows if "avx" in row["solution"] or "sse" in row["solution"]]
    return bool(vector) and all(x["wrong_on"] and x["admitted"].lower() != "true" for x in vector)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    reported = [default_regresses(str(Path(sys.argv[1]).absolute())), int8_is_rejected()]
    print(f"reported: {reported}; load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    sys.exit(not all(reported))
