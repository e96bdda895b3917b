"""A convolution's sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.conv.keys import Sizes, format_sizes

_PER_DIMENSION = ("filter", "pad", "pad_end", "stride", "dilation", "output_pad")


@dataclass(frozen=True)
class Geometry:
    """Every `Sizes` has `rank` numbers. `c` and `k` count numbers, even if they are packed."""

    n: int
    c: int
    k: int
    groups: int
    transposed: bool
    input: Sizes
    filter: Sizes
    pad: Sizes
    pad_end: Sizes
    stride: Sizes
    dilation: Sizes
    output_pad: Sizes

    @staticmethod
    def fields_of(values: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's arguments, from parsed sweep keys."""
        found = {x: values[x] for x in ("n", "c", "k", "groups", "transposed", "input")}
        rank = len(found["input"])
        for name in _PER_DIMENSION:
            sizes = values[name] or values["pad"]
            if len(sizes) not in (1, rank):
                cause = f"{name} {format_sizes(sizes)} has {len(sizes)} dimensions"
                raise ParameterError(
                    name, f"{cause}; input {format_sizes(found['input'])} has {rank}"
                )
            found[name] = sizes * (rank // len(sizes))
        return found

    def checked(self) -> Self:
        for name in ("n", "c", "k", "groups", "input", "filter", "stride", "dilation"):
            value = getattr(self, name)
            if 0 in (value if isinstance(value, tuple) else (value,)):
                raise ParameterError(name, f"{name} must be at least 1")
        for name, channels in (("c", self.c), ("k", self.k)):
            if channels % self.groups:
                cause = f"{name} {channels} is not a multiple of groups {self.groups}"
                raise ParameterError("groups", cause)
        if any(self.output_pad) and not self.transposed:
            raise ParameterError("output_pad", "output_pad needs transposed: true")
        if any(x >= max(steps) for x, *steps in self._each("output_pad", "stride", "dilation")):
            cause = "must be less than the stride or the dilation"
            raise ParameterError(
                "output_pad", f"output_pad {format_sizes(self.output_pad)} {cause}"
            )
        if min(self.output) < 1 and self.transposed:
            raise ParameterError("pad", f"pad {format_sizes(self.pad)} leaves no output")
        if min(self.output) < 1:
            padded = format_sizes([sum(each) for each in self._each("input", "pad", "pad_end")])
            cause = f"the filter spans {format_sizes(self.window)}; the padded input is {padded}"
            raise ParameterError("filter", cause)
        return self

    def _each(self, *names: str) -> list[Sizes]:
        return list(zip(*(getattr(self, name) for name in names), strict=True))

    @property
    def rank(self) -> int:
        return len(self.input)

    @property
    def window(self) -> Sizes:
        """From a filter's first tap to its last."""
        return tuple((taps - 1) * step + 1 for taps, step in self._each("filter", "dilation"))

    @cached_property
    def output(self) -> Sizes:
        sizes = self._each("input", "window", "pad", "pad_end", "stride", "output_pad")
        return tuple(
            (size - 1) * stride + window - pad - end + more
            if self.transposed
            else (size + pad + end - window) // stride + 1
            for size, window, pad, end, stride, more in sizes
        )

    @property
    def positions(self) -> Sizes:
        """How many places the filter takes."""
        return self.input if self.transposed else self.output

    @property
    def image(self) -> Sizes:
        """The sizes of the side that the filter slides over."""
        return self.output if self.transposed else self.input

    @property
    def filter_shape(self) -> Sizes:
        """As PyTorch, MIOpen and cuDNN have it."""
        first, second = (self.c, self.k) if self.transposed else (self.k, self.c)
        return (first, second // self.groups, *self.filter)

    def geometry_words(self) -> list[str]:
        """For the key: those of pad, stride and the like that are not at their default."""
        zeros, ones = (0,) * self.rank, (1,) * self.rank
        usual = {
            "pad": zeros,
            "pad_end": self.pad,
            "stride": ones,
            "dilation": ones,
            "output_pad": zeros,
        }
        return [
            *(
                f"{x}={format_sizes(getattr(self, x))}"
                for x in usual
                if getattr(self, x) != usual[x]
            ),
            *([f"groups={self.groups}"] if self.groups > 1 else []),
            *(["transposed=true"] if self.transposed else []),
        ]
