"""How long, and in how much memory, is a sweep that is far too large refused?

python tests/benchmarks/refusals.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelsweep.base.bundle import SNAKEFILE

LIMIT_S, LIMIT_MB = 3, 500
AXIS = "{start: 1, stop: 1000000}"
LIST = list(range(99_999))
SWEEPS = {
    "10^18 cases": f"problems: [{{op: gemm, m: {AXIS}, n: {AXIS}, k: {AXIS}}}]",
    "long lists": f"problems: [{{op: gemm, m: {LIST}, n: {LIST}, k: 1}}]",
    "9^30 aliases": "a0: &a0 [1]\n"
    + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 31)),
    "deep nesting": "[" * 1_000_000,
    "8 MB of values": "problems: [" + "1," * 4_000_000 + "]",
}
COMMANDS = {
    "kernelsweep": ["-m", "kernelsweep", "run", "s.yaml"],
    "snakemake": ["-m", "snakemake", "-s", str(SNAKEFILE), "-c1", "--config", "sweep=s.yaml"],
}

missed = False
with tempfile.TemporaryDirectory() as folder:
    for name, text in SWEEPS.items():
        Path(folder, "s.yaml").write_text(text)
        for command, arguments in COMMANDS.items():
            start = time.monotonic()
            child = subprocess.Popen(
                [sys.executable, *arguments], cwd=folder, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds, megabytes = time.monotonic() - start, usage.ru_maxrss / 1024
            code = os.waitstatus_to_exitcode(status)
            print(f"{name:16}{command:13}exit {code}{seconds:6.2f} s{megabytes:6.0f} MB")
            missed |= code != 2 or seconds > LIMIT_S or megabytes > LIMIT_MB
sys.exit(missed)
