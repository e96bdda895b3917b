"""The keys of an entry under a sweep's `libraries`."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
)

from kernelsweep.base.errors import shown
from kernelsweep.base.fields import (
    Name,
    Strict,
    Text,
    Texts,
    Whole,
    as_list,
    one_of,
)
from kernelsweep.base.status import Admission
from kernelsweep.base.values import any_case
from kernelsweep.libraries import ROCBLAS_BACKENDS, VENDOR, named_libraries


def _not_a_device_list(name: str) -> str:
    if name.endswith("_VISIBLE_DEVICES"):
        raise ValueError("it would take the library off its leased device; set it in the shell")
    return name


def _entry_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w:.$]*(<[\w:, *+/<>()-]*>)?", value, re.ASCII):
        raise ValueError(f"{shown(value)} is not a kernel's name, such as sgemm or sgemm<TILE, 4>")
    return value


def _alignment(value: int) -> int:
    if value not in [2**power for power in range(9)]:
        raise ValueError(f"expected a power of two up to 256, got {value}")
    return value


_LIBRARY = any_case(named_libraries())
LibraryNames = Annotated[
    list[Annotated[str, *one_of("library", named_libraries())]],
    BeforeValidator(as_list),
    WithJsonSchema({"anyOf": [_LIBRARY, {"type": "array", "items": _LIBRARY}]}),
]


class _Entry(Strict):
    label: Annotated[Text, Field(min_length=1)] | None = None
    """The library's name in records and reports. Unique in a sweep."""
    env: dict[Annotated[Name, AfterValidator(_not_a_device_list)], Text] = {}
    """Environment variables for its workers."""
    admission: Annotated[str, *one_of("admission", list(map(str, Admission)))] | None = None
    """Whether a fault that needs other scalars than the problem's is a caveat (`problem`, the
    default for vendors) or a failure (`strict`, the default for kernel files)."""


class VendorEntry(_Entry):
    name: Annotated[str, *one_of("library", [*named_libraries(), VENDOR])]
    path: Text | None = None
    """The shared library to load, relative to the sweep file."""
    backend: Annotated[str, *one_of("backend", ROCBLAS_BACKENDS)] | None = None
    """For rocblas: whose solutions it offers. It chooses for itself if this is left out."""
    kernel_names: bool = True
    """For hipblaslt: false names solutions by index, and never calls its C++ interface."""
    find_db: Text | None = None
    """For miopen: a find-db file, whose records take the place of the installed ones."""
    without: LibraryNames = []
    """For vendor: the libraries to leave out, even if they are present."""


class PassEntry(Strict):
    entry: Annotated[Text, AfterValidator(_entry_name)] | None = None
    """The kernel's name, `gemm` by default. It may have template arguments."""
    arguments: Annotated[Texts, Field(max_length=60)] = []
    """Its arguments in order: a, b, c, d, workspace, alpha, beta and expressions."""
    grid: Texts = []
    """On a GPU, up to three expressions for the number of blocks."""
    block: Texts = []
    """On a GPU, up to three expressions for the threads in a block."""
    shared_bytes: Text | None = None
    """On a GPU, an expression for a block's dynamic shared memory."""


_PASS = PassEntry.model_json_schema()
_PASSES = {"anyOf": [_PASS, {"type": "array", "items": _PASS}]}


class KernelEntry(_Entry, PassEntry):
    kernel: Text
    """A C, HIP or CUDA file, or a ready .co, .hsaco or .cubin, relative to the sweep file."""
    parameters: dict[Name, Texts] = {}
    """Macros and their values. Each combination is a solution; the first is the default."""
    restrictions: Texts = []
    """Conditions on the parameters and the problem that a solution must meet."""
    include: Texts = []
    """Folders with headers, relative to the sweep file."""
    workspace: Text | None = None
    """An expression for the bytes behind the argument `workspace`."""
    alignment: Annotated[int, AfterValidator(_alignment), Whole] | None = None
    """The bytes to which its matrices must be aligned; one element by default."""
    then: Annotated[list[Any], BeforeValidator(as_list), WithJsonSchema(_PASSES)] = []
    """Further kernels of the file, launched after the first. One with an empty grid is skipped."""


class TableEntry(Strict):
    table: Text
    """A table from `kernelsweep export`, relative to the sweep file. Its picks are measured."""
    library: Text | None = None
    """Which of its libraries, if it has several."""
    label: Annotated[Text, Field(min_length=1)] | None = None
    """Its name in records and reports. Unique in a sweep."""
    admission: Annotated[str, *one_of("admission", list(map(str, Admission)))] | None = None
    """As for any library. By default, as in the run that the table was made from."""
