"""A kernel file's keys in a sweep. A slip in an expression is bad input here, and no record."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from kernelsweep.base.document import Document, Place
from kernelsweep.base.errors import shown
from kernelsweep.base.fields import Strict, Text, Texts, as_list, validate
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.libraries.entries import Origin
from kernelsweep.libraries.grid.entry import Alignment, Grid, GridEntry, checked_grid
from kernelsweep.libraries.grid.vocabulary import Vocabulary
from kernelsweep.libraries.kernel_file.builders import IMAGE_SUFFIXES


def _entry_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w:.$]*(<[\w:, *+/<>()-]*>)?", value, re.ASCII):
        raise ValueError(f"{shown(value)} is not a kernel's name, such as sgemm or sgemm<TILE, 4>")
    return value


def _flags(values: list[str]) -> list[str]:
    for value in values:
        if re.search(r"\s-", value):
            raise ValueError(f"{shown(value)} holds several flags; write them as a list, in [ ]")
        if re.match("-I|--?include|--?pre-include|-isystem|-iquote|-idirafter|-imacros|@", value):
            cause = "would hide edits of what it reads; put folders of headers under include"
            raise ValueError(f"{shown(value)} {cause}")
    return values


def _not_python(value: str) -> str:
    if found := re.fullmatch(r"(.*\.py)(?::(\w+))?", value, re.IGNORECASE):
        advice = f"python: {found[1]}:{found[2] or 'NAME'}"
        raise ValueError(f"kernel takes C, HIP or CUDA; for a Python function, write {advice}")
    return value


class PassEntry(Strict):
    entry: Annotated[Text, AfterValidator(_entry_name)] | None = None
    """The kernel's name, the op's by default. It may have template arguments."""
    arguments: Annotated[Texts, Field(max_length=60)] = []
    """Its arguments in order: the op's tensors, real keys and scalars, workspace, expressions."""
    grid: Texts = []
    """On a GPU, up to three expressions for the number of blocks."""
    block: Texts = []
    """On a GPU, up to three expressions for the threads in a block."""
    shared_bytes: Text | None = None
    """On a GPU, an expression for a block's dynamic shared memory."""


_PASS = PassEntry.model_json_schema()
_PASSES = {"anyOf": [_PASS, {"type": "array", "items": _PASS}]}


class KernelEntry(GridEntry, PassEntry):
    kernel: Annotated[Text, AfterValidator(_not_python)]
    """A C, HIP or CUDA file, or a ready .co, .hsaco or .cubin, relative to the sweep file."""
    parameters: Grid = {}
    """Macros and their values. Each combination is a solution; the first is the default."""
    include: Texts = []
    """Folders with headers, relative to the sweep file."""
    flags: Annotated[Texts, AfterValidator(_flags)] = []
    """Further arguments for the compiler."""
    workspace: Text | None = None
    """An expression for the bytes behind the argument `workspace`."""
    alignment: Alignment | None = None
    """The bytes to which its tensors must be aligned; one element by default."""
    then: Annotated[list[Any], BeforeValidator(as_list), WithJsonSchema(_PASSES)] = []
    """Further kernels of the file, launched after the first. One with an empty grid is skipped."""

    def spec(self, origin: Origin) -> LibrarySpec:
        options, label = _options(self, origin), self.label or Path(self.kernel).stem
        return LibrarySpec("kernel", label, origin.file("kernel", self.kernel), self.env, options)

    @classmethod
    def check_stored(cls, spec: LibrarySpec) -> None:
        given = {key: value for key, value in spec.options.items() if value != []}
        for each in cls.model_validate({"kernel": spec.path, **given}).then:
            PassEntry.model_validate(each)


def _options(kernel: KernelEntry, origin: Origin) -> dict[str, Any]:
    """The entry's own keys, of which only those that are set."""
    document, place, folder = origin.document, origin.place, origin.folder
    later = [
        validate(PassEntry, document, (*place, "then", index), each)
        for index, each in enumerate(kernel.then)
    ]
    passes = {place: kernel, **{(*place, "then", i): each for i, each in enumerate(later)}}
    vocabulary = Vocabulary(origin.problems())
    parameters = checked_grid(origin, kernel.parameters, vocabulary.is_taken)
    is_ready = Path(kernel.kernel).suffix in IMAGE_SUFFIXES
    if is_ready and kernel.flags:
        origin.fail("flags", f"{kernel.kernel} is already compiled")
    on_gpu = bool(later or kernel.shared_bytes) or is_ready
    for at, each in passes.items():
        _check_pass(document, at, each, on_gpu=on_gpu)
    kernel.check_expressions(origin, vocabulary, parameters, _expressions(place, kernel, passes))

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
    yield (*place, "workspace"), kernel.workspace or "0"
    for at, each in passes.items():
        yield from (((*at, key), x) for key in ("grid", "block") for x in getattr(each, key))
        yield (*at, "shared_bytes"), each.shared_bytes or "0"
        yield from (((*at, "arguments", i), x) for i, x in enumerate(each.arguments))
