"""How a GEMM's matrices are stored, and what its key says of that."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kernelsweep.data.dtypes import F4
from kernelsweep.ops.base import ParameterError

_NAMES = {x: (f"ld{x}", f"stride_{x}") for x in "abcd"}
LAYOUT_KEYS = [names[i] for i in (0, 1) for names in _NAMES.values()]


class Layout(NamedTuple):
    """One operand as stored. fp4 is counted in numbers here, not in bytes."""

    rows: int
    columns: int
    ld: int
    stride: int


def stored_axes(trans: str) -> dict[str, str]:
    """By operand, the names of the sizes that count its rows and its columns."""
    a, b = "mk" if trans[0] == "N" else "km", "kn" if trans[1] == "N" else "nk"
    return {"a": a, "b": b, "c": "mn", "d": "mn"}


def layouts_of(
    m: int, n: int, k: int, trans: str, values: Mapping[str, Any], *, only_given: bool = False
) -> dict[str, Layout]:
    """`only_given` leaves out the operands that have neither a leading dimension nor a stride."""
    if values["c_equals_d"]:
        values = _shared_layout(values)
    layouts, in_pairs = {}, F4 in values["dtype"]
    for x, (ld_name, stride_name) in _NAMES.items():
        ld, stride = values[ld_name], values[stride_name]
        if only_given and ld is None and stride is None and not in_pairs:
            continue
        if x == "a":
            rows, columns = (m, k) if trans[0] == "N" else (k, m)
        elif x == "b":
            rows, columns = (k, n) if trans[1] == "N" else (n, k)
        else:
            rows, columns = m, n
        layouts[x] = _layout(x, rows, columns, ld, stride, values["batch"])
        if in_pairs and getattr(values["dtype"], x) is F4:
            _require_whole_bytes(x, layouts[x], trans)
    return layouts


def _require_whole_bytes(x: str, at: Layout, trans: str) -> None:
    why = f"{F4.name} is packed in pairs along K"
    if (trans[0] == "N") if x == "a" else (trans[1] != "N"):
        needed = "T" if x == "a" else "N"
        raise ParameterError("trans", f"{why}, so op({x.upper()}) must be {needed}")
    for name, count in zip(("k", *_NAMES[x]), (at.rows, at.ld, at.stride), strict=True):
        if count % 2 and at.rows:
            raise ParameterError(name, f"{why}, so {name} must be even, not {count}")


def unpacked(layouts: Mapping[str, Layout]) -> dict[str, int]:
    """By key, the leading dimensions and then the strides that are not those of packed matrices."""
    lds = {_NAMES[x][0]: at.ld for x, at in layouts.items() if at.ld != (at.rows or 1)}
    spaced = ((x, at) for x, at in layouts.items() if at.stride != at.ld * at.columns)
    return lds | {_NAMES[x][1]: at.stride for x, at in spaced}


def _shared_layout(values: Mapping[str, Any]) -> dict[str, Any]:
    if values["dtype"].c is not values["dtype"].d:
        raise ParameterError("c_equals_d", "c_equals_d needs one dtype for c and d")
    shared = dict(values)
    for c, d in (("ldc", "ldd"), ("stride_c", "stride_d")):
        given = {values[c], values[d]} - {None}
        if len(given) > 1:
            raise ParameterError(
                d, f"c_equals_d needs {d} ({values[d]}) to equal {c} ({values[c]})"
            )
        shared[c] = shared[d] = given.pop() if given else None
    return shared


def _layout(
    x: str, rows: int, columns: int, ld: int | None, stride: int | None, batch: int
) -> Layout:
    if ld is not None and ld < rows:
        cause = f"ld{x} {ld} is too small: {x.upper()} is stored with {rows} rows"
        raise ParameterError(f"ld{x}", cause)
    ld = ld or rows or 1
    if stride is None or batch <= 1:
        return Layout(rows, columns, ld, ld * columns)
    span = ld * (columns - 1) + rows if rows and columns else 0
    # Attention heads are laid side by side within each column.
    interleaved = rows <= stride and stride * (batch - 1) + rows <= ld
    shared = stride == 0 and x != "d"
    if not (stride >= span or interleaved or shared):
        cause = f"stride_{x} {stride} makes the matrices of {x.upper()} overlap; one spans {span}"
        raise ParameterError(f"stride_{x}", cause)
    return Layout(rows, columns, ld, stride)
