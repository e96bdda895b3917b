"""Recurrent networks on MIOpen, over its double."""

from contextlib import closing

import pytest

from kernelsweep.data.modes import Init
from kernelsweep.ops import problem_from_key
from kernelsweep.worker.rotation import Rotation
from miopen_checks import assert_declined, found, miopen

pytestmark = pytest.mark.rocm_double

SIZES = "batch=3 steps=4 hidden_size=3"
DEEP = "input_size=2 layers=2 bidirectional=true bias=true"


@pytest.mark.parametrize("direction", ["fwd", "bwd_data", "bwd_weights"])
@pytest.mark.parametrize(
    "template",
    [
        f"rnn {{}} f32 mode=lstm {DEEP} lengths=4x2x1",
        f"rnn {{}} f32 mode=gru {DEEP} lengths=4x4x2 layout=TNC",
        "rnn {} f16 mode=tanh input_size=5",
        "rnn {} f32 mode=relu input_size=3 skip_input=true bias=true layout=TNC",
        f"rnn_seq {{}} f32 mode=lstm {DEEP} lengths=1x3x2 layout=NTC",
        "rnn_seq {} f32 mode=gru input_size=3 skip_input=true bidirectional=true lengths=4x3",
        "rnn_seq {} f16 mode=lstm input_size=2 lengths=2x4x3 layout=TNC",
    ],
)
def test_each_pass_is_right(template, direction):
    assert found(f"{template.format(direction)} {SIZES}") == {"ok"}


@pytest.mark.parametrize("op", ["rnn", "rnn_seq"])
def test_inference_is_right(op):
    key = f"{op} fwd f32 mode=lstm {SIZES} {DEEP} lengths=4x2 layout=TNC inference=true"
    assert found(key) == {"ok"}


def test_the_earlier_passes_are_not_timed():
    problem = problem_from_key(f"rnn bwd_weights f32 {SIZES} input_size=2")
    data = problem.case_data(Init.parse("Uniform"), 1)
    with (
        miopen() as library,
        closing(library.open(problem)) as catalogue,
        closing(Rotation(library.device, problem, data)) as rotation,
    ):
        solution = catalogue.prepare(*catalogue.heuristic())
        rotation.reserve_workspace(solution.workspace)
        launch = solution.bind(rotation.addresses(0), {})
        # Each pass takes the double 100 microseconds.
        assert library.device.queue_timed([launch])().time_us == pytest.approx(100, abs=20)


@pytest.mark.parametrize(("op", "dtype"), [("rnn", "bf16"), ("rnn_seq", "f64")])
def test_other_types_are_declined(op, dtype):
    assert_declined(f"{op} fwd {dtype} {SIZES} input_size=2", f"only in f32, f16, not {dtype}")
