"""The kinds of sweep key that a `Formula` is made of, and how their values are written."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelsweep.base.errors import shown
from kernelsweep.base.values import LARGEST_SIZE, any_case, parse_choice
from kernelsweep.data.dtypes import DTYPES, DType
from kernelsweep.ops.flags import Source
from kernelsweep.ops.parameters import REQUIRED, Parameter

Shape = tuple[int, ...]
MOST_DIMENSIONS = 8
_TEXT = {"type": ["integer", "string"]}


@dataclass(frozen=True)
class Key:
    parameter: Parameter
    source: Source | None


def key(parameter: Parameter, *specs: str, read: Callable[..., object] | None = None) -> Any:
    """A `Formula`'s class attribute, with the flags that set it. An instance has its value."""
    if not specs:
        return Key(parameter, None)
    return Key(parameter, Source(specs, read) if read else Source(specs))


def word(value: object) -> str:
    """A parsed value as text without spaces, which parses to it again."""
    if isinstance(value, DType):
        return value.name
    if isinstance(value, tuple):
        joint = "," if any(isinstance(each, tuple) for each in value) else "x"
        return joint.join(map(word, value)) or "none"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_integer(value: object, least: int = -LARGEST_SIZE) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not re.fullmatch(r"\s*-?(0|[1-9][0-9]{0,17})\s*", str(value)):
        raise ValueError(f"expected a whole number, got {shown(value)}")
    if (number := int(str(value))) < least:
        raise ValueError(f"expected a number of {least} or more, got {number}")
    return number


def parse_integers(value: object, least: int = -LARGEST_SIZE) -> Shape:
    """From `2x3` or `2,3`. A list would be several problems."""
    text = str(value).strip().lower()
    return () if text == "none" else tuple(parse_integer(x, least) for x in re.split("[x,]", text))


def parse_shape(value: object) -> Shape:
    try:
        sizes = parse_integers(value, 1)
    except ValueError:
        sizes = ()
    if not 1 <= len(sizes) <= MOST_DIMENSIONS:
        example = "such as 8x32x28x28"
        raise ValueError(
            f"expected 1 to {MOST_DIMENSIONS} positive sizes, {example}, got {shown(value)}"
        )
    if math.prod(sizes) > LARGEST_SIZE:
        raise ValueError(f"{shown(value)} has more than 2^62 elements")
    return sizes


def sizes(description: str, default: Shape | None = REQUIRED) -> Parameter:
    return Parameter(description, parse_shape, _TEXT, default)


def integers(
    description: str, default: Shape | None = REQUIRED, least: int = -LARGEST_SIZE
) -> Parameter:
    return Parameter(description, lambda value: parse_integers(value, least), _TEXT, default)


def integer(
    description: str, default: int | None = REQUIRED, least: int = -LARGEST_SIZE
) -> Parameter:
    schema = {"type": "integer"} | ({"minimum": least} if least >= 0 else {})
    return Parameter(description, lambda v: parse_integer(v, least), schema, default, least >= 0)


def real(
    description: str, default: float | None, least: float = -math.inf, most: float = math.inf
) -> Parameter:
    def parse(value: object) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not abs(number) <= DTYPES["f32"].largest:
            raise ValueError(f"expected a number that fits f32, got {shown(value)}")
        if not least <= number <= most:
            raise ValueError(f"expected a number from {least:g} to {most:g}, got {shown(value)}")
        return number + 0.0  # Not -0.0, which would be a second key for one problem.

    # YAML reads 1e-5 as text.
    schema = {"type": ["number", "string"]}
    return Parameter(description, parse, schema, None if default is None else float(default))


def element_type(*more: str, description: str = "The tensors' type.") -> Parameter:
    names = ["f32", "f16", "bf16", "f64", *more]
    return Parameter(
        description,
        lambda v: DTYPES[parse_choice(v, "dtype", names)],
        any_case(names),
        DTYPES["f32"],
    )
