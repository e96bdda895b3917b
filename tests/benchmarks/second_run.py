"""Does each winner pass the probes again, and hold against the default in five new processes?

python tests/benchmarks/second_run.py reports/example/best.csv
"""

import statistics
import sys
from collections import defaultdict

from winners import gpu_and_library, rows

from kernelsweep.base.status import TIME, Stage
from kernelsweep.ops import problem_from_key
from kernelsweep.tuner.lease import lease
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import Setup, Step

ALLOWED_LOSS = 1.02

device, library = gpu_and_library()
changed = [row for row in rows() if row["best_solution"] != row["default_solution"]]
times = defaultdict(list)
with lease([device], lambda: None):
    probes = [
        Step(r["problem"], Stage.ADMIT, (r["best_solution"],), probe, None, "GuardPageAll")
        for r in rows()
        for probe in problem_from_key(r["problem"]).probes
    ]
    with Supervisor(Setup(device, library.spec), library.identity) as supervisor:
        unsound = [(step, each) for step, [each] in supervisor.run(probes) if each.status != "ok"]
    print(f"{len(probes) - len(unsound)} of {len(probes)} probes are ok", *unsound, sep="\n")
    for number in range(100, 105):
        steps = [
            Step(
                r["problem"],
                Stage.CONFIRM,
                (r["default_solution"], r["best_solution"]),
                TIME,
                r["init"],
                None,
                number,
            )
            for r in changed
        ]
        with Supervisor(Setup(device, library.spec), library.identity) as supervisor:
            for step, outcomes in supervisor.run(steps):
                for outcome in outcomes:
                    times[step.problem, step.init, outcome.solution].append(outcome.time_us)

print(f"{'problem':48}{'first speedup':>14}{'default us':>12}{'best us':>10}{'speedup':>9}")
ratios = []
for row in changed:
    default, best = (
        statistics.median(times[row["problem"], row["init"], row[f"{which}_solution"]])
        for which in ("default", "best")
    )
    ratios.append(best / default)
    print(
        f"{row['problem']:48}{float(row['speedup']):14.3f}"
        f"{default:12.2f}{best:10.2f}{default / best:9.3f}"
    )
print(f"{len(changed)} winners; the worst takes {max(ratios):.3f} of its default's time")
sys.exit(bool(unsound) or max(ratios) > ALLOWED_LOSS)
