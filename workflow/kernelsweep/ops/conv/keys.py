"""Convolution's sweep keys."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from kernelsweep.base.errors import shown
from kernelsweep.base.values import any_case, parse_choice, parse_whole_number
from kernelsweep.data.dtypes import DTYPES, DType
from kernelsweep.ops.parameters import REQUIRED, WORKSPACE, Parameter, choice, size, switch

Sizes = tuple[int, ...]
"""One number per spatial dimension, outermost first."""

NONE = "none"
DIRECTIONS = ["fwd", "bwd_data", "bwd_weights", "bwd_bias"]
CHANNELS_FIRST = ("NCW", "NCHW", "NCDHW")
CHANNELS_LAST = ("NWC", "NHWC", "NDHWC")
VECTORISED = "NCHW_VECT_C"
ACTIVATIONS: dict[str, dict[str, float]] = {
    NONE: {},
    "relu": {},
    "logistic": {},
    "tanh": {"alpha": 1, "beta": 1},
    "softplus": {},
    "abs": {},
    "power": {"alpha": 1, "beta": 1, "gamma": 1},
    "clipped_relu": {"alpha": 6},
    "leaky_relu": {"alpha": 0.01},
    "elu": {"alpha": 1},
}
"""The numbers that each one takes, with their defaults."""

_LAYOUTS = ["NCHW", "NHWC", "NCW", "NWC", "NCDHW", "NDHWC", VECTORISED]
_REAL = [name for name, dtype in DTYPES.items() if dtype.kind != "complex"]
_LARGEST_NUMBER = DTYPES["f32"].largest


def parse_sizes(value: object) -> Sizes:
    if not isinstance(value, str):
        return (parse_whole_number(value),)
    if not re.fullmatch(r"[0-9]+(x[0-9]+){0,2}", text := value.strip().lower()):
        raise ValueError(f"expected one to three sizes, such as 3 or 28x28, got {shown(value)}")
    return tuple(parse_whole_number(each) for each in text.split("x"))


def format_sizes(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def _parse_number(value: object) -> float:
    """In its simplest type, so that it prints one way. Libraries take these as f32."""
    try:
        number = float(str(value))
    except ValueError:
        raise ValueError(f"expected a number, got {shown(value)}") from None
    if not math.isfinite(number) or abs(number) > _LARGEST_NUMBER:
        raise ValueError(f"expected a finite number that fits f32, got {shown(value)}")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _parse_factor(value: object) -> float:
    return _parse_number({"true": 1, "false": 0}.get(str(value).lower(), value))


def _sizes(description: str, default: Sizes | None = REQUIRED) -> Parameter:
    text = {"type": "string", "pattern": "^[0-9]+([xX][0-9]+){0,2}$"}
    schema = {"anyOf": [{"type": "integer", "minimum": 0}, text]}
    return Parameter(description, parse_sizes, schema, default)


def _number(description: str, default: float | None = None) -> Parameter:
    return Parameter(description, _parse_number, {"type": "number"}, default)


def _dtype(description: str, without: str, default: DType | None) -> Parameter:
    names = [name for name in _REAL if name != without]
    return Parameter(
        description, lambda v: DTYPES[parse_choice(v, "dtype", names)], any_case(names), default
    )


def _layout(description: str) -> Parameter:
    return replace(choice(description, "layout", _LAYOUTS), default=None)


PARAMETERS = {
    "n": size("Batch size."),
    "c": size("Input channels, over all groups."),
    "k": size("Output channels, over all groups."),
    "input": _sizes("The input's one to three spatial sizes, outermost first, such as 28x28."),
    "filter": _sizes("The filter's sizes. Here and below, one number serves every dimension."),
    "pad": _sizes("Zeros on each side of the input.", (0,)),
    "pad_end": _sizes("Zeros at the far side, if they differ from pad.", None),
    "stride": _sizes("The step between windows.", (1,)),
    "dilation": _sizes("The step between a filter's taps; 1 is dense.", (1,)),
    "groups": size("Groups of channels that do not mix.", 1),
    "transposed": switch("A transposed convolution: stride and pad apply to the output."),
    "output_pad": _sizes("Added to the far side of a transposed convolution's output.", (0,)),
    "direction": choice("The output, or the gradient to compute.", "direction", DIRECTIONS),
    "dtype": _dtype("Of the input and the filter.", "i32", DTYPES["f32"]),
    "out_dtype": _dtype("Of the result; dtype's if left out, and i32 for integers.", "tf32", None),
    "layout": choice("Of the input. NCHW and NHWC also serve 1-D and 3-D.", "layout", _LAYOUTS),
    "filter_layout": _layout("Of the filter, where N stands for its first axis; else as layout."),
    "output_layout": _layout("Of the output; as layout if left out."),
    "bias": switch("Add a number per output channel. It does not change the gradients."),
    "norm": choice(
        "Batch norm with stored statistics, after the bias: per channel, or per element.",
        "norm",
        [NONE, "spatial", "per_activation"],
    ),
    "eps": _number("Added to the norm's variance.", 1e-5),
    "sum": Parameter(
        "Add the output's old contents times this factor, after the norm; true means 1.",
        _parse_factor,
        {"type": ["number", "boolean"]},
        0,
    ),
    "activation": choice("Applied last.", "activation", list(ACTIVATIONS)),
    "activation_alpha": _number("The alpha of tanh, power, clipped_relu, leaky_relu or elu."),
    "activation_beta": _number("The beta of tanh or power."),
    "activation_gamma": _number("The exponent of power."),
    # cuDNN's plans for ResNet-50 ask for up to 78 MB, and FFT plans for more.
    "workspace": replace(WORKSPACE, default=256 * 2**20),
}
