import pytest

from op_checks import assert_op


@pytest.mark.parametrize(
    "template",
    [
        "glu 6x5 fwd {dtype}",
        "glu 3x10x7 bwd {dtype} dim=-2",
    ],
)
def test_op_agrees_with_pytorch_and_catches_an_error(template):
    assert_op(template)
