"""Optimisers on MIOpen, over its double."""

import pytest

from miopen_checks import assert_declined, found

pytestmark = pytest.mark.rocm_double

SETTINGS = "lr=0.25 beta1=0.5 beta2=0.75 eps=0.125 weight_decay=0.375 step=3"


@pytest.mark.parametrize("op", ["adam", "adamw", "transformersadamw"])
@pytest.mark.parametrize(
    "rest",
    [
        "f32",
        f"f32 {SETTINGS}",
        f"f16 {SETTINGS}",
        f"f32 {SETTINGS} amp=true grad_scale=512",
        "f32 amp=true found_inf=true",
    ],
)
def test_each_form_is_right(op, rest):
    assert found(f"{op} 3x5 {rest}") == {"ok"}


@pytest.mark.parametrize(
    "key",
    [
        "adam 7 f32 amsgrad=true",
        "adamw 7 f32 maximize=true",
        "transformersadamw 7 f32 correct_bias=false",
    ],
)
def test_each_switch_reaches_the_library(key):
    assert found(f"{key} {SETTINGS}") == {"ok"}


@pytest.mark.parametrize(
    ("key", "reason"),
    [("adam 7 bf16", "only in f32, f16, not bf16"), ("transformersadamw 7 f64", "not f64")],
)
def test_a_refusal_gives_its_reason(key, reason):
    assert_declined(key, reason)
