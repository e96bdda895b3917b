"""A problem as the keys of a sweep's entry."""

from collections.abc import Collection
from typing import Any

from kernelsweep.data.dtypes import DType
from kernelsweep.ops.base import Problem
from kernelsweep.ops.contraction.layout import stored_axes
from kernelsweep.ops.contraction.types import GemmTypes
from kernelsweep.ops.gemm import Gemm


def short_keys(problem: Problem) -> dict[str, Any]:
    """Without the defaults, so that packed matrices stay packed at other sizes."""
    keys = problem.read_key(problem.key.split()[1:])
    return {name: _typed(keys[name]) for name in problem.parameters if name in keys}


def all_keys(problem: Problem) -> dict[str, Any]:
    keys = {name: _written(getattr(problem, name)) for name in problem.parameters}
    keys |= short_keys(problem) | {"workspace": problem.workspace}
    if isinstance(problem, Gemm):
        keys["dtype"] = {x: t.name for x, t in zip(GemmTypes._fields, problem.types, strict=True)}
        for x, at in problem.layouts.items():
            keys |= {f"ld{x}": at.ld, f"stride_{x}": at.stride}
    return keys


def keys_under(problem: Problem, axes: Collection[str]) -> dict[str, Any]:
    """What is left of it under a sweep's own axes. Padding goes with the size that it padded."""
    keys = {name: value for name, value in short_keys(problem).items() if name not in axes}
    if not isinstance(problem, Gemm):
        return keys
    if "dtype" in axes and keys.get("bias") == problem.types.d.name:
        keys["bias"] = True
    for x, shape in stored_axes(problem.trans).items():
        at, rows, columns = problem.layouts[x], shape[0], shape[1]
        reshaped = rows in axes or (x in "ab" and "trans" in axes)
        # Matrices that lie side by side within a column need room for the batch, not the columns.
        room = "batch" if at.stride < at.ld else columns
        relaid = f"ld{x}" in axes or (problem.c_equals_d and x in "cd" and {"ldc", "ldd"} & {*axes})
        if reshaped or relaid:
            keys.pop(f"ld{x}", None)
        if at.stride and (reshaped or relaid or room in axes):
            keys.pop(f"stride_{x}", None)
    return keys


def _written(value: object) -> object:
    """A parsed value as a sweep would give it."""
    if isinstance(value, tuple):
        return _typed("x".join(map(str, value))) if value else None
    return value.name if isinstance(value, DType) else value


def _typed(value: object) -> object:
    if isinstance(value, dict):
        return value["a"] if value.keys() == {"a"} else dict(sorted(value.items()))
    text = str(value)
    if text[:1].isalpha():
        return {"true": True, "false": False}.get(text, text)
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text
