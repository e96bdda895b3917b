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


def window_sums(x: Bounded, slides: Iterable[Slide]) -> Bounded:
    for slide in slides:
        x = _gathered(x, slide.axis, slide.places()).sum(slide.axis + 1)
    return x


def spread(x: Bounded, slides: Iterable[Slide]) -> Bounded:
    """The transpose of `window_sums`: each place gets the sum of the windows that cover it."""
    for slide in slides:
        x = _gathered(x, slide.axis, slide.coverers()).sum(slide.axis + 1)
    return x


def window_maxima(x: Bounded, slides: Iterable[Slide]) -> Bounded:
    for slide in slides:
        places = slide.places()
        # Padding must not win, so it repeats one of the window's own elements.
        places = np.where(places < slide.length, places, places.min(1, keepdims=True))
        x = _gathered(x, slide.axis, places).max(slide.axis + 1)
    return x
