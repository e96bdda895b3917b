"""The reference against exact rational arithmetic, and the probes' promises."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsweep.data.expected import Claim
from kernelsweep.data.modes import Init
from kernelsweep.ops import problem_from_key

TYPES = [
    "f64",
    "f32",
    "tf32",
    "f16",
    "f16 compute=f16",
    "bf16 d=f32",
    "c64",
    "i8",
    "i8x4",
    "i32",
    "f8_e4m3",
    "f8_e5m2_fnuz b=f8_e4m3_fnuz d=f16",
]
SIZE = st.integers(0, 5)


@st.composite
def problems(draw):
    sizes = f"{draw(SIZE)}x{draw(SIZE)}x{draw(SIZE)}"
    options = [
        "lda=7",
        "ldb=9",
        "ldc=6",
        "batch=2",
        "stride_b=0",
        "alpha=-2",
        "beta=3",
        "workspace=1MiB",
    ]
    words = [sizes, draw(st.sampled_from(["NN", "TN", "NC", "CT"])), draw(st.sampled_from(TYPES))]
    return problem_from_key(
        " ".join(["gemm", *words, *sorted(draw(st.sets(st.sampled_from(options))))])
    )


def exact_result(problem, data):
    """{(batch, column, row): (real, imaginary)}, by the definition."""

    def element(x, trans, batch, row, column):
        array, dtype = data.arrays[x], getattr(problem.types, x)
        stored = array[batch % len(array)][(column, row) if trans == "N" else (row, column)]
        parts = [Fraction(float(part)) for part in np.array([stored]).view(dtype.part)]
        if dtype.kind == "complex":
            return [(parts[0], -parts[1] if trans == "C" else parts[1])]
        return [(part, 0) for part in parts]

    def times(x, y):
        return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]

    alpha, beta = ((Fraction(x.real), Fraction(x.imag)) for x in data.scalars.values())
    result = {}
    for p, j, i in itertools.product(range(problem.batch), range(problem.n), range(problem.m)):
        terms = [
            times(alpha, times(a, b))
            for depth in range(problem.k)
            for a, b in zip(
                element("a", problem.trans[0], p, i, depth),
                element("b", problem.trans[1], p, depth, j),
                strict=True,
            )
        ]
        terms += [times(beta, *element("c", "N", p, i, j))] if any(beta) else []
        result[p, j, i] = [sum(term[part] for term in terms) for part in (0, 1)]
    return result


@given(problems())
def test_a_key_names_its_problem(problem):
    assert problem_from_key(problem.key) == problem


def test_keys_leave_out_defaults():
    long = "GEMM 4x5x6 ct F16 b=f16 d=f32 compute=f32 lda=6 ldb=8 stride_a=99"
    long += " alpha=1.0 beta=NegOne workspace=33554432"
    assert problem_from_key(long).key == "gemm 4x5x6 TT f16 d=f32 ldb=8 beta=-1"


def test_work_counts():
    problem = problem_from_key("gemm 2x3x5 NN f16 d=f32 batch=7 beta=1")
    assert (problem.flops, problem.bytes_moved) == (420, 7 * (20 + 30 + 24 + 24))
    assert problem_from_key("gemm 2x3x5 NN c64").flops == 240


@given(problems(), st.booleans())
def test_the_true_result_is_within_every_claim_and_probes_allow_one_value(problem, blas):
    dtype = problem.types.d
    narrow = problem.narrow_probe(problem.narrow_scalars({"alpha": 7, "beta": 7}), 0)
    probes = [*(problem.probe(name, 0) for name in problem.probes), narrow]
    for data in (problem.case_data(Init(), 0), *probes):
        [expected] = problem.expected(data, loose=False, blas=blas).values()
        assert (expected.claims == Claim.BETWEEN).all()
        low, high = (dtype.unpack(x).astype(np.float64) for x in (expected.low, expected.high))
        assert (low == high).all() or all(data is not probe for probe in probes)
        for at, parts in exact_result(problem, data).items():
            rounded = dtype.round_parts([float(x) for x in parts[: dtype.parts]]).astype(np.float64)
            assert ((low[at] <= rounded) & (rounded <= high[at])).all()


def test_the_bound_on_real_data_is_the_worst_case_and_no_wider():
    problem = problem_from_key("gemm 3x3x100 NN f32")
    data = problem.case_data(Init(), 0)
    [expected] = problem.expected(data, loose=False, blas=True).values()
    magnitude = np.abs(data.arrays["b"]) @ np.abs(data.arrays["a"])
    assert (expected.high - expected.low) / 2 / magnitude == pytest.approx(104 * 2**-23, rel=0.01)


def test_the_reference_can_do_without_blas(monkeypatch):
    monkeypatch.setattr(np, "matmul", None)
    problem = problem_from_key("gemm 1x8x11528 NN f16 d=f32")
    data = problem.case_data(Init("One"), 0)
    [expected] = problem.expected(data, loose=True, blas=False).values()
    assert set(expected.low.flat) == set(expected.high.flat) == {11528}
    with pytest.raises(TypeError):
        problem.expected(data, loose=True, blas=True)


@pytest.mark.parametrize("k", [1, 2, 7, 64, 301])
def test_the_narrow_probe_stays_small_and_shows_every_dropped_head_and_tail(k):
    data = problem_from_key(f"gemm 5x4x{k} TN bf16").narrow_probe({"alpha": 1, "beta": 0}, 0)
    a, b = (data.arrays[x][0].astype(np.float64) for x in "ab")
    heads = np.cumsum(a[:, None] * b, -1)
    tails = np.cumsum((a[:, None] * b)[..., ::-1], -1)
    assert np.abs(heads).max() <= 10
    assert heads.all()
    assert tails.all()


@pytest.mark.parametrize("dtype", ["f32", "c128"])
def test_no_claim_is_made_where_alpha_times_an_input_overflows(dtype):
    problem = problem_from_key(f"gemm 2x2x3 NN {dtype} alpha=Max")
    data = problem.case_data(Init.parse({"a": "Zero", "b": "Two"}), 0)
    for loose in (False, True):
        [expected] = problem.expected(data, loose=loose, blas=True).values()
        assert (expected.claims == Claim.NOTHING).all()
