"""Kernels that round more by design pass, and the same kernels with a fault do not."""

import numpy as np
import pytest

from conv_models import direct, dropping, fft, split, verdicts, winograd
from kernelsweep.data.modes import INIT_MODES
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.conv.sums import sums

ALL = slice(None)
DEEP, WIDE = "conv 1x128x7x7 8x3x3", "conv 4x3x14x14 4x3x3"
SOUND = {
    "fft": (f"{DEEP} fwd f32 pad=1", fft),
    "fft of one tap": ("conv 2x64x7x7 4x1x1 fwd f32 pad=1", fft),
    "winograd": (f"{DEEP} fwd f32 pad=1", winograd("f32")),
    "winograd in f16": (f"{DEEP} fwd f16 pad=1 layout=NHWC", winograd("f16")),
    "winograd in tf32": (f"{WIDE} fwd f32 pad=3", winograd("tf32")),
    "winograd for the filter": (f"{WIDE} bwd_weights f16 pad=1", winograd("f16")),
    "partial sums in f16": ("conv 8x4x8x8 4x1x1 bwd_weights f16", split),
    "partial sums in bf16": ("conv 4x2x16x64 2x3x3 bwd_weights bf16 stride=2", split),
}


@pytest.mark.parametrize("name", SOUND)
def test_rounding_by_design_is_less_precise_and_never_wrong(name):
    found = verdicts(*SOUND[name], inits=("Uniform", "One", "Random", "SerialDim0", "NaN"))
    assert "wrong" not in found.values(), found
    assert "less_precise" in found.values()
    assert found["narrow"] == "ok"


@pytest.mark.parametrize("name", SOUND)
def test_rounding_does_not_excuse_one_lost_product(name):
    key, model = SOUND[name]
    for end in (0, -1):
        lost = ("w", ALL, end, end, end) if " fwd " in key else ("dy", end, ALL, end, end)
        found = verdicts(key, dropping(model, *lost), (), ["exact"])
        assert found == {"exact": "wrong", "narrow": "wrong"}


@pytest.mark.parametrize(
    "words",
    [
        "fwd f64",
        "fwd f16 pad=3 groups=2",
        "bwd_data bf16 stride=3 layout=NHWC",
        "bwd_weights f32 transposed=true stride=2",
        "bwd_bias f16",
        "fwd i8 out_dtype=i8",
        "fwd i8x4 out_dtype=i8x4",
        "fwd f8_e4m3",
    ],
)
def test_a_direct_kernel_passes_every_init_mode(words):
    key = f"conv 2x4x5x4 4x3x2 {words}"
    floats_only = ("NaN", "Inf", "Trig", "Denorm") if " i8" in words else ()
    found = verdicts(key, direct, [x for x in INIT_MODES if not x.startswith(floats_only)])
    assert set(found.values()) <= {"ok", "inconclusive"}, found
    assert {found[x] for x in (*problem_from_key(key).probes, "narrow", "Uniform")} == {"ok"}


def test_nan_must_reach_the_result():
    def hiding(conv, arrays):
        return np.nan_to_num(direct(conv, arrays))

    found = verdicts("conv 1x2x4x4 2x3x3 fwd f32 pad=1", hiding, ["x=NaN", "w=Inf"], ["exact"])
    assert found == {"exact": "ok", "x=NaN": "wrong", "w=Inf": "wrong", "narrow": "ok"}


@pytest.mark.parametrize("direction", ["fwd", "bwd_data", "bwd_weights"])
@pytest.mark.parametrize("transposed", ["false", "true"])
def test_an_input_cut_to_tf32_shows_on_its_own_probe(direction, transposed):
    key = f"conv 2x4x7x6 6x3x2 {direction} f32 groups=2 stride=2x1 transposed={transposed}"
    for name in problem_from_key(key).factors:

        def cutting(conv, arrays, name=name):
            mantissas, exponents = np.frexp(arrays[name])
            cut = np.ldexp(mantissas.astype("f2").astype(float), exponents)
            return direct(conv, {**arrays, name: cut})

        found = verdicts(key, cutting, ())
        assert {x: s for x, s in found.items() if s != "ok"} == {f"mantissa_{name}": "less_precise"}


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_an_input_that_goes_through_f16_lacks_the_range(dtype):
    def narrowing(conv, arrays):
        with np.errstate(all="ignore"):
            return direct(conv, {**arrays, "x": arrays["x"].astype("f2")})

    found = verdicts(f"conv 2x4x7x6 6x3x2 fwd {dtype}", narrowing, ())
    assert [found[x] for x in ("exact", "large", "small")] == ["ok", "wrong", "wrong"]


def test_int8_pairs_that_saturate_16_bits_show_on_full_range_data():
    """As x86 does without VNNI: x is shifted to be unsigned, and each two products share an i16."""

    def pairs(conv, arrays):
        x, w = arrays["x"] + 128, arrays["w"][..., 0, 0]
        products = x[:, None] * w[..., None, None]
        kept = (products[:, :, ::2] + products[:, :, 1::2]).clip(-(2**15), 2**15 - 1)
        return kept.sum(2) - 128 * w.sum(1)[:, None, None]

    found = verdicts("conv 1x16x4x4 8x1x1 fwd i8", pairs, ())
    assert found == {"exact": "ok", "full_range": "wrong", "narrow": "ok"}


def test_int8_results_must_saturate_and_not_wrap():
    def wrapping(conv, arrays):
        return direct(conv, arrays).astype(np.int8)

    assert verdicts("conv 1x4x4x4 4x3x3 fwd i8 out_dtype=i8", wrapping)["full_range"] == "wrong"


def chain(conv, arrays, without="", step=lambda x: x):
    x = step(sums(conv, arrays, blas=True))
    if without != "bias":
        x = step(x + arrays["bias"])
    if without != "norm":
        deviation = np.sqrt(arrays["norm_variance"] + conv.fusion.eps)
        x = step((x - arrays["norm_mean"]) / deviation * arrays["norm_scale"] + arrays["norm_bias"])
    if without != "sum":
        x = step(x + 0.5 * arrays["y"])
    return x if without == "activation" else np.tanh(x)


FUSED = "conv 2x8x6x6 4x3x3 fwd f16 bias=true norm=spatial sum=0.5 activation=tanh"


@pytest.mark.parametrize("step", ["bias", "norm", "sum", "activation"])
def test_each_fused_step_shows_if_it_is_left_out(step):
    found = verdicts(FUSED, lambda conv, arrays: chain(conv, arrays, step))
    assert set(found.values()) == {"wrong"}


def test_a_chain_of_separate_f16_kernels_is_less_precise():
    assert set(verdicts(FUSED, chain).values()) == {"ok"}
    found = verdicts(FUSED, lambda *given: chain(*given, step=lambda x: x.astype("f2")))
    assert set(found.values()) == {"ok", "less_precise"}
