"""The registry of ops."""

import functools
import importlib
from collections.abc import Iterable, Iterator, Mapping

from kernelsweep.base.errors import BadInputError, shown, unknown
from kernelsweep.base.values import parse_choice
from kernelsweep.ops.base import Problem
from kernelsweep.ops.parameters import REQUIRED

FAMILIES = (
    *("gemm", "conv", "windows", "normalisation", "elementwise", "reductions"),
    *("indexing", "losses", "optimisers", "recurrent"),
)
"""The packages here, each of which lists its `OPS`."""


@functools.cache
def _family(name: str) -> dict[str, type[Problem]]:
    return {kind.op: kind for kind in importlib.import_module(f"{__name__}.{name}").OPS}


class Ops(Mapping[str, type[Problem]]):
    """By name. A family is imported when a search reaches it: a worker's start is the price of
    each fault and each round, and most workers need one op."""

    def __init__(self, families: Iterable[str]) -> None:
        self._families = tuple(families)

    def __getitem__(self, name: str) -> type[Problem]:
        for family in map(_family, self._families):
            if name in family:
                return family[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for family in self._families for name in _family(family))

    def __len__(self) -> int:
        return sum(1 for _ in self)


OPS = Ops(FAMILIES)


def problem_from_key(key: str) -> Problem:
    """The inverse of `Problem.key`."""
    name, *words = key.split() or [""]
    try:
        op = OPS.get(name) or OPS[parse_choice(name, "op", OPS)]
        values = {name: parameter.default for name, parameter in op.parameters.items()}
        for name, value in op.read_key(words).items():
            if name not in op.parameters:
                raise ValueError(unknown("key", name, op.parameters))
            values[name] = op.parameters[name].parse(value)
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise ValueError(f"{', '.join(missing)} must be given")
        return op.build(values)
    except ValueError as error:
        raise BadInputError(f"problem {shown(key)}: {error}") from None
