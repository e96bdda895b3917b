"""Reductions on MIOpen, over its double."""

import pytest

from miopen_checks import assert_declined, found

pytestmark = pytest.mark.rocm_double


@pytest.mark.parametrize(
    "key",
    [
        "reduce 3x4x5 f32 dims=0x2",
        "reduce 3x4x5 f16 dims=1 mode=prod",
        "reduce 3x4x5 f32 dims=0x2 mode=min indices=true propagate_nan=true",
        "reduce 3x1x5 f16 dims=0 mode=max alpha=2",
        "reduce 3x4x5 f64 dims=0x1x2 mode=amax indices=true",
        "reduce 2x2x2x2x2x3 f64 dims=1x5 mode=mean alpha=0.5 beta=-2",
        "reduce 7 f32 mode=norm1 alpha=0.1 beta=0.3",
        "reduce 3x4x5 f32 dims=2 mode=norm2",
        "reduceextreme 70x3 f32 mode=argmin",
        "reduceextreme 3x4x5 bf16 dim=1 mode=argmax",
        "reduceextreme 3x4x5 f16 mode=min",
        "reduceextreme 3x4x5 f32 dim=1 mode=max",
        "reducecalculation 3x4x5 bf16 dim=1",
        "reducecalculation 5x60x7 f32 dim=1 nan_as_zero=true",
        "reducecalculation 4x5 f16 mode=prod",
        "kthvalue 2x3x300 f32 k=7",
        "kthvalue 301x2x3 f16 k=301 dim=0 transposed=true",
        "kthvalue 2x300 bf16",
    ],
)
def test_each_mode_is_right(key):
    assert found(key) == {"ok"}


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("reduce 3x4 bf16", "only in f32, f16, f64, not bf16"),
        ("reduce 2x2x2x2x2x2x2 f32", "at most 6 dimensions"),
        ("reduce 1x4 f32", "more than one element"),
        ("reduce 3x4 f64 alpha=0.1", "rounds alpha and beta to f32"),
        ("reduceextreme 3x4 f64", "not f64"),
        ("reduceextreme 3x4 f32 dim=1", "NotImplemented .* other than the last"),
        ("reduceextreme 65x4 f32 mode=max", "at most 64 elements"),
        ("reducecalculation 3x4 f64", "not f64"),
        ("reducecalculation 3x4 f32 dim=1", "finds no kernel.* other than the last"),
        ("kthvalue 2x300 f64", "not f64"),
        ("kthvalue 2x299 f32", "300 or more"),
        ("kthvalue 300x2 f32 dim=0", "side by side"),
    ],
)
def test_a_refusal_gives_its_reason(key, reason):
    assert_declined(key, reason)
