"""Saying where in an output a wrong answer is wrong."""

from contextlib import ExitStack

import numpy as np

from kernelsweep.data.dtypes import Array
from kernelsweep.data.expected import Claim
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices.base import Comparison, Device
from kernelsweep.store.checks import OUTLIVES

_MAP_CELLS = 24


def locate(
    device: Device, tensor: Tensor, comparison: Comparison, poison: int, *, gaps: bool = True
) -> tuple[str, str | None]:
    """A sentence and a `wrong_map`. Only a mask and a few elements leave the device.

    Without `gaps`, those between the elements were not poisoned, and say nothing.
    """
    with ExitStack() as owned:
        buffer = device.allocate(tensor.span)
        owned.callback(buffer.free)
        [tally], _ = device.inspect([comparison._replace(mask=buffer.address)], [])
        image = device.download(buffer.address, tensor.span).view(bool)
    mask = tensor.view(image)
    if not (tally.wrong or (gaps and tally.gaps_written)):
        return f"{OUTLIVES}: {tensor.name} was wrong when it ended, and right a moment later", None
    if gaps and tally.gaps_written:
        mask[...] = False
        where = f"{tally.gaps_written:,} written, the first at offset {int(image.argmax()):,}"
        return f"wrote into the gaps between the elements of {tensor.name}: {where}", None

    first = np.unravel_index(int(mask.argmax()), mask.shape)
    offset = int(np.dot(first, tensor.strides))
    shown = [axis for axis in reversed(range(mask.ndim)) if mask.shape[axis] > 1 or axis]
    extent = ", ".join(f"{tensor.axes[axis]} {_extent(mask, axis)}" for axis in shown)
    at = ", ".join(f"{tensor.axes[axis]} {first[axis]}" for axis in shown)
    sentence = (
        f"{tally.wrong:,} of {tensor.elements:,} elements of {tensor.name} are wrong, in {extent}; "
        f"at {at}: {_values(device, comparison, offset, poison)}"
    )
    return sentence, _map(mask)


def _extent(mask: Array, axis: int) -> str:
    hit = np.flatnonzero(mask.any(tuple(other for other in range(mask.ndim) if other != axis)))
    return f"{hit[0]}" if len(hit) == 1 else f"{hit[0]}-{hit[-1]}"


def _values(device: Device, comparison: Comparison, offset: int, poison: int) -> str:
    dtype = comparison.dtype

    def element(image: int) -> Array:
        return device.download(image + offset * dtype.size, dtype.size)

    def text(image: int) -> str:
        digits = 17 if dtype.precision > 24 else 9
        return f"{dtype.number(element(image).view(dtype.storage)):.{digits}g}"

    got = text(comparison.address)
    if (element(comparison.address) == poison).all():
        got += " (poison: left unwritten, or read from outside)"
    if device.download(comparison.claims + offset, 1)[0] == Claim.NOT_FINITE:
        return f"got {got}, expected NaN or Inf"
    low, high = text(comparison.low), text(comparison.high)
    return f"got {got}, expected {low if low == high else f'{low} to {high}'}"


def _map(mask: Array) -> str:
    plane = np.atleast_2d(mask.any(tuple(range(mask.ndim - 2))))
    for axis in (0, 1):
        cells = min(_MAP_CELLS, plane.shape[axis])
        plane = np.logical_or.reduceat(plane, np.arange(cells) * plane.shape[axis] // cells, axis)
    return "/".join("".join(".#"[cell] for cell in row) for row in plane.T.tolist())
