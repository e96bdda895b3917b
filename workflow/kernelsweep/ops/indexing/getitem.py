"""The gradient of indexing."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from kernelsweep.base.errors import shown
from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.draw import Draw
from kernelsweep.ops.ends.spikes import (
    spikes,
)
from kernelsweep.ops.flags import bases
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import (
    Shape,
    integer,
    integers,
    key,
    parse_integer,
    parse_integers,
    parse_shape,
    sizes,
    word,
)

_SHAPE, _DIMS, _INDICES = "-N/dinput=128x128", "-3/dims=0", "-D/indexs=128"
_SLICES = _SHAPE, "-4/slicecount=0", "-5/slices="


def _listed(text: str, count: str) -> list[str]:
    entries = text.split(",") if text else []
    if len(entries) != parse_integer(count, 0):
        raise ValueError(f"expected {count} entries, separated by commas, got {shown(text)}")
    return entries


def _read_window(dx: str, count: str, slices: str) -> list[range]:
    whole = [range(size) for size in parse_shape(dx)]
    given: dict[int, range] = {}
    for text in _listed(slices, count):
        if len(numbers := parse_integers(text, 0)) != 4 or not numbers[3]:
            raise ValueError(f"expected DIMxSTARTxENDxSTEP, such as 1x0x8x2, got {shown(text)}")
        dim, start, stop, step = numbers
        if dim in given or dim >= len(whole):
            raise ValueError(f"dimension {dim} is sliced twice, or is not one of {len(whole)}")
        given[dim] = range(start, min(stop, len(whole[dim])), step)
    return [given.get(dim, each) for dim, each in enumerate(whole)]


def _read_slices(field: str, dx: str, count: str, slices: str) -> str | None:
    window = _read_window(dx, count, slices)
    return word(tuple(getattr(each, field) for each in window)) if slices else None


def _read_index_tensors(indices: str, count: str, dims: str, dim_count: str, dx: str) -> int:
    lengths = {parse_integer(each, 1) for each in _listed(indices, count)}
    places = [parse_integer(each) % len(parse_shape(dx)) for each in _listed(dims, dim_count)]
    if len(lengths) != 1 or len(places) != int(count):
        raise ValueError("expected an index tensor for each of dims, and all of one length")
    if places != list(range(places[0], places[0] + len(places))):
        raise ValueError("the indexed dimensions must follow one another")
    return len(places)


def _read_count(indices: str, dy: str, dims: str, *slices: str) -> int:
    lengths, shape = indices.split(","), [len(each) for each in _read_window(*slices)]
    count, dim = parse_integer(lengths[0], 1), parse_integers(dims)[0] % len(shape)
    shape[dim : dim + len(lengths)] = [count]
    if parse_shape(dy) != tuple(shape):
        raise ValueError(f"these indices give an output of {word(tuple(shape))}")
    return count


def _per_dimension(field: str, description: str, least: int) -> Shape:
    """A key for one of a slice's three numbers."""
    parameter = integers(f"For each dimension of `x`, {description}", (), least)
    made: Shape = key(parameter, *_SLICES, read=partial(_read_slices, field))
    return made


class GetItem(Formula):
    """The gradient of picking slices of `x` by index. Those of a repeated index are summed.

    `starts`, `stops` and `steps` first narrow `x` to a window. Outside of it, `dx` is 0.
    """

    op: ClassVar = "getitem"
    operands: ClassVar = ("dy",)
    bases: ClassVar = bases("getitem", "fp16", "bfp16")
    fixed: ClassVar = {
        "-F/forw=0": "getitem has only a backward pass",
        "-6/offset=0": "an offset makes MIOpen read past the end of doutput",
    }

    shape: Shape = key(sizes("Of `x` and `dx`."), _SHAPE)
    index_tensors: int = key(
        integer("How many dimensions are indexed together, from `dim` on.", 1, least=1),
        *(_INDICES, "-1/indexcount=1", _DIMS, "-2/dimcount=1", _SHAPE),
        read=_read_index_tensors,
    )
    indices: int = key(
        integer("How many are drawn.", least=1),
        *(_INDICES, "-O/doutput=128x128", _DIMS, *_SLICES),
        read=_read_count,
    )
    dim: int = key(
        integer("The dimension that is indexed.", 0), _DIMS, read=lambda x: x.partition(",")[0]
    )
    starts: Shape = _per_dimension("start", "where the window starts. Without it, at 0.", 0)
    stops: Shape = _per_dimension("stop", "the place after the window. Without it, the end.", 0)
    steps: Shape = _per_dimension("step", "the window's step. Without it, 1.", 1)

    def settle(self) -> None:
        rank = len(self.shape)
        self.dim = self.axis("dim", self.dim, rank)
        if self.dim + self.index_tensors > rank:
            cause = f"{self.index_tensors} dimensions from dim {self.dim} on are more than x has"
            raise ParameterError("index_tensors", cause)
        for name, whole in self._whole.items():
            given = getattr(self, name) or whole
            if len(given) != rank:
                raise ParameterError(name, f"{len(given)} {name} do not fit {rank} dimensions")
            given = tuple(map(min, given, whole)) if name == "stops" else given
            setattr(self, name, () if given == whole else given)
        if 0 in self._window_shape:
            cause = f"the window is empty in dimension {self._window_shape.index(0)}"
            raise ParameterError("starts" if self.starts else "stops", cause)

    @property
    def _whole(self) -> dict[str, Shape]:
        rank = len(self.shape)
        return {"starts": (0,) * rank, "stops": self.shape, "steps": (1,) * rank}

    @property
    def is_sliced(self) -> bool:
        return bool(self.starts or self.stops or self.steps)

    @property
    def window(self) -> tuple[slice, ...]:
        return tuple(map(slice, *(getattr(self, x) or whole for x, whole in self._whole.items())))

    @property
    def _window_shape(self) -> Shape:
        return tuple(len(range(each.start, each.stop, each.step)) for each in self.window)

    @property
    def indexed(self) -> dict[str, int]:
        """Each index tensor's dimension."""
        return {f"index{n + 1}" if n else "index": self.dim + n for n in range(self.index_tensors)}

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        shape = self._window_shape
        picked = *shape[: self.dim], self.indices, *shape[self.dim + self.index_tensors :]
        lists = (self.tensor(name, "in", (self.indices,), DTYPES["i32"]) for name in self.indexed)
        return self.tensor("dy", "in", picked), *lists, self.tensor("dx", "out", self.shape)

    def special_inputs(self, draw: Draw) -> Mapping[str, Array]:
        return {
            name: draw.rng(name).integers(self._window_shape[dim], size=self.indices)
            for name, dim in self.indexed.items()
        }

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        """About four terms for each element of `dx`."""
        targets = math.prod(self._window_shape[dim] for dim in self.indexed.values())
        count = min(self.indices, 4 * targets)
        return {"dy": spikes(self.tensors[0].shape, (self.dim,), count, draw.rng("dy"))}

    def compute(self, given: Values) -> Values:
        dy, dims = given["dy"].terms("the indices", self.dim), list(self.indexed.values())
        index = tuple(given[name].value.astype(np.intp) for name in self.indexed)

        def scattered(slices: Array) -> Array:
            total = np.zeros(self.shape)
            window = np.moveaxis(total[self.window], dims, range(len(dims)))
            np.add.at(window, index, np.moveaxis(slices, self.dim, 0))
            return total

        # Atomic adds come in any order, and each rounds a sum no larger than that of the sizes.
        adds = np.maximum(scattered(dy.value != 0) - 1, 0)
        error = adds * dy.arithmetic.unit * scattered(np.abs(dy.value))
        return {"dx": dy.within(scattered(dy.value), error)}
