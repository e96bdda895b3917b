"""The reference for what a convolution fuses, with the range that each result may take."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from kernelsweep.data.dtypes import Array
from kernelsweep.ops.conv.fusion import NORM_TENSORS, Fusion
from kernelsweep.ops.conv.keys import NONE

_FORMULAS: dict[str, Callable[[Array, Fusion], Array]] = {
    "relu": lambda x, _: np.maximum(x, 0),
    "logistic": lambda x, _: np.exp(-np.logaddexp(0, -x)),
    "tanh": lambda x, f: f.beta * np.tanh(f.alpha * x),
    "softplus": lambda x, _: np.logaddexp(0, x),
    "abs": lambda x, _: np.abs(x),
    "power": lambda x, f: np.maximum(f.alpha + f.beta * x, 0) ** f.gamma,
    "clipped_relu": lambda x, f: np.minimum(np.maximum(x, 0), f.alpha),
    "leaky_relu": lambda x, f: np.where(x > 0, x, f.alpha * x),
    "elu": lambda x, f: np.where(x > 0, x, f.alpha * np.expm1(np.minimum(x, 0))),
}
_FROM_EXP = ("logistic", "tanh", "softplus", "elu")


class Range(NamedTuple):
    value: Array
    low: Array
    high: Array


class Units(NamedTuple):
    """Relative errors."""

    accumulated: float
    """Of a number that the products are added to."""
    step: float
    """Of one operation."""
    function: float
    """Of exp, tanh, log and pow."""


def fused(
    fusion: Fusion, value: Array, error: Array, arrays: Mapping[str, Array], units: Units
) -> Range:
    """`value` is the sum of products, and `error` its bound."""

    def added(addend: Array) -> tuple[Array, Array]:
        own = units.step * (np.abs(value) + 2 * np.abs(addend))
        return value + addend, error + own + units.accumulated * np.abs(addend)

    if fusion.bias:
        value, error = added(arrays["bias"])
    if fusion.norm != NONE:
        scale, shift, mean, variance = (arrays[name] for name in NORM_TENSORS)
        gain = scale / np.sqrt(variance + fusion.eps)
        # Also for the form gain x + (shift - gain mean), and a reciprocal root of 2 ulps.
        size = np.abs(gain) * (np.abs(value) + np.abs(mean)) + np.abs(shift)
        value, error = gain * (value - mean) + shift, np.abs(gain) * error + 6 * units.step * size
    if fusion.sum:
        value, error = added(fusion.sum * arrays["y"])
    if fusion.activation == NONE:
        return Range(value, value - error, value + error)
    return _activated(fusion, value, error, units)


def _activated(fusion: Fusion, x: Array, error: Array, units: Units) -> Range:
    name, formula = fusion.activation, _FORMULAS[fusion.activation]
    error = error + 2 * units.step * np.abs(x)
    if name == "power" and fusion.beta:
        # MIOpen also takes a base of under one ulp of 1 for zero.
        error = error + 2 * units.step * (abs(fusion.alpha) + 1) / abs(fusion.beta)
    # Each is monotonic on either side of zero.
    points = x - error, x + error, np.clip(0, x - error, x + error)
    ends = np.stack([formula(point, fusion) for point in points])
    size = np.abs(ends).max(0)
    own = units.step * size
    if name in _FROM_EXP:
        # Forms such as exp(x) - 1 cancel near zero.
        own += units.function * (size + max(1, abs(fusion.alpha), abs(fusion.beta)))
    elif name == "power":
        own += units.function * size * (1 + fusion.gamma)
    return Range(formula(x, fusion), ends.min(0) - own, ends.max(0) + own)
