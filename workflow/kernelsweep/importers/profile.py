"""The profiles of rocBLAS and hipBLASLt: a YAML list with one flow mapping per distinct call.

No YAML reader is used: the rows lie among other output, and YAML 1.1 takes N for false.
"""

import re

from kernelsweep.base.errors import shown
from kernelsweep.importers import hipblaslt, rocblas
from kernelsweep.importers.base import Call, LineFormat, SkipError

_FUNCTION = re.compile(r"\b(rocblas_)?function[\\'\"]*\s*:[\s\\'\"]*(\w*)")
_MAPPING = re.compile(r"\{([^{}]*)\}")
_DECORATION = re.compile(r"\*\*|[\\'\"\u2018\u2019\u201c\u201d]")
_REST = re.compile(r"[\w\s:,.'\"+()<>*-]*(?:\}.*)?")


def parse(line: str) -> list[Call] | None:
    line = line.lower()
    if not _library(line):
        return None
    rows = [(row, library) for row in _MAPPING.findall(line) if (library := _library(row))]
    if not rows:
        raise SkipError(
            "a profile row that is cut short, or is not of the form - {key: value, ...}"
        )
    readers = {"rocblas": rocblas.call_from, "hipblaslt": hipblaslt.call_from}
    return [readers[library](_fields(row)) for row, library in rows]


def _library(text: str) -> str | None:
    found = _FUNCTION.search(text) if "function" in text else None
    if found is None:
        return None
    if found[1] or found[2].startswith("rocblas_"):
        return "rocblas"
    # Other programs' JSON may have these words too.
    if "transa" not in text and "_type" not in text and text.lstrip(" -").startswith('{"'):
        return None
    return "hipblaslt" if found[2] == "matmul" else "rocblas" if "gemm" in found[2] else None


def _fields(row: str) -> dict[str, str]:
    if "[" in row:
        raise SkipError(
            "a profile row with a list of values, as for a grouped GEMM, is not supported"
        )
    fields: dict[str, str] = {}
    for item in filter(str.strip, _DECORATION.sub("", row).split(",")):
        name, colon, value = map(str.strip, item.partition(":"))
        if not colon or not value or ":" in value or name == "<<":
            raise SkipError(
                f"a profile row has an item that is not key: value: {shown(item.strip())}"
            )
        if name in fields:
            raise SkipError(f"a profile row has {shown(name)} twice, as for a grouped GEMM")
        fields[name] = value
    return fields


def join(row: str, line: str, at_margin: bool) -> str | None:
    if row.rfind("}") > row.rfind("{") or "{" not in row or not _REST.fullmatch(line):
        return None
    if not (at_margin or ":" in line or "}" in line):
        return None
    return row + line.removeprefix("> ")


FORMAT = LineFormat("profile", parse, ("{",), ("rocblas_function", "function: matmul"), join)
