"""How long after a one-element overrun is the next solution running?

python tests/benchmarks/fault_recovery.py [cuda | cpu]

The time runs from the verdict before the faulting solution to the verdict after it, so it covers
the fault, its repeat in a fresh worker, another fresh worker and the next solution's whole check.
"""

import sys
import time
from pathlib import Path

from kernelsweep import devices
from kernelsweep.base.status import Stage
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.tuner.discovery import identify
from kernelsweep.tuner.lease import lease
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import Setup, Step

LIMIT_S = 3
FAULTS = ["write_after_d", "read_after_a", "read_after_b", "write_after_c", "read_after_d"]

device = devices.discover(sys.argv[1] if sys.argv[1:] else "auto")[0]
geometry = [] if device.kind == "cpu" else ["1"]
options = {"parameters": {"FAULT": ["sound", *FAULTS]}, "grid": geometry, "block": geometry}
kernel = Path(__file__).resolve().parents[1] / "kernels" / "planted.c"
library = identify(device, LibrarySpec("kernel", "planted", str(kernel), {}, options))
print(device.model)

worst = 0
with (
    lease([device], lambda: None),
    Supervisor(Setup(device, library.spec), library.identity) as supervisor,
):
    for fault in FAULTS:
        steps = [
            Step(
                "gemm 13x9x21 NN f32",
                Stage.ADMIT,
                (f"FAULT={name}",),
                "exact",
                None,
                "GuardPageBack",
            )
            for name in ("sound", fault, "sound")
        ]
        before, faulted, after = (
            (time.monotonic(), outcome) for _, [outcome] in supervisor.run(steps)
        )
        assert [x[1].status for x in (before, faulted, after)] == ["ok", "out_of_bounds", "ok"], (
            faulted
        )
        worst = max(worst, after[0] - before[0])
        print(f"{fault:15}{after[0] - before[0]:5.2f} s  {faulted[1].status}: {faulted[1].detail}")
sys.exit(worst > LIMIT_S)
