"""A convolution's sums of products in NumPy, as one matrix product per tap.

The filter slides over an image and gives a number at each of its positions. Every direction, plain
or transposed, computes one of these three tensors from the other two.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from kernelsweep.data.dtypes import Array
from kernelsweep.ops.contraction.reference import product
from kernelsweep.ops.conv.definition import Convolution
from kernelsweep.ops.conv.geometry import Geometry

_Index = tuple[slice | int, ...]
_ALL = slice(None)


def sums(conv: Convolution, arrays: Mapping[str, Array], *, blas: bool) -> Array:
    """The result before any fusion, from `conv.factors` with one number in each element."""
    if conv.direction == "bwd_bias":
        return np.asarray(arrays["dy"].sum((0, *range(2, 2 + conv.rank)), keepdims=True))
    if conv.direction == "bwd_weights":
        image, positions = ("dy", "x") if conv.transposed else ("x", "dy")
        return _filter(conv, arrays[image], arrays[positions], blas)
    compute = _positions if conv.gathers else _image
    return compute(conv, arrays[conv.factors[0]], arrays["w"], blas)


def _positions(at: Geometry, image: Array, w: Array, blas: bool) -> Array:
    image, w = _grouped(at, image), w.reshape(at.groups, -1, *w.shape[1:])
    found = np.zeros((at.groups, at.n, *at.positions, w.shape[1]), image.dtype)
    for tap, under, places in _taps(at):
        part = _product(_rows(image[under]), w[tap], blas)
        found[places] += part.reshape(found[places].shape)
    return _ungrouped(found)


def _image(at: Geometry, positions: Array, w: Array, blas: bool) -> Array:
    positions, w = _grouped(at, positions), w.reshape(at.groups, -1, *w.shape[1:])
    found = np.zeros((at.groups, at.n, *at.image, w.shape[2]), positions.dtype)
    for tap, under, places in _taps(at):
        part = _product(_rows(positions[places]), w[tap].swapaxes(1, 2), blas)
        found[under] += part.reshape(found[under].shape)
    return _ungrouped(found)


def _filter(at: Geometry, image: Array, positions: Array, blas: bool) -> Array:
    image, positions = _grouped(at, image), _grouped(at, positions)
    found = np.zeros((at.groups, positions.shape[-1], image.shape[-1], *at.filter), image.dtype)
    for tap, under, places in _taps(at):
        left, right = (_rows(x).swapaxes(1, 2) for x in (positions[places], image[under]))
        found[tap] = _product(left, right, blas)
    return found.reshape(at.filter_shape)


def _taps(at: Geometry) -> Iterator[tuple[_Index, _Index, _Index]]:
    """Each tap that ever leaves the padding, the part of the image under it, and its positions."""
    dimensions = zip(at.filter, at.image, at.positions, at.pad, at.stride, at.dilation, strict=True)
    for each in itertools.product(*(list(_taps_along(*sizes)) for sizes in dimensions)):
        tap, under, places = zip(*each, strict=True)
        yield (_ALL, _ALL, _ALL, *tap), (_ALL, _ALL, *under), (_ALL, _ALL, *places)


def _taps_along(
    taps: int, size: int, places: int, pad: int, stride: int, dilation: int
) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(taps):
        offset = tap * dilation - pad
        first, last = max(0, -(offset // stride)), min(places - 1, (size - 1 - offset) // stride)
        if first <= last:
            under = slice(first * stride + offset, last * stride + offset + 1, stride)
            yield tap, under, slice(first, last + 1)


def _grouped(at: Geometry, array: Array) -> Array:
    """As (group, batch, *spatial, channel)."""
    split = array.reshape(at.n, at.groups, -1, *array.shape[2:])
    return np.ascontiguousarray(np.moveaxis(split, (1, 2), (0, -1)))


def _ungrouped(array: Array) -> Array:
    split = np.moveaxis(array, (0, -1), (1, 2))
    return split.reshape(split.shape[0], -1, *split.shape[3:])


def _rows(array: Array) -> Array:
    return array.reshape(array.shape[0], -1, array.shape[-1])


def _product(left: Array, right: Array, blas: bool) -> Array:
    """Each row of `left` with each row of `right`, by group."""
    return product(left, np.ascontiguousarray(right).swapaxes(1, 2), blas)
