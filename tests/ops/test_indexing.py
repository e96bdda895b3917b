import pytest

from op_checks import assert_op, driver_values


@pytest.mark.parametrize(
    "template",
    [
        "cat 3x4x5 {dtype} others=1x2 dim=1",
        "getitem 4x5x3 {dtype} indices=9 dim=1",
        "glu 6x5 fwd {dtype}",
        "glu 3x10x7 bwd {dtype} dim=-2",
    ],
)
def test_op_agrees_with_pytorch_and_catches_an_error(template):
    assert_op(template)


def test_sizes_come_from_the_drivers_flags():
    assert (
        driver_values("cat", input1="2x3", input2="2x5", input4="2x1", dim="1")["others"] == "5x1"
    )
    assert driver_values("getitem")["indices"] == 128


@pytest.mark.parametrize(
    ("base", "given", "cause"),
    [
        ("cat", {"input1": "2x3", "input2": "2x5"}, "only in dimension 0"),
        ("getitem", {"indexs": "7"}, "an output of 7x128"),
        ("getitem", {"slicecount": "1"}, "--slicecount '1' cannot be honoured"),
    ],
)
def test_flags_that_do_not_fit_are_named(base, given, cause):
    with pytest.raises(ValueError, match=cause):
        driver_values(base, **given)
