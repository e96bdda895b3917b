"""The times of one kernel under two libraries, on GEMMs that hold a GPU at its power limit.

python tests/benchmarks/power_limit.py RUN [WORKFLOW]

PyTorch calls cuBLAS, so the two defaults should agree. Its round also has a slow solution, `f32`.
"""

import sys
import tempfile
from pathlib import Path

import pyarrow.compute as pc
import yaml
from speed_runs import measure_from_nothing

from kernelsweep.store.records import read_records
from kernelsweep.store.run import Run

SIZES = [(28672, 2048, 4096), (4096, 4096, 4096), (14336, 512, 4096), (8192, 8192, 8192)]


def main(run, *release):
    gemm = {"op": "gemm", "trans": "TN", "dtype": "bf16"}
    problems = [gemm | dict(zip("mnk", size, strict=True)) for size in SIZES]
    sweep = {"libraries": ["cublaslt", "pytorch"], "solutions": "heuristic", "problems": problems}
    path = Path(tempfile.mkdtemp(), "power.yaml")
    path.write_text(yaml.safe_dump(sweep))
    measure_from_nothing(path, run, *release)
    rounds = read_records(Run.existing(run)).filter(
        (pc.field("stage") == "confirm") & pc.field("is_default")
    )
    rows = {}
    for row in rounds.to_pylist():
        text = f"{row['time_us']:.1f} ({row['core_mhz'] or 0:.0f})"
        rows.setdefault((row["problem"], row["library"]), []).append(text)
    print("The default's time in each round, in us, and the clock in MHz")
    for (problem, library), times in sorted(rows.items()):
        print(f"{problem:32}{library:10}", *times)


if __name__ == "__main__":
    main(*sys.argv[1:])
