"""Joining, picking and gating on MIOpen, over its double."""

import pytest

from miopen_checks import assert_declined, found
from rocm_doubles import SOURCES, build_library

pytestmark = pytest.mark.rocm_double


@pytest.mark.parametrize(
    "key",
    [
        "cat 100x3x1000 f16 others=5x2 dim=1",
        "getitem 4x5x3 f32 indices=9 dim=1",
        "getitem 2x2x2x2x3 f32 indices=4 dim=4",
        "getitem 6 f16 indices=1",
        "getitem 3x4 f32 indices=9 index_tensors=2",
        "getitem 5x7x3x6 f32 indices=9 dim=1 index_tensors=2 starts=1x2x0x1 steps=2x2x1x3",
        "getitem 5x6 f32 indices=4 stops=3x4",
        "glu 6x5 fwd f32",
        "glu 2x3x4 fwd bf16",
        "glu 6x5 bwd f16",
    ],
)
def test_each_op_is_right(key):
    assert found(key) == {"ok"}


def test_atomic_adds_in_16_bits_are_less_precise_and_not_wrong():
    assert found("getitem 3x8 f16 indices=40") == {"ok", "less_precise"}


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("cat 3x4 f64 others=2", "NotImplemented .* 1,000,000 elements or more"),
        ("getitem 4 f64 indices=2", "not f64"),
        ("getitem 2x2x2x2x2x2 f32 indices=2", "at most 5 dimensions"),
        ("getitem 2 f32 indices=802", "about 400 indices"),
        ("glu 4x4 fwd f64", "not f64"),
        ("glu 4x4 bwd f32 dim=1", "only dim 0"),
    ],
)
def test_a_refusal_gives_its_reason(key, reason):
    assert_declined(key, reason)


def test_a_build_without_one_beta_function_still_runs_the_others(rocm, tmp_path):
    path = tmp_path / "older" / "libMIOpen.so"
    sources = [SOURCES / "miopen" / name for name in ("tensors.c", "indexing.c")]
    build_library(path, rocm, "-O0", "-DmiopenGLUBackward=absent", *sources)
    assert_declined("glu 4 bwd f32", "has no miopenGLUBackward", path=str(path))
    assert found("glu 4 fwd f32", path=str(path)) == {"ok"}
