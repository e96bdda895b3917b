"""How long `Table.select` takes, from a problem's key. Nothing is remembered between lookups.

python tests/benchmarks/lookup.py TABLE
"""

import random
import statistics
import sys
import tempfile
import timeit
from collections import defaultdict
from pathlib import Path

import kernelsweep
from kernelsweep.devices.host import processor_model
from kernelsweep.selection.table_file import TableFile

LIMIT_US, LARGE = 50, 10_000
rng = random.Random(0)


def near(key, spread):
    op, sizes, *rest = key.split()
    moved = (max(1, round(int(size) * spread ** rng.uniform(-1, 1))) for size in sizes.split("x"))
    return " ".join([op, "x".join(map(str, moved)), *rest])


def report(path, measured):
    table, times = kernelsweep.load_table(path), defaultdict(list)
    for key in measured[:100] + [near(rng.choice(measured), 1.5) for _ in range(1000)]:
        source = table.select(key).source
        times[source].append(min(timeit.repeat(lambda key=key: table.select(key), number=10)) * 1e5)
    for source, each in times.items():
        middle, worst = statistics.median(each), max(each)
        asked = f"{len(measured):6} entries, {len(each):4} x {source:8}"
        print(f"{asked} median {middle:5.1f} us, slowest {worst:5.1f}")
    return max(map(max, times.values()))


print(processor_model())
file = TableFile.read(Path(sys.argv[1]))
entries = file.libraries[0].entries
worst_us = report(sys.argv[1], [entry.problem for entry in entries])

# The same entries at many other sizes. Their times mean nothing, but cost as much to weigh.
entries[:] = [
    x.model_copy(update={"problem": near(x.problem, 2)}) for x in rng.choices(entries, k=LARGE)
]
with tempfile.NamedTemporaryFile("w") as large:
    Path(large.name).write_text(file.text())
    report(large.name, [entry.problem for entry in entries])
sys.exit(worst_us > LIMIT_US)
