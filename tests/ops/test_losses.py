import pytest

from kernelsweep.base.errors import BadInputError
from kernelsweep.ops import problem_from_key
from op_checks import (
    assert_agrees,
    assert_catches_planted_error,
    assert_op,
    assert_sound,
    driver_values,
)


@pytest.mark.parametrize(
    "template",
    [
        "softmarginloss 3x5x4 fwd {dtype} strides=20x1x5",
        "softmarginloss 7x9 fwd {dtype} reduction=mean",
        "softmarginloss 7x9 bwd {dtype} reduction=mean strides=18x1",
        "multimarginloss 9x5 fwd {dtype} strided=true",
        "multimarginloss 9x5 fwd {dtype} reduction=sum p=2 margin=0.7",
    ],
)
def test_margin_loss_agrees_with_pytorch_and_catches_an_error(template):
    assert_op(template)


@pytest.mark.parametrize(
    "words",
    [
        "batch=4 classes=10 lengths=20 label_lengths=5",
        "batch=3 classes=4 lengths=6x9x4 label_lengths=6x4x1 blank=2",
        "batch=2 classes=2 lengths=5 label_lengths=3x1 blank=1",
        "batch=3 classes=5 lengths=7x9 label_lengths=3 mode=log_probabilities",
    ],
)
def test_ctc_agrees_with_pytorch_and_catches_an_error(words):
    assert_agrees(f"ctc fwd f64 {words}")
    assert_sound(f"ctc fwd f32 {words}")
    assert_catches_planted_error(f"ctc fwd f32 {words}")


def test_ctc_bound_holds_and_is_of_use_on_a_long_sample():
    key = "ctc fwd f32 batch=1 classes=29 lengths=300 label_lengths=60"
    assert_sound(key, inits=())
    problem = problem_from_key(key)
    dx = problem.expected(problem.probe("uniform", 1), loose=False, blas=True)["dx"]
    assert (dx.high - dx.low).max() < dx.scale / 4


def test_driver_flags():
    ctc = driver_values("ctc", input_len="9,8,7", batchsize="2", blank_label_id="50")
    assert (ctc["lengths"], ctc["classes"], ctc["blank"], ctc["mode"]) == ("9x8", 10, 9, "logits")
    assert driver_values("softmarginloss", dim="3x4x5", contiguous="0")["strides"] == "40x5x1"
    assert driver_values("softmarginlossfp16", dim="3x4", stride="1x3")["strides"] == "1x3"
    assert driver_values("multimarginlossbfp16", contiguous="0")["strided"] is True
    with pytest.raises(ValueError, match="-F/--forw"):
        driver_values("multimarginloss", forw="2")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("ctc fwd f32 batch=2 classes=5 lengths=9x3 label_lengths=4", "4 labels need 4 steps"),
        ("ctc fwd f32 batch=2 classes=2 lengths=6 label_lengths=4", "4 labels need 7 steps"),
        ("ctc fwd f32 batch=2 classes=5 lengths=9 label_lengths=4 blank=5", "not one of 5"),
        ("ctc fwd f16 batch=2 classes=5 lengths=9 label_lengths=4", "f32 or f64"),
        ("softmarginloss 3x4 fwd f32 strides=3x1", "overlap"),
        ("softmarginloss 3x4 fwd f32 strides=1", "do not fit 2 dimensions"),
        ("multimarginloss 3x4x5 fwd f32", "batch x classes"),
        ("multimarginloss 3x4 fwd f32 p=3", "1 or 2"),
    ],
)
def test_bad_problem(key, message):
    with pytest.raises(BadInputError, match=message):
        problem_from_key(key)
