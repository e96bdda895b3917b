"""Measures the runs that gate_rates.py judges. It needs neither DuckDB nor Polars.

python gate_runs.py cpu|cuda separate|alternating [FIRST LAST]

Works in the current folder, and skips runs that are there. Trial N of 1 to 20 has a run of the
plain library; trials 1 to 10 also have one in which one row of the 50 is slowed.
"""

import itertools
import random
import subprocess
import sys
import time
from pathlib import Path

import yaml

TRIALS, PLANTED_TRIALS = 20, 10
LIBRARY = {"cpu": "onednn", "cuda": "cublaslt"}
SHAPES = {
    "cpu": ([96, 200, 320, 512, 768], [1, 8, 32, 72, 128], [("NN", "f32"), ("TN", "f32")], 384),
    "cuda": ([64, 200, 320, 512, 768], [1, 8, 32, 136, 384], [("NN", "f32"), ("TN", "bf16")], 512),
}


def problems(device):
    ms, ns, kinds, k = SHAPES[device]
    # The planted library knows its problem by m and n, so no two share both.
    return [
        {"op": "gemm", "m": m + 16 * place, "n": n, "k": k, "trans": trans, "dtype": dtype}
        for m, n, (place, (trans, dtype)) in itertools.product(ms, ns, enumerate(kinds))
    ]


def slowed_shape(device, trial):
    problem = random.Random(0).sample(problems(device), PLANTED_TRIALS)[trial - 1]
    return f"{problem['m']}x{problem['n']}"


def planted_library(device, trial):
    built = Path("slow_row.so").absolute()
    if not built.exists():
        if device == "cpu":
            from kernelsweep.libraries.onednn import installed_path

            real = Path(installed_path()).resolve()
        else:
            from kernelsweep.libraries.cublaslt.api import CublasLtApi

            real = CublasLtApi(None).calls.path
        flags = ["-O2", "-shared", "-fPIC", f"-D{LIBRARY[device].upper()}", "-Wl,--no-as-needed"]
        source = Path(__file__).with_name("slow_row.c")
        link = [real, f"-Wl,-rpath,{real.parent}"]
        subprocess.run(["cc", *flags, source, *link, "-o", built], check=True)
    return {"path": str(built), "env": {"SLOW_SHAPE": slowed_shape(device, trial)}}


def measure(run, device, **libraries):
    if Path("results", run, "done", "plan-1").exists():
        return
    entries = [{"name": LIBRARY[device], "label": k, **v} for k, v in libraries.items()]
    sweep = {"device": device, "problems": problems(device), "libraries": entries}
    Path(f"{run}.yaml").write_text(yaml.safe_dump({**sweep, "solutions": "default"}))
    start = time.monotonic()
    command = [sys.executable, "-m", "kernelsweep", "run", f"{run}.yaml", "--run", run]
    done = subprocess.run([*command, "--", "measure"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    print(f"{run}: {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    device, mode, *limits = sys.argv[1:]
    first, last = map(int, limits or (0, TRIALS))
    for trial in range(first, last + 1):
        plant = 1 <= trial <= PLANTED_TRIALS
        if mode == "separate":
            measure(f"plain-{trial}", device, new={})
            if plant:
                measure(f"planted-{trial}", device, new=planted_library(device, trial))
        elif trial:
            measure(f"both-plain-{trial}", device, old={}, new={})
            if plant:
                measure(f"both-planted-{trial}", device, old={}, new=planted_library(device, trial))
