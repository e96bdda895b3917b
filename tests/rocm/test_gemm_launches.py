"""What the real rocBLAS and hipBLASLt list, and what they launch."""

import pytest

from harness import kernelsweep
from real_rocm import take_launches

pytestmark = pytest.mark.real_rocm


def test_a_kernel_that_is_not_run_is_wrong():
    check = "--solution", "default", "--probe", "exact"
    told = kernelsweep("driver", "gemm 64x64x64 NN f32", "--library", "rocblas", *check, expect=1)
    assert "left unwritten" in told.stdout
    assert take_launches()[0]["kernel"].startswith("Cijk_Ailk_Bljk_SB_MT")
