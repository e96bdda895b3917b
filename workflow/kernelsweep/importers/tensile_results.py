"""The Tensile client's results.csv, with a column per solution, and its log, with a row each."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelsweep.importers.base import Call, SkipError, build
from kernelsweep.importers.cells import Header, is_filler, real, whole
from kernelsweep.importers.imported import FileFormat, Imported
from kernelsweep.importers.speed_limits import flagged
from kernelsweep.importers.tensile_sizes import LEADING
from kernelsweep.importers.tensile_types import read_name, with_family
from kernelsweep.ops.base import Problem

NAMES = ("Tensile results", "Tensile log")
_SCALARS = "the Tensile client does not record alpha and beta: taken as 1 and 0"
_LOG_COLUMNS = "run,problem-progress,solution-progress,operation,problem-sizes,solution,validation"
# For rows that were pasted without their header.
_LOG_ROW = re.compile(r'\s*\d+,\d+/\d+,\d+/\d+,Contraction_\w+,"\([\d, ]+\)",Cij')
_BIASES = {"float": "f32", "half": "f16", "bfloat16": "bf16"}


def _header(mark: str, needed: set[str], line: str) -> Header | None:
    return Header.find(line, needed.issubset) if mark in line.lower() else None


_table_header = partial(_header, "sizei", {"sizei", "sizej", "sizek"})
_log_header = partial(_header, "validation", {"problem_sizes", "solution", "time_us"})


def _read_table(lines: Iterator[tuple[int, str]], _folder: Path, imported: Imported) -> None:
    header = None
    for number, line in lines:
        with imported.skipping(number):
            if found := _table_header(line):
                header = found
            elif not is_filler(line):
                if header is None:
                    raise SkipError("above the table's header")
                _add(imported, _table_row(header, line))


def _table_row(header: Header, line: str) -> list[Call]:
    values = header.values(line)
    row = dict(zip(header.names, values, strict=True))
    sizes = [row[f"size{x}"] for x in "ijkl" if f"size{x}" in row]
    leading = {name: whole(row[name]) for name in LEADING if name in row}
    problems: dict[str, Problem] = {}
    calls = []
    for name, text in zip(header.cells, values, strict=True):
        if not name.startswith("Cij"):
            continue
        if (kind := str(read_name(name))) not in problems:
            problems[kind] = _problem(name, sizes, leading)
        problem, gflops = problems[kind], real(text or "nan", "a solution's speed")
        if "gflopspercu" in header.names:
            calls.append(Call(problem, notes=("speeds per CU give no time",)))
        elif gflops > 0:
            calls.append(Call(problem, solution=name, time_us=problem.flops / gflops / 1e3))
        else:
            calls.append(Call(problem, notes=("a solution was wrong or did not apply: no time",)))
    if not calls:
        raise SkipError("no column has a solution's full name, which gives transposes and types")
    return calls


def _read_log(lines: Iterator[tuple[int, str]], _folder: Path, imported: Imported) -> None:
    header = _log_header(f"{_LOG_COLUMNS},time-us,gflops")
    for number, line in lines:
        if found := _log_header(line):
            header = found
        elif "Contraction_" in line and header and line.count(header.separator) > 5:
            with imported.skipping(number):
                _add(imported, [_log_row(header, line)])
        elif not is_filler(line):
            imported.skip(number, "other output")


def _log_row(header: Header, line: str) -> Call:
    # The sensors' columns come after these, and are often wrapped or cut off.
    row = header.start(line, header.names.index("time_us") + 1)
    name, verdict = row.get("solution", ""), row.get("validation", "").upper()
    bias = row.get("bias_type", "none").lower() or "none"
    fused = {"bias": _BIASES.get(bias, bias), "activation": row.get("activation_type") or None}
    sizes = row.get("problem_sizes", "").strip("()").split(",")
    problem = _problem(name, [size.strip() for size in sizes], fused)
    if verdict not in ("PASSED", "NO_CHECK"):
        what = "was wrong" if verdict == "FAILED" else "did not apply"
        return Call(problem, notes=(f"a solution {what}: no time",))
    time_us = real(row["time_us"] or "nan", "the time")
    if not math.isfinite(time_us):
        return Call(problem, notes=("a time is not finite, and was left out",))
    return Call(problem, solution=name, time_us=time_us)


def _problem(name: str, sizes: Sequence[str], more: Mapping[str, object]) -> Problem:
    named = read_name(name)
    names = ("m", "n", "batch", "k") if named.batched else ("m", "n", "k")
    if len(sizes) not in (len(names), len(names) + len(LEADING)):
        raise SkipError(f"{len(sizes)} sizes, where the solution's name calls for {len(names)}")
    keys = dict(zip((*names, *LEADING), map(whole, sizes), strict=False))
    return build("gemm", **{**named.keys, **keys, **more})


def _add(imported: Imported, calls: list[Call]) -> None:
    """A problem counts as one call, however many solutions ran it."""
    seen: set[str] = set()
    if found := re.search(r"_ISA([0-9][0-9a-f]{2,3})_", " ".join(x.solution or "" for x in calls)):
        imported.machine.setdefault("model", f"gfx{found[1]}")
    for index, call in enumerate(calls):
        call = with_family(call, imported.machine.get("model", ""))
        key = call.problem.key
        first = key not in imported.problems and key not in seen
        seen.add(key)
        left_out = read_name(call.solution).notes if call.solution else ()
        notes = [_SCALARS, *left_out] if first else []
        call = replace(call, calls=int(first), notes=(*call.notes, *notes))
        calls[index] = flagged(call, imported.machine)
    imported.add(*calls)


TABLE = FileFormat(NAMES[0], lambda lines: any(map(_table_header, lines)), _read_table)
LOG = FileFormat(
    NAMES[1], lambda lines: any(_log_header(x) or _LOG_ROW.match(x) for x in lines), _read_log
)
