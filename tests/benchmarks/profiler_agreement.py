"""Do reported times agree with CUPTI's kernel durations? Needs PyTorch, whose profiler reads CUPTI.

python tests/benchmarks/profiler_agreement.py reports/example/best.csv

Each default and winner is launched as in a confirming round. CUPTI's time for a launch is that of
all its kernels and memsets, with any overlap counted once. It is set against the report, and
against the driver's own timer in this process, just before the profiler starts.
"""

import statistics
import sys
import time

import torch
from winners import gpu_and_library, rows

from kernelsweep.data.modes import Init
from kernelsweep.devices import open_device
from kernelsweep.driver.lease import lease
from kernelsweep.driver.rotation import Rotation
from kernelsweep.driver.timing import Timer
from kernelsweep.driver.watch import Watch
from kernelsweep.libraries import open_library
from kernelsweep.ops import problem_from_key

SAMPLES = 11


def busy_us_per_sample(events):
    """Samples are told apart by the spin kernel that starts each one."""
    totals, end = [], 0
    for event in sorted(events, key=lambda event: event.time_range.start):
        if event.name == "spin":
            totals.append(0)
        elif totals:
            totals[-1] += max(0, event.time_range.end - max(end, event.time_range.start))
            end = max(end, event.time_range.end)
    return totals


def warm_samples(timer, device):
    end = time.monotonic() + device.warm_up_s
    while time.monotonic() < end:
        timer.sample()
    return [timer.sample().time_us for _ in range(SAMPLES)]


def agrees(ours, theirs):
    return abs(ours - theirs) <= max(2, 0.05 * theirs)


def profile():
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


torch.cuda.init()
with profile():  # CUPTI must be attached before a graph is made to see the kernels in it.
    torch.zeros(1, device="cuda")
info, found = gpu_and_library()
device = open_device(info)
library = open_library(found.spec, device)
print(f"{'problem':48}{'':8}{'report us':>10}{'timer us':>10}{'CUPTI us':>10}{'kernels':>8}")
verdicts = []
with lease([info], lambda: None):
    for row in rows():
        problem = problem_from_key(row["problem"])
        catalogue = library.open(problem)
        rotation = Rotation(device, problem, problem.case_data(Init.parse(row["init"]), 0))
        rotation.reserve_workspace(problem.workspace)
        for name, which in {row[f"{x}_solution"]: x for x in ("best", "default")}.items():
            timer = Timer(device, rotation, catalogue.prepare(name), Watch(), index=0, timeout_s=10)
            timer.plan()
            own = statistics.median(warm_samples(timer, device))
            with profile() as profiler:
                for _ in range(2 * SAMPLES):
                    timer.sample()
            events = [
                e for e in profiler.events() if e.device_type == torch.autograd.DeviceType.CUDA
            ]
            totals = busy_us_per_sample(events)
            cupti = statistics.median(totals[SAMPLES:]) / timer.launches
            kernels = (len(events) / len(totals) - 1) / timer.launches
            reported = float(row[f"{which}_us"])
            verdicts.append((agrees(reported, cupti), agrees(own, cupti)))
            mark = "" if all(verdicts[-1]) else "  <- apart"
            print(
                f"{row['problem']:48}{which:8}{reported:10.2f}{own:10.2f}{cupti:10.2f}{kernels:8.1f}{mark}"
            )
        rotation.close()
        catalogue.close()
report, timer = map(sum, zip(*verdicts, strict=True))
print(f"Within 5% or 2 us of CUPTI, of {len(verdicts)}: the report {report}, the timer {timer}")
sys.exit(min(report, timer) < len(verdicts))
