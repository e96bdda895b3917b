"""Tensile's benchmark configs: their problem types, sizes, and data and bounds settings."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsweep.base.document import MOST_BYTES, Document, Place
from kernelsweep.base.errors import BadInputError, recast, shown
from kernelsweep.data.dtypes import DTYPES
from kernelsweep.data.modes import parse_bounds_mode, parse_init_mode
from kernelsweep.importers import tensile_sizes
from kernelsweep.importers.base import Call, SkipError, build
from kernelsweep.importers.imported import FileFormat, Imported
from kernelsweep.importers.lt_rules import compute_type
from kernelsweep.importers.tensile_types import dtypes_of, gemm_types, transposes, with_family
from kernelsweep.libraries.builds import has_fnuz
from kernelsweep.ops.contraction.layout import stored_axes

MOST_PROBLEMS = 100_000
_TOP_KEY = re.compile(r"\s*[\"']?(GlobalParameters|BenchmarkProblems|TestParameters)[\"']?\s*:")
_OTHER_WORK = ["GroupedGemm", "Sparse", "Gradient", "SwizzleTensorA", "SwizzleTensorB"]
_OTHER_WORK += ["MXBlockA", "MXBlockB", "UseInitialStridesAB", "UseInitialStridesCD"]
_OTHER_WORK += ["UseGateResidual", "FusedGemmA2A", "ScaleBlockSizeA", "MirrorDimsA", "MirrorDimsB"]
_LEFT_OUT = ["UseScaleAlphaVec", "UseScaleCD", "UseE", "OutputAmaxD", "StochasticRounding"]
_LEFT_OUT += ["SetConstStrideA", "SetConstStrideB", "SetConstStrideBias"]
_KNOWN = {
    *(*_OTHER_WORK, *_LEFT_OUT, "OperationType", "DestDataType", "ComputeDataType", "F32XdlMathOp"),
    *(f"{key}{x}" for key in ("MacDataType", "Transpose", "ComplexConjugate") for x in "AB"),
    *("DataType", "DataTypeA", "DataTypeB", "HighPrecisionAccumulate", "Batched", "StridedBatched"),
    *("UseBeta", "UseBias", "Activation", "ActivationType", "UseScaleAB", "BiasDataTypeList"),
    *("ProblemSizes", "BiasTypeArgs", "ActivationArgs"),
    # These shape the kernel, or matter only beside a key above.
    *("SupportUserArgs", "TileAwareSelection", "SilentHighPrecisionAccumulate", "ICacheFlush"),
    *("ActivationNoGuard", "ActivationHPA"),
    *("DataTypeE", "DataTypeAmaxD", "BiasSrc", "FactorDimArgs"),
}
_LOGIC = re.compile(r"(\s*- *\{?\s*)?MinimumRequiredVersion\s*:")


def _recognises(lines: Sequence[str]) -> bool:
    return any(_TOP_KEY.match(line) or _LOGIC.match(line) for line in lines)


def _read(lines: Iterator[tuple[int, str]], _folder: Path, imported: Imported) -> None:
    document = Document(imported.name, _text(lines, imported.name), last_key_counts=True)
    for key in document.overridden:
        imported.note(f"{shown(key)} is given twice: the last value counts, as in Tensile")
    top = document.data if isinstance(document.data, dict) else {}
    settings, entries = top.get("GlobalParameters") or {}, top.get("BenchmarkProblems")
    if not isinstance(settings, dict):
        document.fail(("GlobalParameters",), "expected a mapping")
    if not isinstance(entries, list):
        document.fail(("BenchmarkProblems",), "a Tensile config needs this list")
    _take_settings(settings, imported)
    room, chip = MOST_PROBLEMS, _chip(top, settings)
    for index, entry in enumerate(entries):
        place = ("BenchmarkProblems", index)
        if not (isinstance(entry, list) and entry and all(isinstance(x, dict) for x in entry)):
            document.fail(place, "expected a list of a problem type and its groups of sizes")
        for where, final, kind, value in _sizes(document, entry, place):
            try:
                calls = list(_calls(entry[0], settings, final, (kind, value), room))
            except SkipError as error:
                imported.skip(_line(document, where), str(error))
            except tensile_sizes.TooManyError:
                cause = f"with this Range the file gives over {MOST_PROBLEMS:,} problems"
                document.fail(where, f"{cause}; take larger steps, or write the axes in a sweep")
            else:
                imported.add(*(with_family(call, chip) for call in calls))
                room = max(0, room - len(calls))


def _chip(top: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """One that it names, unless they differ in their family of fp8."""
    logic = top.get("LibraryLogic")
    named = logic.get("ArchitectureName") if isinstance(logic, dict) else None
    chips = re.findall("gfx[0-9a-f]+", f"{named} {settings.get('Architecture')}")
    return chips[0] if len(set(map(has_fnuz, chips))) == 1 else ""


def _text(lines: Iterator[tuple[int, str]], name: str) -> str:
    kept, size, is_config = [], 0, False
    for _, line in lines:
        is_config = is_config or bool(_TOP_KEY.match(line))
        if not is_config and _LOGIC.match(line):
            raise BadInputError(
                f"{name}: it is a Tensile library logic file, which is not read; import the config "
                "that it was tuned from, or a log of ROCBLAS_LAYER=2 or HIPBLASLT_LOG_MASK=32"
            )
        if (size := size + len(line) + 1) > MOST_BYTES:
            raise BadInputError(f"{name}: larger than {MOST_BYTES >> 20} MiB, so it is no config")
        kept.append("" if line.startswith("```") else line)
    return "\n".join(kept)


def _line(document: Document, place: Place) -> int:
    return int(document.where(place).removeprefix(f"{document.name}:").partition(":")[0])


def _take_settings(settings: Mapping[str, Any], imported: Imported) -> None:
    both = settings.get("DataInitTypeAB", "Random")
    given = {x: settings.get(f"DataInitType{x.upper()}", -1) for x in "abcd"}
    defaults = {"a": both, "b": both, "c": "Random"}
    modes = {}
    for x, value in (defaults | {x: v for x, v in given.items() if v != -1}).items():
        try:
            modes[x] = parse_init_mode(value)
        except ValueError as error:
            imported.note(f"{x.upper()} gets Uniform data: {error}")
            modes[x] = "Uniform"
    if modes.get("d") == "Zero":
        del modes["d"]
    alike = len(modes) == len(defaults) and len(set(modes.values())) == 1
    imported.settings["init"] = modes["a"] if alike else modes
    if (bounds := settings.get("BoundsCheck")) is not None:
        try:
            mode = parse_bounds_mode(int(bounds) if isinstance(bounds, bool) else bounds)
            imported.settings["bounds_check"] = mode
        except ValueError as error:
            imported.note(f"BoundsCheck was ignored: {error}")


def _sizes(
    document: Document, entry: list[dict[str, Any]], place: Place
) -> Iterator[tuple[Place, dict[str, Any], str, object]]:
    """Each size's place, its group's final parameters, its kind and its value."""
    for number, group in enumerate(entry[1:], 1):
        at = (*place, number, "BenchmarkFinalParameters")
        parameters = _mappings(document, group.get("BenchmarkFinalParameters"), at)
        final = {key: value for each in parameters for key, value in each.items()}
        for position, each in enumerate(parameters):
            inner = (*at, position, "ProblemSizes")
            sizes = _mappings(document, each.get("ProblemSizes"), inner)
            found = [((*inner, i), final, *pair) for i, x in enumerate(sizes) for pair in x.items()]
            yield from sorted(found, key=lambda size: size[2] != "Range")


def _mappings(document: Document, value: object, place: Place) -> list[dict[str, Any]]:
    if value is None:
        return []
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        document.fail(place, "expected a list whose items start with a key")
    return value


def _calls(
    kind: Mapping[str, Any],
    settings: Mapping[str, Any],
    final: Mapping[str, Any],
    size: tuple[str, object],
    room: int,
) -> Iterator[Call]:
    keys, fused = _type_keys(kind, settings), _epilogues(kind, final)
    notes = [f"{x} was left out" for x in _LEFT_OUT if kind.get(x)]
    unknown = (key for key, value in {**kind, **final}.items() if value and key not in _KNOWN)
    notes += [f"{shown(key)} is unknown and was ignored" for key in unknown]
    batched = _switch(kind, "Batched")
    for sizes in tensile_sizes.expand(*size, batched=batched, room=room // len(fused)):
        calls = sizes.pop("calls", 1)
        for x, axes in stored_axes(keys["trans"]).items():
            sizes[f"ld{x}"] = max(sizes.get(f"ld{x}", 0), sizes[axes[0]])
        for more in fused:
            yield Call(build("gemm", **keys, **more, **sizes), calls, notes=tuple(notes))


def _switch(mapping: Mapping[str, Any], key: str, *, default: bool = False) -> bool:
    word = str(default if mapping.get(key) is None else mapping[key]).lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise SkipError(f"{key} is {shown(mapping[key])}, not True or False")
    return word in ("true", "yes", "on", "1")


def _type_keys(kind: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    if str(operation := kind.get("OperationType", "GEMM")).upper() != "GEMM":
        raise SkipError(f"the operation {shown(operation)} is not supported")
    if other := [key for key in _OTHER_WORK if kind.get(key)]:
        raise SkipError(f"{other[0]} is not supported")
    types = gemm_types(
        kind.get("DataType", kind.get("MacDataTypeA", "s")),
        kind.get("DestDataType"),
        kind.get("ComputeDataType"),
        wide=_switch(kind, "HighPrecisionAccumulate"),
    )
    types |= {x.lower(): _stored_type(kind, x, types[x.lower()]) for x in "AB"}
    # Its code is 9 in Tensile and 10 in TensileLite.
    math = str(kind.get("F32XdlMathOp", "s"))
    narrowed = "tf32" if math in ("9", "10") else dtypes_of(math)[0]
    if types["a"] == "f32" and narrowed != "f32":
        types["compute"] = compute_type(types, types["compute"], narrowed)
    is_complex = types["a"] in ("c64", "c128")
    operands = [
        (
            _switch(kind, f"Transpose{x}", default=x == "B"),
            is_complex and _switch(kind, f"ComplexConjugate{x}"),
        )
        for x in "AB"
    ]
    return {
        "trans": transposes(*operands),
        "dtype": types,
        "batch_mode": "strided" if _switch(kind, "StridedBatched", default=True) else "pointers",
        "alpha": _scalar(settings, "Alpha"),
        "beta": _scalar(settings, "Beta") if _switch(kind, "UseBeta", default=True) else 0,
        "c_equals_d": _switch(settings, "CEqualD"),
    }


def _stored_type(kind: Mapping[str, Any], x: str, multiplied: str) -> str:
    """An input may be widened before it is multiplied, which changes no number."""
    side = 0 if x == "A" else -1
    if f"MacDataType{x}" in kind:
        multiplied = dtypes_of(kind[f"MacDataType{x}"])[side]
    stored = dtypes_of(kind[f"DataType{x}"])[side] if f"DataType{x}" in kind else multiplied
    sizes = [
        DTYPES[name].storage.itemsize if name in DTYPES else 0 for name in (stored, multiplied)
    ]
    if stored != multiplied and sizes[0] >= sizes[1]:
        raise SkipError(f"rounding {stored} to {multiplied} is not supported")
    return stored


def _scalar(settings: Mapping[str, Any], name: str) -> str:
    """The setting is an init mode: 3 means a random number, and -1 is written 17."""
    with recast(ValueError, SkipError, f"DataInitType{name}: "):
        return parse_init_mode(settings.get(f"DataInitType{name}", "Two"))


def _epilogues(kind: Mapping[str, Any], final: Mapping[str, Any]) -> list[dict[str, object]]:
    """TensileLite runs every size with each of these."""

    def listed(key: str) -> list[Any]:
        value = final.get(key, kind.get(key))
        return value if isinstance(value, list) else []

    biases: list[object] = [None]
    if kind.get("UseBias"):
        if kind["UseBias"] != 1:
            raise SkipError("a bias along n is not supported")
        letters = listed("BiasTypeArgs") or listed("BiasDataTypeList")
        biases = [*dict.fromkeys(dtypes_of(x)[0] for x in letters)] or [True]
    names = re.findall(r"'Enum': '?(\w+)", str(listed("ActivationArgs")))
    if not names and not str(only := kind.get("ActivationType", "all")).lower().endswith("all"):
        names = [str(only)]
    activations = [*dict.fromkeys(names)] if kind.get("Activation") and names else [None]
    scale = "scalar" if kind.get("UseScaleAB") is True else kind.get("UseScaleAB") or None
    return [
        {"bias": bias, "activation": activation, "scale_a": scale, "scale_b": scale}
        for bias, activation in itertools.product(biases, activations)
    ]


FORMAT = FileFormat("Tensile config", _recognises, _read)
