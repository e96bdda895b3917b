"""On shapes that a cuBLASLt table lacks: are its picks right, and what do they gain?

kernelsweep run tests/benchmarks/table_shapes.yaml --run table
kernelsweep export table --format table -o results/table/table.json
kernelsweep run tests/benchmarks/held_out.yaml --run held-out
python tests/benchmarks/held_out.py held-out
"""

import math
import statistics
import sys

import polars as pl

from kernelsweep.analysis.tables import analyse
from kernelsweep.store.run import Run

tables = analyse(Run.existing(sys.argv[1]))
print(f"{'problem':34}{'pick':>8}{'status':>14}{'its speedup':>13}{'search':>8}")
picked, searched, unsound = [], [], 0
for search in tables.best.filter(library="cublaslt").iter_rows(named=True):
    # In the table's rounds its pick is the default, and is interleaved with the library's own.
    rounds = tables.ranking.filter(library="picks", problem=search["problem"])
    pick = rounds.filter("is_default").row(0, named=True)
    guessed = pick["solution"] != search["default_solution"]
    default_us = rounds.filter(pl.col("solution") == search["default_solution"])["time_us"].item()
    picked.append(default_us / pick["time_us"])
    searched.append(search["speedup"])
    unsound += not pick["admitted"]
    print(
        f"{search['problem']:34}{'guess' if guessed else 'default':>8}{pick['status']:>14}"
        f"{picked[-1]:13.3f}{searched[-1]:8.3f}"
    )
gain, possible = map(statistics.geometric_mean, (picked, searched))
print(
    f"{len(picked)} shapes, {unsound} picks failed; the worst pick's speedup is {min(picked):.3f}"
)
print(f"geometric mean: picks {gain:.4f}, search {possible:.4f}")
print(f"share of the search's gain, in logarithms: {math.log(gain) / math.log(possible):.0%}")
sys.exit(bool(unsound) or gain < 1)
