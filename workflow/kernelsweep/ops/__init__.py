"""The registry of ops."""

from kernelsweep.errors import BadInputError, shown, unknown
from kernelsweep.ops import (
    conv,
    elementwise,
    indexing,
    losses,
    normalisation,
    optimisers,
    recurrent,
    reductions,
    windows,
)
from kernelsweep.ops.base import Problem
from kernelsweep.ops.gemm import Gemm
from kernelsweep.ops.parameters import REQUIRED, parse_choice

_ALL: tuple[type[Problem], ...] = (
    *(Gemm, *conv.OPS, *windows.OPS, *normalisation.OPS, *elementwise.OPS, *reductions.OPS),
    *(*indexing.OPS, *losses.OPS, *optimisers.OPS, *recurrent.OPS),
)
OPS = {kind.op: kind for kind in _ALL}


def problem_from_key(key: str) -> Problem:
    """The inverse of `Problem.key`."""
    name, *words = key.split() or [""]
    try:
        op = OPS[parse_choice(name, "op", OPS)]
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
