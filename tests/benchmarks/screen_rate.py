"""Solutions checked and timed per second under `solutions: all`, with everything charged.

python tests/benchmarks/screen_rate.py RUN [SWEEP]
"""

import statistics
import sys
import threading

import pynvml
from speed_runs import SHORT, measure_from_nothing

from kernelsweep.store.records import read_records
from kernelsweep.store.run import Run

pynvml.nvmlInit()
gpu, busy, done = pynvml.nvmlDeviceGetHandleByIndex(0), [], threading.Event()


def watch():
    while not done.wait(0.1):
        busy.append(pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu)


threading.Thread(target=watch, daemon=True).start()
seconds = measure_from_nothing(sys.argv[2] if sys.argv[2:] else SHORT, sys.argv[1])
done.set()

records = read_records(Run.existing(sys.argv[1]), columns=["probe", "stage", "time_us"]).to_pydict()
times = [
    time_us
    for probe, stage, time_us in zip(*records.values(), strict=True)
    if (stage, probe) == ("screen", "exact") and time_us is not None
]
print(
    f"{pynvml.nvmlDeviceGetName(gpu)}: {len(times):,} solutions in {seconds:.1f} s, "
    f"{len(times) / seconds:,.0f} a second; their mean time is {statistics.fmean(times):.0f} us; "
    f"a kernel was running {statistics.fmean(busy):.0f}% of the time, spins and checks included"
)
