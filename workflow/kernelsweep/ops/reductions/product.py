"""The product of each row."""

import numpy as np

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import Array, DType

_FACTORS = 4
"""How many of a probe's row are not 1 or -1, on average."""


def product(rows: Bounded, dtype: DType) -> Bounded:
    """In any order, so a partial product may have just the large factors or just the small."""
    rows = rows.terms("the product", 1, neutral=1)
    rules, sizes = rows.arithmetic, np.abs(rows.value)
    value = rows.value.prod(1)
    most, least = np.maximum(sizes, 1).prod(1), np.minimum(sizes, 1).prod(1)
    roundings = (sizes != 1).sum(1)
    error = np.abs(value) * np.expm1(roundings * rules.unit)
    # What is lost to underflow may then be multiplied by every large factor.
    error += np.where(least < 2 * rules.tiny, roundings * rules.tiny * most, 0)
    exact = (sizes == np.rint(sizes)).all(1) & (most <= rules.whole)
    # A partial product may be held in the tensor's own type, where it overflows sooner.
    return rows.within(value, np.where(most <= dtype.largest, np.where(exact, 0, error), np.inf))


def mostly_signs(rows: Array, rng: np.random.Generator) -> Array:
    """A long product of anything else would overflow, or be 0 whatever a kernel left out."""
    chosen = rng.random(rows.shape) * rows.shape[1] < _FACTORS
    sizes = np.where(np.abs(rows) < 1, np.abs(rows) + 0.5, np.abs(rows))
    return np.asarray(np.copysign(np.where(chosen, sizes, 1), rows))


def spike_factors(spikes: Array, rng: np.random.Generator) -> Array:
    """Signs, but for a half or a double at each spike, and a quarter of the spike at the ends."""
    sizes = np.where(spikes % 2, spikes / 4, np.where(spikes == 4, 0.5, 2))
    return np.asarray(np.where(spikes == 0, 1, sizes) * rng.choice([-1, 1], spikes.shape))
