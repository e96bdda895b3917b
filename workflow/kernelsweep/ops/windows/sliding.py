"""Sums and maxima over windows, taken one axis at a time so that memory stays small."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kernelsweep.data.bounded import Bounded
from kernelsweep.data.dtypes import Array


class Slide(NamedTuple):
    """How windows move along one axis."""

    axis: int
    length: int
    window: int
    stride: int
    pad: int
    """Before the first element."""
    steps: int

    def places(self) -> Array:
        """For each window, the places that it covers. Padding is at `length`."""
        places = np.arange(self.steps)[:, None] * self.stride - self.pad + np.arange(self.window)
        return np.where((places >= 0) & (places < self.length), places, self.length)

    def coverers(self) -> Array:
        """For each place, the windows that cover it. Rows are filled up with `steps`."""
        padded = np.arange(self.length)[:, None] + self.pad
        most = min(-(-self.window // self.stride), self.steps)
        windows = np.minimum(padded // self.stride, self.steps - 1) - np.arange(most)
        covers = (windows >= 0) & (windows * self.stride + self.window > padded)
        return np.where(covers, windows, self.steps)


def _gathered(x: Bounded, axis: int, table: Array) -> Bounded:
    """With the table's two axes in place of `axis`. One past the end is 0."""
    widths = [(0, int(d == axis)) for d in range(len(x.shape))]
    return x.moved(lambda array: np.pad(array, widths).take(table, axis))


def _terms(x: Bounded, name: str, axis: int, present: Array, neutral: float = 0) -> Bounded:
    """`x` is gathered, and `present` is in the shape of its table."""
    present = present.reshape((1,) * axis + present.shape + (1,) * (len(x.shape) - axis - 2))
    return x.terms(f"{name} along dimension {axis}", axis + 1, neutral, present)


def _sums(x: Bounded, name: str, axis: int, table: Array) -> Bounded:
    return _terms(_gathered(x, axis, table), name, axis, table < x.shape[axis]).sum(axis + 1)


def window_sums(x: Bounded, slides: Iterable[Slide]) -> Bounded:
    for slide in slides:
        x = _sums(x, "a window's sum", slide.axis, slide.places())
    return x


def spread(x: Bounded, slides: Iterable[Slide]) -> Bounded:
    """The transpose of `window_sums`: each place gets the sum of the windows that cover it."""
    for slide in slides:
        x = _sums(x, "the sum over windows", slide.axis, slide.coverers())
    return x


def window_maxima(x: Bounded, slides: Iterable[Slide]) -> Bounded:
    for slide in slides:
        places = slide.places()
        present = places < slide.length
        gathered = _gathered(x, slide.axis, places)
        # Padding must not win.
        padding = ~present.reshape(present.shape + (1,) * (len(x.shape) - slide.axis - 1))
        gathered = gathered.within(np.where(padding, -np.inf, gathered.value), gathered.error)
        x = _terms(gathered, "a window's maximum", slide.axis, present, -np.inf).max(slide.axis + 1)
    return x
