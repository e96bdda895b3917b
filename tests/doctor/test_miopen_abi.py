"""Our signatures, values and structures against the public miopen.h."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, require
from kernelsweep.libraries.miopen.enums import ENUMS
from kernelsweep.libraries.miopen.signatures import SIGNATURES

HEADER = "miopen/miopen.h"
# Read at import, before conftest.py points ROCM_PATH at the doubles.
PLACES = [ROOT / ".rocm" / "headers", Path(os.environ.get("ROCM_PATH") or "/opt/rocm") / "include"]


@pytest.fixture
def include():
    found = [place for place in PLACES if (place / HEADER).exists()]
    require(found and importlib.util.find_spec("rocm"), "miopen.h is not installed; see .ci/run")
    return found[0]


def test_the_public_header_agrees_with_all_that_we_assume(include):
    from kernelsweep.doctor import rocm_abi

    agreed, differing, absent = rocm_abi.check(HEADER, include)
    assert (differing, absent) == ([], [])
    assert agreed > len(SIGNATURES) + len(ENUMS)


def test_each_kind_of_change_to_the_header_is_found(include):
    from kernelsweep.doctor import rocm_abi

    shutil.copytree(include / "miopen", "include/miopen")
    Path("include/hip").symlink_to(include / "hip")
    path = Path("include", HEADER)
    text = path.read_text()
    for old, new in {
        "miopenVerticalFusion ": "miopenVerticalFusion = 7, other ",
        "uint64_t* solverId": "uint32_t* solverId",
        "size_t workspace_size;": "int workspace_size;",
        "miopenDestroySolution(": "miopenRenamed(",
    }.items():
        text = text.replace(old, new)
    path.write_text(text)
    _, differing, absent = rocm_abi.check(HEADER, Path("include"))
    layout = "offsetof(miopenConvSolution_t, solution_id)"
    assert {"miopenVerticalFusion", "miopenGetSolutionSolverId", layout} <= set(differing)
    assert absent == ["miopenDestroySolution"]


@pytest.mark.rocm_double
def test_the_double_has_exactly_the_functions_that_are_checked(rocm):
    command = ["nm", "-Dj", "--defined-only", rocm / "lib" / "libMIOpen.so"]
    exported = subprocess.check_output(command, text=True).split()
    assert {x for x in exported if x.startswith("miopen")} == {f"miopen{x}" for x in SIGNATURES}
