"""Checking a kernel file's entry, so that a slip in an expression is bad input and no record."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelsweep.base.document import Document, Place
from kernelsweep.base.errors import shown, unknown
from kernelsweep.base.fields import validate
from kernelsweep.data.dtypes import DTYPES
from kernelsweep.libraries.entries import KernelEntry, PassEntry
from kernelsweep.libraries.kernel_file import call
from kernelsweep.libraries.kernel_file.builders import IMAGE_SUFFIXES
from kernelsweep.libraries.kernel_file.expression import evaluate, names_in, words_beside
from kernelsweep.libraries.kernel_file.source import RESERVED_MACRO, variants
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.gemm import Gemm

MOST_VARIANTS = 100_000
_ANY_PROBLEM = "gemm 65536x65536x65536 NN f32"


def kernel_options(
    document: Document, place: Place, kernel: KernelEntry, folder: Path
) -> dict[str, Any]:
    """A spec's `options`: the entry's own keys, of which only those that are set."""
    later = [
        validate(PassEntry, document, (*place, "then", index), each)
        for index, each in enumerate(kernel.then)
    ]
    passes = {place: kernel, **{(*place, "then", i): each for i, each in enumerate(later)}}
    parameters = {name: list(dict.fromkeys(values)) for name, values in kernel.parameters.items()}
    _check_parameters(document, place, parameters)
    on_gpu = bool(later or kernel.shared_bytes) or Path(kernel.kernel).suffix in IMAGE_SUFFIXES
    for at, each in passes.items():
        _check_pass(document, at, each, on_gpu=on_gpu)
    _check_expressions(document, place, kernel, passes)

    include = [(folder / Path(given).expanduser()).absolute() for given in kernel.include]
    for index, path in enumerate(include):
        if not path.is_dir():
            document.fail((*place, "include", index), f"{path} is not a folder")
    given = kernel.model_dump(
        exclude_defaults=True, exclude={"kernel", "label", "env", "admission"}
    )
    given["include"] = list(map(str, include))
    given["then"] = [each.model_dump(exclude_defaults=True) for each in later]
    always = {"parameters": parameters, "grid": kernel.grid, "block": kernel.block}
    return {key: value for key, value in given.items() if value} | always


def _check_parameters(document: Document, place: Place, parameters: dict[str, list[str]]) -> None:
    for name in parameters:
        if RESERVED_MACRO.fullmatch(name) or name in (*call.SIGNATURE, *call.POINTERS):
            document.fail((*place, "parameters", name), f"{name} is set by kernelsweep")
    if (count := math.prod(map(len, parameters.values()))) > MOST_VARIANTS:
        document.fail(
            (*place, "parameters"), f"{count:,} combinations; the limit is {MOST_VARIANTS:,}"
        )


def _check_pass(document: Document, place: Place, entry: PassEntry, *, on_gpu: bool) -> None:
    if bool(entry.grid) != bool(entry.block):
        document.fail(place, "grid and block go together")
    if on_gpu and not entry.grid:
        document.fail(place, "grid and block must be given")
    for key in ("grid", "block"):
        if len(getattr(entry, key)) > 3:
            document.fail((*place, key), "has at most three dimensions")


def _expressions(
    place: Place, kernel: KernelEntry, passes: dict[Place, PassEntry]
) -> Iterator[tuple[Place, str]]:
    yield from (((*place, "restrictions", i), x) for i, x in enumerate(kernel.restrictions))
    yield (*place, "workspace"), kernel.workspace or "0"
    for at, each in passes.items():
        yield from (((*at, key), x) for key in ("grid", "block") for x in getattr(each, key))
        yield (*at, "shared_bytes"), each.shared_bytes or "0"
        for index, argument in enumerate(each.arguments):
            if argument not in (*call.POINTERS, *call.SCALARS):
                yield (*at, "arguments", index), argument


def _check_expressions(
    document: Document, place: Place, kernel: KernelEntry, passes: dict[Place, PassEntry]
) -> None:
    problem = problem_from_key(_ANY_PROBLEM)
    assert isinstance(problem, Gemm)
    sizes = call.problem_names(problem)
    rows = [call.parameter_names(row) for row in variants(kernel.parameters).values()]
    for at, expression in _expressions(place, kernel, passes):
        try:
            _check_words(expression, [*sizes, *kernel.parameters], "arguments" in at[-2:])
            if "restrictions" in at[-2:] and names_in(expression) <= kernel.parameters.keys():
                rows = [row for row in rows if evaluate(expression, row)]
                if not rows:
                    raise ValueError("no combination of the parameters is left after this one")
            evaluate(expression, sizes | rows[0])
        except ValueError as error:
            document.fail(at, str(error))


def _check_words(expression: str, known: list[str], is_argument: bool) -> None:
    """Apart from evaluating, which `and` and `or` cut short."""
    if "," in expression:
        raise ValueError(f"{shown(expression)} holds several values; write them as a list, in [ ]")
    for name in sorted(names_in(expression) - set(known)):
        if name in DTYPES:
            raise ValueError(f'a dtype needs quotes here: "{name}"')
        if name in (*call.POINTERS, *call.SCALARS):
            raise ValueError(f"{name} can only be an argument by itself")
        others = [*call.POINTERS, *call.SCALARS] * is_argument
        raise ValueError(unknown("name", name, known + others))
    if strays := sorted(words_beside("dtype", expression) - DTYPES.keys()):
        raise ValueError(unknown("dtype", strays[0], DTYPES))
