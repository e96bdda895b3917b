"""The arguments of one op, as the profiler records them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from kernelsweep.base.errors import shown
from kernelsweep.data.tensor import packed_strides
from kernelsweep.importers.base import Call, SkipError, build

FIELDS = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")
NO_SHAPES = "an op without shapes; record with torch.profiler.profile(record_shapes=True)"

_DTYPES = {"float": "f32", "double": "f64", "half": "f16", "bfloat16": "bf16", "bool": "bool"}
_DTYPES |= {"complex<float>": "c64", "complex<double>": "c128", "signed char": "i8"}
_DTYPES |= {"float8_e4m3fn": "f8_e4m3", "float8_e4m3fnuz": "f8_e4m3_fnuz"}
_DTYPES |= {"float8_e5m2": "f8_e5m2", "float8_e5m2fnuz": "f8_e5m2_fnuz"}
_DTYPES |= {"float4_e2m1fn_x2": "f4_e2m1", "float8_e8m0fnu": "e8m0"}
_SCALAR_TYPES = {5: "f16", 6: "f32", 7: "f64", 15: "bf16", 23: "f8_e5m2", 24: "f8_e4m3"}
_SCALAR_TYPES |= {25: "f8_e5m2_fnuz", 26: "f8_e4m3_fnuz"}
"""By their numbers in c10::ScalarType."""
_NO_TENSOR = ("", "Scalar", "ScalarList", "TensorList", "GenericList")


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    def is_packed(self, order: Iterable[int] | None = None) -> bool:
        """With its axes in this order, outermost first. An axis of one element has any stride."""
        step = 1
        for axis in reversed(list(range(len(self.shape)) if order is None else order)):
            if self.shape[axis] != 1 and self.strides[axis] != step:
                return False
            step *= self.shape[axis]
        return True

    @property
    def channels_last(self) -> bool:
        rank = len(self.shape)
        return rank > 3 and self.is_packed([0, *range(2, rank), 1]) and not self.is_packed()


def packed(shape: Sequence[int], dtype: str) -> Tensor:
    return Tensor(tuple(shape), packed_strides(shape), dtype)


def sizes(values: Iterable[int]) -> str:
    """As a sweep writes them."""
    return "x".join(map(str, values))


class Arguments:
    """By their places in the op's schema."""

    def __init__(self, recorded: Sequence[Any], *, on_device: bool, tf32: bool) -> None:
        self._shapes, self._types, self._strides, self._values = recorded
        if not self._shapes:
            raise SkipError(NO_SHAPES)
        self.on_device, self._tf32 = on_device, tf32
        self.notes: list[str] = []

    def __len__(self) -> int:
        return len(self._types)

    def has_tensor(self, place: int | None) -> bool:
        return place is not None and place < len(self) and self._types[place] not in _NO_TENSOR

    def tensor(self, place: int) -> Tensor:
        name = self._types[place]
        if (dtype := _DTYPES.get(name.lower().removeprefix("c10::"))) is None:
            raise SkipError(f"the type {shown(name)} is not supported")
        shape = tuple(map(int, self._shapes[place]))
        if 0 in shape:
            raise SkipError("an op on an empty tensor")
        if self._strides is None:
            self.notes.append("this PyTorch records no strides: no tensor is taken as transposed")
            return packed(shape, dtype)
        return Tensor(shape, tuple(map(int, self._strides[place])), dtype)

    def value(self, place: int, default: Any = None) -> Any:
        """A number, a truth value or a list of them. None and strings give the default."""
        if self._values is None:
            if place < len(self) and self._types[place].startswith("Scalar"):
                raise SkipError("an op without its scalar arguments, which PyTorch 2.1 records")
            return default
        text = self._values[place] if place < len(self._values) else ""
        if not text:
            return default
        if text.endswith("j"):
            return complex(text)
        try:
            return json.loads(text.lower())
        except ValueError:
            return float(text)  # Such as "0." and "inf".

    def dtype(self, place: int, default: str) -> str:
        number = None if self.has_tensor(place) else self.value(place)
        if number is not None and number not in _SCALAR_TYPES:
            raise SkipError("the output's type is not supported")
        return default if number is None else _SCALAR_TYPES[number]

    def math_type(self, tensor: Tensor) -> str:
        return "tf32" if self._tf32 and tensor.dtype == "f32" else tensor.dtype

    def call(self, op: str, **keys: object) -> Call:
        return Call(build(op, **keys), notes=tuple(dict.fromkeys(self.notes)))
