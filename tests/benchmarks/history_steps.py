"""How often history finds a planted step within one run, and how often it finds one in noise.

    python tests/benchmarks/history_steps.py [TRIALS]

A trial stores 60 runs of 50 rows, each with a default and a faster solution, and reads them back
as a report does. Flat trials plant nothing. The others plant a step in 24 of the 50 defaults.
"""

import contextlib
import itertools
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

sys.path.insert(0, str(Path(__file__).parents[1]))
from kernelsweep.analysis.history import history
from stored_runs import Entrant, write_run

RUNS, ROWS = 60, 50
SIZES, PLACES = (1.07, 1.10, 1.25, 1 / 1.25), (3, 10, 20, 30, 45, 57)
PROBLEMS = [f"gemm {64 + row}x64x64 NN f32" for row in range(ROWS)]
SHAPE = (RUNS, ROWS, 2)


def bad_nights(rng):
    """One run in 20 is 10% to 100% slower in every row."""
    slowed = (rng.random(RUNS) < 0.05) * np.log(rng.uniform(1.1, 2, RUNS))
    return rng.normal(0, 0.01, SHAPE) + slowed[:, None, None]


NOISES = {
    "normal, 1%": lambda rng: rng.normal(0, 0.01, SHAPE),
    "normal, 3%": lambda rng: rng.normal(0, 0.03, SHAPE),
    "normal, 8%": lambda rng: rng.normal(0, 0.08, SHAPE),
    "Student's t (3), 2%": lambda rng: 0.02 * rng.standard_t(3, SHAPE),
    "1%, and bad nights": bad_nights,
    "2%, half of it carried over": lambda rng: lfilter(
        [1], [1, -0.5], rng.normal(0, 0.02, SHAPE), 0
    ),
}


def steps(rng, noise, planted):
    """Each as its row, subject and run; and the processor time that finding them took."""
    times = np.array([100, 50]) * np.exp(noise(rng))
    for row, (size, place) in enumerate(planted):
        times[place:, row, 0] *= size
    rows = pl.DataFrame({"problem": PROBLEMS, "init": "Uniform", "library": "lib"})
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for day, each in enumerate(times):
            entrants = [
                Entrant(problem, name, time_us)
                for problem, pair in zip(PROBLEMS, each, strict=True)
                for name, time_us in zip(("usual", "fast"), pair, strict=True)
            ]
            run = write_run(str(day), entrants, day=day, rng=rng)
        start = time.process_time()
        found = history(run, rows).points.drop_nulls("step").select("problem", "subject", "run")
        seconds = time.process_time() - start
    return [(PROBLEMS.index(key), subject, int(at)) for key, subject, at in found.rows()], seconds


def main(trials):
    planted, costs = list(itertools.product(SIZES, PLACES)), []
    print(f"{trials} flat trials and {trials // 2} with steps, for each noise")
    for seed, (name, noise) in enumerate(NOISES.items()):
        rng = np.random.default_rng(seed)
        alarms = sum(bool(steps(rng, noise, [])[0]) for _ in range(trials))
        hits, strays = Counter(), 0
        for _ in range(trials // 2):
            found, seconds = steps(rng, noise, planted)
            costs.append(seconds)
            for row, subject, at in found:
                if row < len(planted) and subject == "default" and abs(at - planted[row][1]) <= 1:
                    hits[planted[row]] += 1
                else:
                    strays += 1
        print(f"\n{name}: {alarms} of {trials} flat histories had any step; {strays} misplaced")
        print("  placed within one run, at run", *(f"{place:4}" for place in PLACES), "  all")
        for size in SIZES:
            rates = [hits[size, place] / (trials // 2) for place in PLACES]
            cells = (f"{rate:4.0%}" for rate in rates)
            print(f"  {size:28.2f}x", *cells, f"{np.mean(rates):5.0%}", flush=True)
    print(f"\nOne history takes {np.median(costs):.2f} s of processor time.")


main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
