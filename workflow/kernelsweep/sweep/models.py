"""The keys of a sweep file, other than an op's own, and of its entries under `libraries`."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)

from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.devices import DEVICE_CHOICES
from kernelsweep.driver.search import SETTINGS
from kernelsweep.errors import shown, unknown
from kernelsweep.libraries import ROCBLAS_BACKENDS, VENDOR, named_libraries
from kernelsweep.ops.parameters import any_case, parse_choice, parse_whole_number
from kernelsweep.store.shard import Method
from kernelsweep.store.words import Admission, Protocol
from kernelsweep.sweep import budget as budgets
from kernelsweep.sweep.document import Document, Place

Model = TypeVar("Model", bound=BaseModel)


def _one_of(what: str, names: Iterable[str]) -> tuple[Any, ...]:
    return BeforeValidator(lambda v: parse_choice(v, what, names)), WithJsonSchema(any_case(names))


def _text(value: object) -> str:
    if value is None or isinstance(value, list | dict):
        raise ValueError(f"expected one value, got {shown(value)}")
    text = str(int(value) if isinstance(value, bool) else value)
    if not text.isprintable():
        raise ValueError(f"{shown(text)} holds a line break or another control character")
    return text


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _solutions(value: object) -> str | tuple[str, ...]:
    if isinstance(value, list) and value:
        return tuple(dict.fromkeys(map(_text, value)))
    return parse_choice(value, "solutions setting", SETTINGS)


def _identifier(value: str) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError(f"{shown(value)} is not a name: use letters, digits and '_'")
    return value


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


_VALUE = {"type": ["string", "number", "boolean"]}
Text = Annotated[str, BeforeValidator(_text), WithJsonSchema(_VALUE)]
Name = Annotated[str, BeforeValidator(_identifier)]
Texts = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(_listed),
    WithJsonSchema({"anyOf": [_VALUE, {"type": "array", "items": _VALUE}]}),
]
_LIBRARY = any_case(named_libraries())
LibraryNames = Annotated[
    list[Annotated[str, *_one_of("library", named_libraries())]],
    BeforeValidator(_listed),
    WithJsonSchema({"anyOf": [_LIBRARY, {"type": "array", "items": _LIBRARY}]}),
]
Whole = BeforeValidator(parse_whole_number)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class _Entry(Strict):
    label: Annotated[Text, Field(min_length=1)] | None = None
    """The library's name in records and reports. Unique in a sweep."""
    env: dict[Annotated[Name, AfterValidator(_not_a_device_list)], Text] = {}
    """Environment variables for its workers."""
    admission: Annotated[str, *_one_of("admission", list(map(str, Admission)))] | None = None
    """Whether a fault that needs other scalars than the problem's is a caveat (`problem`, the
    default for vendors) or a failure (`strict`, the default for kernel files)."""


class VendorEntry(_Entry):
    name: Annotated[str, *_one_of("library", [*named_libraries(), VENDOR])]
    path: Text | None = None
    """The shared library to load, relative to the sweep file."""
    backend: Annotated[str, *_one_of("backend", ROCBLAS_BACKENDS)] | None = None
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
    then: Annotated[list[Any], BeforeValidator(_listed), WithJsonSchema(_PASSES)] = []
    """Further kernels of the file, launched after the first. One with an empty grid is skipped."""


class TableEntry(Strict):
    table: Text
    """A table from `kernelsweep export`, relative to the sweep file. Its picks are measured."""
    library: Text | None = None
    """Which of its libraries, if it has several."""
    label: Annotated[Text, Field(min_length=1)] | None = None
    """Its name in records and reports. Unique in a sweep."""
    admission: Annotated[str, *_one_of("admission", list(map(str, Admission)))] | None = None
    """As for any library. By default, as in the run that the table was made from."""


class SweepFile(Strict):
    """A kernelsweep sweep."""

    device: Annotated[str, *_one_of("device", DEVICE_CHOICES)] = "auto"
    """`auto` takes a GPU if there is one."""
    problems: Annotated[list[Any], Field(min_length=1), BeforeValidator(_listed)]
    """Each entry is the product of its axes."""
    exclude: Annotated[list[Any], BeforeValidator(_listed)] = []
    """A case is left out if it matches every key of one of these."""
    init: Any = DEFAULT_INIT_MODE
    """Init modes, by name or ordinal, or as a mapping from operand to mode."""
    bounds_check: Any = "Disable"
    """Bounds-check modes, by name or ordinal."""
    libraries: Annotated[list[Any], Field(min_length=1), BeforeValidator(_listed)] = []
    """All that are present, if left out."""
    solutions: Annotated[
        str | tuple[str, ...],
        BeforeValidator(_solutions),
        WithJsonSchema({"anyOf": [any_case(SETTINGS), {"type": "array", "items": _VALUE}]}),
    ] = Method.solutions
    """Which solutions to screen, or a list of their names. The default is always among them."""
    budget: Annotated[
        float | None,
        BeforeValidator(budgets.parse_budget),
        WithJsonSchema(
            {
                "anyOf": [
                    {"type": "string", "pattern": budgets.PATTERN},
                    any_case([budgets.NO_BUDGET]),
                ]
            }
        ),
    ] = None
    """The time to measure for, such as 10min. It goes where calls x time is greatest."""
    check: Annotated[str, *_one_of("check setting", ("finalists", "all"))] = Method.check
    """`all` puts every solution through every case, however many there are."""
    allow_less_precise: bool = Method.allow_less_precise
    """Let a solution win although it rounds more than the default."""
    rounds: Annotated[int, Field(ge=5, le=1000), Whole] = Method.rounds
    """Fresh processes in which the finalists are timed."""
    seed: Annotated[int, Field(ge=0), Whole] = Method.seed
    """For all data, samples and orders."""
    timeout_s: Annotated[float, Field(gt=0, allow_inf_nan=False)] = Method.timeout_s
    """For one launch. Compiling has its own limit."""
    protocol: Annotated[str, *_one_of("protocol", list(map(str, Protocol)))] = Method.protocol
    """`bench` times as rocblas-bench does: 2 cold calls, then the mean of 10 hot ones."""


def validate(model: type[Model], document: Document, place: Place, value: object) -> Model:
    if not isinstance(value, dict):
        keys = ", ".join(name for name, field in model.model_fields.items() if field.is_required())
        got = "nothing" if value is None else shown(value)
        document.fail(place, f"expected a mapping with the key {keys}, got {got}")
    # First, since a misspelt key is also a missing one, and this message is the useful one.
    for key in value:
        if key not in model.model_fields:
            document.fail((*place, key), unknown("key", key, model.model_fields))
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            cause = "must be given"
        elif first["type"] != "value_error":
            cause = f"{cause[0].lower()}{cause[1:]}; got {shown(first['input'])}"
        document.fail((*place, *(x for x in first["loc"] if x != "[key]")), cause)
