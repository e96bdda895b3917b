"""Our signatures, values and structures against the public miopen.h."""

import shutil
from pathlib import Path

import pytest

from kernelsweep.libraries.miopen.enums import ENUMS
from kernelsweep.libraries.miopen.signatures import SIGNATURES

pytestmark = pytest.mark.real_rocm

HEADER, INCLUDE = "miopen/miopen.h", Path("/usr/include")


def test_the_public_header_agrees_with_all_that_we_assume():
    from kernelsweep.doctor import rocm_abi

    agreed, differing, absent = rocm_abi.check(HEADER, INCLUDE)
    assert (differing, absent) == ([], [])
    assert agreed > len(SIGNATURES) + len(ENUMS)


def test_each_kind_of_change_to_the_header_is_found():
    from kernelsweep.doctor import rocm_abi

    shutil.copytree(INCLUDE / "miopen", "include/miopen")
    Path("include/hip").symlink_to(INCLUDE / "hip")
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
