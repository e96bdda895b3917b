"""An op's sweep keys, stated once for parsing, the JSON schema and the docs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kernelsweep.base.values import any_case, parse_bytes, parse_choice, parse_whole_number

REQUIRED: Any = object()


@dataclass(frozen=True)
class Parameter:
    description: str
    parse: Callable[[object], Any]
    """Takes a YAML value or text from a problem key. Raises ValueError with the cause."""
    schema: Mapping[str, Any]
    """JSON schema of one value."""
    default: Any = REQUIRED
    """Already parsed. None means that the op works it out."""
    takes_range: bool = False


def size(description: str, default: int | None = REQUIRED) -> Parameter:
    schema = {"type": "integer", "minimum": 0}
    return Parameter(description, parse_whole_number, schema, default, takes_range=True)


def choice(description: str, what: str, names: list[str]) -> Parameter:
    """The first name is the default."""
    return Parameter(description, lambda v: parse_choice(v, what, names), any_case(names), names[0])


def switch(description: str) -> Parameter:
    def parse(value: object) -> bool:
        return parse_choice(value, "value", ["false", "true", "no", "yes"]) in ("true", "yes")

    return Parameter(description, parse, {"type": "boolean"}, default=False)


WORKSPACE = Parameter(
    "The most scratch memory that a solution may use, in bytes or with a unit.",
    parse_bytes,
    {"type": ["integer", "string"]},
    default=32 * 2**20,
)
