"""What the GPU speed benchmarks share. They need neither DuckDB nor Polars."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from kernelsweep import devices
from kernelsweep.data.modes import Init
from kernelsweep.driver.rotation import Rotation
from kernelsweep.libraries import open_library
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.sweep.sweep import Sweep

SHORT, LONG = (Path(__file__).with_name(f"speed_{x}.yaml") for x in ("short", "long"))


def searching_sweep():
    """All the problems in one file, with `solutions: search`."""
    short, long = (yaml.safe_load(path.read_text()) for path in (SHORT, LONG))
    whole = short | {"solutions": "search", "problems": short["problems"] + long["problems"]}
    path = Path(tempfile.mkdtemp(), "speed.yaml")
    path.write_text(yaml.safe_dump(whole))
    return path


def problem_keys():
    return list(Sweep.load(str(searching_sweep())).expand())


def measure_from_nothing(sweep, run):
    """The seconds that the `measure` target takes, starting with empty caches."""
    command = [sys.executable, "-m", "kernelsweep", "run", sweep, "--run", run, "--", "measure"]
    with tempfile.TemporaryDirectory() as cache:
        start = time.monotonic()
        subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": cache}, check=True)
        return time.monotonic() - start


def open_cublaslt():
    device = devices.open_device(devices.discover("cuda")[0])
    return device, open_library(LibrarySpec("cublaslt", "cublaslt"), device)


def buffers_for(device, problem):
    rotation = Rotation(device, problem, problem.case_data(Init(), 0))
    rotation.reserve_workspace(problem.workspace)
    return rotation
