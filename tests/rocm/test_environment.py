"""What the real rocBLAS runs in a shell that has sourced a tuning, and where its headers are."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness import kernelsweep
from real_rocm import take_launches

pytestmark = pytest.mark.real_rocm

OVERRIDE = "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"
PROBLEM = "gemm 64x64x64 NN f32 workspace=0"
LIST = f"""
from kernelsweep import devices
from kernelsweep.libraries import LibrarySpec, open_library
from kernelsweep.ops import problem_from_key
device = devices.open_device(devices.discover("hip")[0])
library = open_library(LibrarySpec("rocblas", "rocblas"), device)
print(library.open(problem_from_key({PROBLEM!r})).promising()[-1])
"""


def launched(solution, *options, library="rocblas"):
    """The kernel's name, and what the command said."""
    check = "--solution", solution, "--probe", "exact"
    told = kernelsweep("driver", PROBLEM, "--library", library, *check, *options, expect=1)
    return take_launches()[0]["kernel"], told.stderr


def test_an_earlier_tuning_is_the_default_only_where_it_is_asked_for(monkeypatch):
    pick = subprocess.check_output([sys.executable, "-c", LIST], text=True).strip()
    (default, _), (picked, _) = launched("default"), launched(pick)
    assert default != picked
    file = Path("override.csv").absolute()
    number = -int(pick.removeprefix("index_")) - 10
    file.write_text(f"N,N,64,64,1,64,1,0,64,64,64,f32_r,f32_r,f32_r,{number}\n")

    monkeypatch.setenv(OVERRIDE, str(file))
    kernel, told = launched("default")
    assert (kernel, told.count(f"Measuring without {OVERRIDE}")) == (default, 1)
    entry = json.dumps({"name": "rocblas", "env": {OVERRIDE: str(file)}})
    for kernel, told in (
        launched("default", library=entry),
        launched("default", "--env", f"{OVERRIDE}={file}"),
    ):
        assert (kernel, OVERRIDE in told) == (picked, False)


def test_debians_headers_are_found():
    from kernelsweep.devices.rocm import include_folder

    assert (include_folder() / "rocblas/rocblas.h").is_file()
