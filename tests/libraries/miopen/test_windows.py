"""Pooling and local response normalisation on MIOpen, over its double."""

from contextlib import closing

import pytest

from kernelsweep.ops import problem_from_key
from kernelsweep.worker.rotation import Rotation
from miopen_checks import assert_declined, assert_ok, miopen

pytestmark = pytest.mark.rocm_double


@pytest.mark.parametrize("direction", ["fwd", "bwd"])
@pytest.mark.parametrize(
    "key",
    [
        "pool 2x3x7x6 {} f32 window=3x2 stride=2x1 pad=1x0",
        "pool 2x3x7x6 {} f16 mode=avg window=2x3 stride=1x2 pad=1x2",
        "pool 2x3x9 {} f32 mode=avg_in window=3 stride=2 pad=1",
        "pool 2x3x9 {} f16 window=3 stride=2 layout=NWC",
        "pool 1x2x3x4x5 {} f32 window=2x1x3 stride=1x2x2 pad=1x0x1 layout=NDHWC",
        # Transposing x takes more workspace than MIOpen asks for.
        "pool 2x3x8x8 {} f32 mode=avg window=4 stride=4 layout=NHWC",
        # The first window, and the first volume, whose places do not fit 8 bits.
        "pool 1x2x16x18 {} f32 window=15x17 layout=NHWC",
        "pool 1x1x3x5x17 {} f32 window=2 stride=2",
        "lrn 2x6x3x4 {} f32 window=4 alpha=0.5 beta=0.6 k=2",
        "lrn 2x3x5x4 {} f16 mode=within window=3 alpha=0.5",
        "lrn 1x2x5x4 {} f32 mode=within window=2 alpha=2",
    ],
)
def test_each_op_and_pass_is_right(key, direction):
    assert_ok(key.format(direction))


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("pool 1x2x4x4 fwd bf16 window=2", "NotImplemented from miopenPoolingForward"),
        ("pool 1x2x4x4 bwd f64 mode=avg window=2", "NotImplemented from miopenPoolingForward"),
        ("lrn 1x6x2x2 fwd bf16", "NotImplemented from miopenLRNForward"),
        ("lrn 1x6x2x2 fwd f64", "no lrn kernel for f64"),
        ("lrn 1x6x2x2 bwd f32 k=0", "a k other than 0"),
    ],
)
def test_what_miopen_cannot_do_is_declined_with_the_reason(key, reason):
    assert_declined(key, reason)


@pytest.mark.parametrize("key", ["pool 1x2x4x4 {} f32 window=2", "lrn 1x6x2x2 {} f32"])
def test_the_forward_pass_is_no_part_of_the_backward_one_s_time(key):
    """In the double, every call takes the same time."""
    times = []
    for direction in ("fwd", "bwd"):
        problem = problem_from_key(key.format(direction))
        with miopen() as library, closing(library.open(problem)) as catalogue:
            solution, device = catalogue.prepare("default"), library.device
            with closing(Rotation(device, problem, problem.probe("uniform", 1))) as rotation:
                rotation.reserve_workspace(solution.workspace)
                launch = solution.bind(rotation.addresses(0), {})
                times.append(device.queue_timed([launch])().time_us)
    assert times[1] == pytest.approx(times[0], rel=0.2)
