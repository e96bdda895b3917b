"""Where each matrix and bias lies in a network's one weight tensor. The order is MIOpen's."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelsweep.data.dtypes import Array

GATES = {
    "tanh": ("new",),
    "relu": ("new",),
    "lstm": ("input", "forget", "output", "new"),
    "gru": ("update", "reset", "new"),
}
"""By mode, in the order of a block's rows."""


class Part(NamedTuple):
    layer: int
    way: int
    """1 for the half of a bidirectional layer that runs back in time."""
    name: str
    """`input`, `hidden`, `input_bias` or `hidden_bias`."""


class Block(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    """Row-major, with a row for each unit of each gate."""

    @property
    def place(self) -> slice:
        return slice(self.offset, self.offset + math.prod(self.shape))


def blocks(
    mode: str, inputs: int, hidden: int, layers: int, ways: int, *, bias: bool
) -> dict[Part, Block]:
    """In the order of memory. With no `inputs`, the first layer has no input matrix."""
    rows = len(GATES[mode]) * hidden

    def shapes() -> Iterator[tuple[int, str, tuple[int, ...]]]:
        for layer in range(layers):
            if columns := ways * hidden if layer else inputs:
                yield layer, "input", (rows, columns)
            yield layer, "hidden", (rows, hidden)
        for layer in range(layers if bias else 0):
            yield layer, "input_bias", (rows,)
            yield layer, "hidden_bias", (rows,)

    found, offset = {}, 0
    for layer, name, shape in shapes():
        for way in range(ways):
            found[Part(layer, way, name)] = Block(offset, shape)
            offset += math.prod(shape)
    return found


def envelope(block: Block, hidden: int, rng: np.random.Generator) -> Array:
    """The largest magnitude of each weight, flat.

    A bound on the error grows at each step by the sums of a matrix's magnitudes, so these must
    stay below 1. Evenly small weights would do that, but would pass on so little of the state
    that a wrong term could not be seen. So each row and column of a gate also has a large weight.
    """
    if len(block.shape) == 1:
        return np.full(block.shape, 1 / 4)
    rows, columns = block.shape
    longer, shorter = max(hidden, columns), min(hidden, columns)
    gates = np.full((rows // hidden, hidden, columns), 1 / (4 * longer))
    for gate in gates:
        large = np.arange(longer) % hidden, rng.permutation(longer) % columns
        gate[large] = 1 / (2 * math.ceil(longer / shorter))
    return gates.reshape(-1)
