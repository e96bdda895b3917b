"""Losses on MIOpen, over its double."""

import pytest

from miopen_checks import assert_declined, found, solution_of

pytestmark = pytest.mark.rocm_double

CTC = "ctc fwd f32 batch=3 classes=5"


@pytest.mark.parametrize(
    "key",
    [
        f"{CTC} lengths=6 label_lengths=3",
        f"{CTC} lengths=5x9x2 label_lengths=5x4x1 blank=4",
        f"{CTC} lengths=7x4 label_lengths=2x3 blank=2 mode=log_probabilities",
        "ctc fwd f32 batch=2 classes=2 lengths=5 label_lengths=3x1",
        "softmarginloss 3x4 fwd f16 strides=1x5",
        "softmarginloss 2x2x3x2x2 fwd f32 reduction=sum",
        "softmarginloss 300 fwd bf16 reduction=mean",
        "softmarginloss 3x4 bwd f32 reduction=mean strides=8x1",
        "softmarginloss 3x4 bwd bf16 reduction=sum",
        "multimarginloss 5x4 fwd f16",
        "multimarginloss 5x33 fwd f32 reduction=sum p=2 margin=0.5",
        "multimarginloss 70x4 fwd bf16 reduction=mean strided=true",
    ],
)
def test_each_loss_is_right(key):
    assert found(key) == {"ok"}


def test_ctc_is_not_replayed_without_its_copies_from_the_host():
    assert not solution_of(f"{CTC} lengths=6 label_lengths=3").capturable


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("ctc fwd f64 batch=1 classes=3 lengths=2 label_lengths=1", "only in f32, not f64"),
        ("softmarginloss 3 bwd f64", "not f64"),
        ("softmarginloss 2x2x2x2x2x2 fwd f32", "at most 5 dimensions"),
        ("multimarginloss 5x4 fwd f64", "not f64"),
        ("multimarginloss 5x34 fwd f32", "finds no kernel.* 31 to 44 classes"),
    ],
)
def test_a_refusal_gives_its_reason(key, reason):
    assert_declined(key, reason)
