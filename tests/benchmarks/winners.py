"""The rows of a best.csv from cuBLASLt, for the benchmarks that look at them again."""

import csv
import sys
from pathlib import Path

from kernelsweep import devices
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.tuner.discovery import identify


def rows():
    with Path(sys.argv[1]).open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["best_solution"]]


def gpu_and_library():
    device = devices.discover("cuda")[0]
    library = identify(device, LibrarySpec("cublaslt", "cublaslt"))
    print(f"{device.model}, driver {device.driver}, {library.identity['version']}")
    return device, library
