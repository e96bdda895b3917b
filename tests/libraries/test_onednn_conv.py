from contextlib import closing

import pytest

from harness import admitted, measure, needs_onednn, statuses, where
from kernelsweep.base.errors import UnsupportedError
from kernelsweep.ops import problem_from_key
from op_checks import assert_catches_planted_error, assert_sound, library, verdicts

pytestmark = needs_onednn


def catalogue(key):
    return closing(library("onednn").open(problem_from_key(key)))


@pytest.mark.parametrize("direction", ["fwd", "bwd_data", "bwd_weights", "bwd_bias"])
@pytest.mark.parametrize(
    "key",
    [
        "conv 2x5x11 7x3 {} f32 pad=1 pad_end=2 stride=2",
        "conv 2x16x7x6 32x3x2 {} f32 pad=1x0 dilation=1x2 groups=2 layout=NHWC",
        "conv 1x3x4x5x4 4x2x3x1 {} f32 stride=1x2x1 output_layout=NHWC",
        "conv 2x4x4x5 6x3x2 {} f32 pad=1x0 stride=2 output_pad=1x0 groups=2 transposed=true",
    ],
)
def test_every_implementation_is_sound(key, direction):
    assert_sound(key.format(direction), "onednn", inits=["Uniform"])


@pytest.mark.parametrize(
    "chain",
    [
        "bias=true activation=relu",
        "sum=0.5 activation=tanh",
        "bias=true sum=1 activation=elu activation_alpha=0.5",
        "activation=logistic",
    ],
)
def test_post_ops(chain):
    assert_sound(f"conv 1x8x5x5 16x3x3 fwd f32 {chain}", "onednn", inits=["Uniform"])


@pytest.mark.parametrize("types", ["i8", "i8x4 groups=2", "i8x4 out_dtype=i8x4 bias=true sum=2"])
def test_integers(types):
    found = verdicts(f"conv 1x8x5x5 16x3x3 fwd {types}", "onednn")
    assert any(all(v.status == "ok" for v in each.values()) for each in found.values()), found


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("f32 norm=spatial", "no batch norm"),
        ("f32 activation=leaky_relu", "one of relu, tanh, elu, logistic, not leaky_relu"),
        ("f32 activation=tanh activation_beta=2", "no alpha or beta"),
        ("i8 sum=0.5", "must be a whole number"),
        ("tf32", "no type tf32"),
        ("f64", "dnnl_unimplemented"),
    ],
)
def test_declines_with_a_reason(words, reason):
    key = f"conv 1x8x5x5 16x3x3 fwd {words}"
    with pytest.raises(UnsupportedError, match=reason), catalogue(key) as solutions:
        solutions.heuristic()


def test_the_default_has_the_problems_layouts_and_reordered_outputs_are_unguarded():
    with catalogue("conv 1x16x6x6 16x3x3 fwd f32") as solutions:
        names = solutions.all()
        unguarded = {name: solutions.prepare(name).unguarded for name in names}
        with pytest.raises(UnsupportedError, match="does not offer"):
            solutions.prepare(names[0] + "@other")
    assert len(names) == len(unguarded)
    assert "@" not in names[0]
    assert {name.partition("@")[2] for name in names if unguarded[name] == ("y",)} == {"any"}


def test_an_error_in_an_output_is_caught():
    assert_catches_planted_error("conv 1x16x4x4 16x3x3 bwd_weights f32", "onednn")


def test_reference_kernels_run_only_on_small_problems():
    with catalogue("conv 1x8x5x5 8x3x3 fwd f32") as solutions:
        assert sum("ref" in name for name in solutions.all()) == 1
    with catalogue("conv 4x64x28x28 64x3x3 fwd f32") as solutions:
        assert not any("ref" in name for name in solutions.all())
    with catalogue("conv 4x64x28x28 64x3x3 fwd f32 layout=NHWC") as solutions:
        default, *others = solutions.all()
        with pytest.raises(UnsupportedError, match="too slow to run above 10 MFLOP"):
            solutions.prepare(default)
    assert others
    assert not any("ref" in name for name in others)


def test_int8_without_vnni_wins_nothing():
    problem = {"op": "conv", "n": 1, "c": 16, "k": 16, "input": "6x6", "filter": 3}
    records = measure(
        problems=[problem | {"dtype": "i8", "layout": "NHWC"}],
        libraries=[{"name": "onednn", "env": {"ONEDNN_MAX_CPU_ISA": "SSE41"}}],
        solutions="all",
    )
    [vector] = {record["solution"] for record in records if "sse41" in record["solution"]}
    assert "wrong" in statuses(records, solution=vector)
    assert vector not in admitted(records)
    assert where(records, is_default=True, admitted=True)
