"""Picking the element of a given rank from each row. Rank 0 is the smallest."""

import numpy as np

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import Array


def select(rows: Bounded, rank: int) -> dict[str, Bounded]:
    """`y` and `indices`. Of ties, any index from the first to the last passes."""
    rows = rows.terms("the selection", 1, -np.inf if rank == rows.shape[1] - 1 else np.inf)
    lows, highs = rows.low, rows.high
    value, low, high = (np.partition(x, rank)[:, rank] for x in (rows.value, lows, highs))
    tied = (highs >= low[:, None]) & (lows <= high[:, None])
    index = rows.between(tied.argmax(1), tied.shape[1] - 1 - tied[:, ::-1].argmax(1))
    # Libraries rank NaN differently.
    unknown = np.where(np.isfinite(rows.error).all(1), 0, np.inf)
    return {
        "y": rows.within(value, np.maximum(high - value, value - low) + unknown),
        "indices": rows.within(index.value, index.error + unknown),
    }


def without_ties(rank: int, rows: Array, rng: np.random.Generator) -> Array:
    """From small whole numbers, rows that have one right index and differ in their result."""
    order = np.argpartition(rows + rng.random(rows.shape) / 2, rank)
    apart = np.empty_like(rows)
    np.put_along_axis(apart, order, np.sign(np.arange(rows.shape[1]) - rank), 1)
    return np.asarray(rows + apart + rng.integers(0, 32, (len(rows), 1)))


def without_ties_in_size(rows: Array, rng: np.random.Generator) -> Array:
    """The same for the largest magnitude."""
    return np.asarray(np.sign(rows) * without_ties(rows.shape[1] - 1, np.abs(rows), rng))


def picked_at(rank: int, places: Array, length: int, rng: np.random.Generator) -> Array:
    """Rows of positive whole numbers whose element of that rank lies at `places`, and far apart."""
    sides = np.where(np.arange(length - 1) < rank, -1, 1)
    others = rng.permuted(np.tile(sides, (len(places), 1)), axis=1)
    rows = np.zeros((len(places), length))
    rows[np.arange(length) != places[:, None]] = (
        others * rng.integers(8, 16, others.shape)
    ).ravel()
    return np.asarray(rows + rng.integers(16, 64, (len(places), 1)))
