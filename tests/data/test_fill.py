import math

import numpy as np
import pytest

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.data.dtypes import DTYPES
from kernelsweep.data.fill import fill, generator
from kernelsweep.data.modes import Init, parse_bounds_mode, parse_init_mode
from kernelsweep.ops import problem_from_key


def filled(mode, name, shape=(2, 2, 3)):
    return fill(mode, DTYPES[name], shape, generator(0, "test")).array()


def parts(mode, name, shape=(4000,)):
    return DTYPES[name].unpack(filled(mode, name, shape)).astype(np.float64)


def test_ordinals_are_tensiles():
    ordinals = {
        0: "Zero",
        3: "Random",
        7: "BadOutput",
        11: "Identity",
        16: "RandomNarrow",
        17: "NegOne",
        20: "DenormMax",
    }
    assert {number: parse_init_mode(number) for number in ordinals} == ordinals
    assert [parse_bounds_mode(x) for x in (1, "3", "GUARDPAGEALL")] == [
        "NaN",
        "GuardPageBack",
        "GuardPageAll",
    ]


@pytest.mark.parametrize(
    ("name", "largest", "denormal_max"),
    [
        ("f64", 0x7FEFFFFFFFFFFFFF, 0x000FFFFFFFFFFFFF),
        ("f32", 0x7F7FFFFF, 0x007FFFFF),
        ("c64", 0x7F7FFFFF, 0x007FFFFF),
        ("f16", 0x7BFF, 0x03FF),
        ("bf16", 0x7F7F, 0x007F),
        ("f8_e4m3_fnuz", 0x7F, 0x07),
        ("f8_e5m2_fnuz", 0x7F, 0x03),
        ("f8_e4m3", 0x7E, 0x07),
        ("f8_e5m2", 0x7B, 0x03),
    ],
)
def test_bit_patterns(name, largest, denormal_max):
    for mode, bits in (("Max", largest), ("DenormMax", denormal_max), ("DenormMin", 1)):
        assert set(filled(mode, name).view(f"u{DTYPES[name].part.itemsize}").flat) == {bits}


@pytest.mark.parametrize(
    ("mode", "name", "value"),
    [
        ("Two", "c128", [2, 0]),
        ("NegOne", "i8x4", [-1] * 4),
        ("Inf", "c64", [math.inf] * 2),
        ("Inf", "f8_e4m3_fnuz", [math.nan]),
        ("BadInput", "bf16", [math.nan]),
        ("BadOutput", "f16", [math.inf]),
        ("BadInput", "i8", [127]),
        ("BadOutput", "i32", [-(2**31)]),
        ("Max", "f8_e4m3_fnuz", [240]),
        ("Max", "tf32", [(2 - 2**-10) * 2.0**127]),
    ],
)
def test_constants(mode, name, value):
    np.testing.assert_array_equal(parts(mode, name, (1,))[0], value)


def test_shaped_modes_follow_stored_coordinates():
    assert filled("SerialIdx", "f32").ravel().tolist() == list(range(12))
    assert filled("SerialDim0", "i32").ravel().tolist() == [0, 1, 2] * 4
    assert filled("SerialDim1", "f64").ravel().tolist() == [0, 0, 0, 1, 1, 1] * 2
    assert filled("Identity", "c64").ravel().tolist() == [1, 0, 0, 0, 1, 0] * 2
    assert filled("TrigSin", "c128")[1, 0, 1] == pytest.approx(math.sin(7) * (1 + 1j))
    assert filled("TrigAbsCos", "f64")[0, 1, 0] == pytest.approx(-math.cos(3))
    assert parts("SerialIdx", "i8x4")[130].tolist() == [-126, 0, 0, 0]
    assert parts("SerialIdx", "f8_e4m3").max() == 448


@pytest.mark.parametrize(
    ("name", "limit"), [("f32", 100), ("c64", 100), ("bf16", 3), ("i8x4", 3), ("f64", 1000)]
)
def test_random_is_whole_numbers_with_both_ends(name, limit):
    assert set(parts("Random", name, (60_000,)).flat) == set(range(-limit, limit + 1))


@pytest.mark.parametrize(
    ("name", "lowest"),
    [("f32", -100), ("f64", -189), ("bf16", -100), ("f16", -14), ("f8_e4m3", -6)],
)
def test_random_narrow_exponents(name, lowest):
    assert set(np.frexp(parts("RandomNarrow", name))[1].ravel() - 1) == set(range(lowest, 1))


def test_uniform_and_normal():
    uniform, normal = parts("Uniform", "tf32"), parts("Normal", "f16")
    assert -1 <= uniform.min() < -0.99 < 0.99 < uniform.max() <= 1
    assert not (uniform.astype(np.float32).view(np.uint32) & 0x1FFF).any()
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.06)


def test_float_modes_are_refused_for_integers():
    with pytest.raises(UnsupportedError, match="TrigSin has no meaning for i8"):
        filled("TrigSin", "i8")


def test_data_depends_only_on_the_seed_the_problem_and_the_tensor():
    problem = problem_from_key("gemm 8x8x8 NN f32")
    first = problem.case_data(Init(), 1).arrays
    assert (first["b"] == problem.case_data(Init.parse({"a": "Normal"}), 1).arrays["b"]).all()
    assert (first["a"] != first["b"]).all()
    assert (first["a"] != problem.case_data(Init(), 2).arrays["a"]).all()
