"""The trace lines of cuBLASLt and hipBLASLt, which share a grammar."""

import functools
import re
from typing import NamedTuple

from kernelsweep.base.errors import shown
from kernelsweep.base.values import format_bytes
from kernelsweep.importers import hipblaslt_trace
from kernelsweep.importers.base import Call, LineFormat, SkipError, Types, build
from kernelsweep.importers.fields import Fields
from kernelsweep.importers.lt_rules import compute_type, refuse_scaled_c
from kernelsweep.ops.contraction.blocks import MX
from kernelsweep.ops.contraction.epilogue import NONE
from kernelsweep.ops.parameters import WORKSPACE

_DTYPES = Types(R_16F="f16", R_16BF="bf16", R_16B="bf16", R_32F="f32", R_64F="f64")
_DTYPES |= {"C_32F": "c64", "C_64F": "c128", "R_8I": "i8", "R_32I": "i32", "R_4F_E2M1": "f4_e2m1"}
_DTYPES |= {f"R_8F_{x.upper()}": f"f8_{x}" for x in ("e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz")}
_SCALES = {"scalar_32f": "scalar", "outer_vec_32f": "vector", "vec32_ue8m0": MX}
_SCALES |= {"vec128_32f": "1x128", "blk128x128_32f": "128x128"}
_COMPUTE = {"16f": "f16", "32f": "f32", "64f": "f64", "32i": "i32"}
_FAST = {"32f_fast_tf32": "tf32", "32xf": "tf32", "32f_fast_16f": "f16", "32f_fast_16bf": "bf16"}
_ALIASES = {"batch_count": "batchcount", "batch_stride": "stridedbatchoffset"}
_ALIASES |= {"biastype": "biasdatatype"}
_UNSUPPORTED = {
    "amaxdpointer": "an epilogue that finds D's maximum",
    "doutscalepointer": "a block scale for D",
    "planeoffsetbytes": "a planar complex matrix",
    "fillmode": "a triangular result",
}
_HARMLESS = {
    *("a", "b", "c", "d", "workspace", "stream", "scaletype", "smcounttarget", "biaspointer"),
    *("epilogueauxpointer", "epilogueauxld", "epilogueauxbatchstride", "epilogueauxdatatype"),
    *("cscalemode", "doutscalemode"),
}
_SETTINGS = {"cublaslt": "CUBLASLT_LOG_LEVEL=2", "hipblaslt": "HIPBLASLT_LOG_MASK=32"}

_CALL = re.compile(r"\[trace\]\s*\[(\w{0,40}matmul\w{0,40})\](.*)")
_GROUP = re.compile(r"\b(\w+)=\[([^\[\]]*)\]")
_ITEM = re.compile(r"\b(\w+)=([^\s\"`|\\]*)")
_POINTER = re.compile(r"=0x0*[1-9a-f][0-9a-f]*")
_C_AND_D = re.compile(r" c=(0x\w+) cdesc=\[[^\[\]]*\] d=(0x\w+)")
_REST = re.compile(r"[\w\s=\[\]?*.,()+-]*")


class _Matrix(NamedTuple):
    dtype: str
    rows: int
    columns: int
    ld: int
    by_rows: bool
    batch: int
    stride: int
    pointers: bool


def steady(line: str) -> str:
    """Of addresses, all that matters is which are null and whether C's is D's."""
    at = line.find("[trace]")
    if at < 0:
        return f"{line[:10]} another level" if line.startswith(("[cub", "[hip")) else line
    if "outofplace=" not in line and (both := _C_AND_D.search(line)):
        line = line.replace(" stream=", f" outofplace={int(both[1] != both[2])} stream=", 1)
    # The tally tells lines apart by their text alone, so the library's name stays.
    return line[:4] + _POINTER.sub("=0x1", line[at:])


def parse(library: str, line: str) -> list[Call]:
    call = _CALL.search(steady(line.lower()).replace("**", ""))
    if call is None:
        cause = "a line of the library's log that is not a matmul's [Trace] line"
        raise SkipError(f"{cause}; {_SETTINGS[library]} records the calls")
    if "group" in call[0]:
        raise SkipError("a grouped GEMM is not supported")
    if "[trace]" in call[2]:
        raise SkipError("two trace lines run into each other, as when processes share a log")
    said = hipblaslt_trace.with_i32_named(call[2]) if library == "hipblaslt" else call[2]
    groups = dict(_GROUP.findall(said))
    items = _ITEM.findall(f"{_GROUP.sub(' ', said)} {groups.pop('computedesc', '')}")
    given = Fields(dict(items), _ALIASES)
    whole = "beta" in given and ("outofplace" in given or "stream" in given)
    if not (whole and "computetype" in given and all(groups.get(f"{x}desc") for x in "abd")):
        raise SkipError("a trace line that is cut short")
    given.refuse(_UNSUPPORTED)
    a, b, d = (_matrix(groups.pop(f"{x}desc"), given) for x in "abd")
    c = _matrix(text, given) if (text := groups.pop("cdesc", "")) else d
    groups.pop("algo", None)
    given.notes += [f"{shown(name)} is unknown and was ignored" for name in groups]

    if unknown_beta := (text := given.text("beta")) == "?":
        given.notes.append("beta is on the device, so the log does not show it: taken as 1")
    beta = 1 if unknown_beta else _number("beta", text)
    alpha = _number("alpha", given.text("alpha", "1"))
    if library == "hipblaslt":
        alpha, beta = hipblaslt_trace.scalars(given, a.dtype, alpha, beta)
    keys = _shape(given, a, b, c, d, reads_c=beta != 0)
    if library == "hipblaslt" and a.dtype.startswith("f8"):
        given.notes.append("hipBLASLt's trace does not show scales; HIPBLASLT_LOG_MASK=32 does")
    if library == "hipblaslt" and "f4_e2m1" in (a.dtype, b.dtype):
        given.notes.append("hipBLASLt's trace does not show scales: those of fp4 are taken as mx")
        keys |= {"scale_a": MX, "scale_b": MX}
    _note_modes(given)
    refuse_scaled_c(given, _is_set(given, "cscalepointer"), beta)
    # With beta 0, C is not read, so it does not matter whether it is D.
    in_place = given.text("outofplace") == "0" and beta != 0 and c == d
    problem = build("gemm", **keys, alpha=alpha, beta=beta, c_equals_d=in_place)
    # Older releases of hipBLASLt write R_8F_E4M3 for the fnuz type.
    open_fp8 = library == "hipblaslt" and "f8_" in problem.key and "fnuz" not in problem.key
    return [Call(problem, 1, library, notes=given.finish(_HARMLESS), open_fp8=open_fp8)]


def _number(name: str, text: str) -> complex:
    try:
        return complex(*map(float, text.strip("()").split(",", 1)))
    except ValueError:
        raise SkipError(f"{name} is not a number: {shown(text)}") from None


def _is_set(given: Fields, pointer: str) -> bool:
    return given.text(pointer, "0x0") not in ("0x0", "0", "(nil)")


def _matrix(text: str, call: Fields) -> _Matrix:
    given = Fields(dict(_ITEM.findall(text)), _ALIASES)
    given.refuse(_UNSUPPORTED)
    order, mode = given.text("order", "order_col"), given.text("batchmode", "strided")
    if order not in ("order_col", "order_row"):
        raise SkipError(f"the layout {shown(order.upper())} is not supported")
    if not mode.endswith(("strided", "pointer_array")):
        raise SkipError(f"the batch mode {shown(mode.upper())} is not supported")
    batch = given.whole("batchcount")
    matrix = _Matrix(
        _DTYPES[given.text("type").upper()],
        given.size("rows"),
        given.size("cols"),
        given.size("ld"),
        order == "order_row",
        1 if batch is None else batch,
        # The log leaves out defaults, and this one's is 0: all the batch shares one matrix.
        given.whole("stridedbatchoffset") or 0,
        mode.endswith("pointer_array"),
    )
    call.notes += given.finish(())
    return matrix


def _shape(
    given: Fields, a: _Matrix, b: _Matrix, c: _Matrix, d: _Matrix, *, reads_c: bool
) -> dict[str, object]:
    ops = [given.text(f"trans{x}", "op_n").removeprefix("op_") for x in "abc"]
    if not {*ops} <= {*"ntc"} or ops[2] != "n" or (reads_c and c.by_rows != d.by_rows):
        raise SkipError("a transposed C, or an operation other than N, T and C, is not supported")
    (m, k), (depth, n) = (
        (x.rows, x.columns) if op == "n" else (x.columns, x.rows)
        for x, op in ((a, ops[0]), (b, ops[1]))
    )
    if (m, n, k) != (d.rows, d.columns, depth) or not a.batch == b.batch == d.batch:
        raise SkipError("the matrices' sizes or batch counts do not agree")
    if not reads_c and (c.rows, c.columns, c.by_rows, c.batch) != (m, n, d.by_rows, d.batch):
        c = d._replace(dtype=c.dtype)
    epilogue = _epilogue(given, d.batch)
    # Stored by rows, a matrix is its own transpose stored by columns. If D is, then the
    # column-major problem is D' = op(B)' op(A)'.
    trans = [
        _flipped(op, x) if x.by_rows != d.by_rows else op for x, op in ((a, ops[0]), (b, ops[1]))
    ]
    if d.by_rows:
        if epilogue["bias"] != NONE:
            raise SkipError("a bias with a row-major D is not supported")
        a, b, m, n, trans = b, a, n, m, trans[::-1]
        epilogue |= {"scale_a": epilogue["scale_b"], "scale_b": epilogue["scale_a"]}
    matrices = {"a": a, "b": b, "c": c, "d": d}
    types = {x: matrix.dtype for x, matrix in matrices.items()}
    name = given.text("computetype").removeprefix("compute_").removesuffix("_pedantic")
    if name not in _COMPUTE and name not in _FAST:
        raise SkipError(f"the compute type {shown(name.upper())} is not supported")
    return {
        "m": m,
        "n": n,
        "k": k,
        "trans": "".join(trans),
        "batch": d.batch,
        **epilogue,
        "dtype": types
        | {"compute": compute_type(types, _COMPUTE.get(name, "f32"), _FAST.get(name))},
        "batch_mode": "pointers" if d.pointers else None,
        **{f"ld{x}": matrix.ld for x, matrix in matrices.items()},
        **{f"stride_{x}": None if d.pointers else matrix.stride for x, matrix in matrices.items()},
    }


def _flipped(op: str, matrix: _Matrix) -> str:
    if op == "c" and matrix.dtype.startswith("c"):
        raise SkipError("a conjugate that is not transposed is not supported")
    return "t" if op == "n" else "n"


def _epilogue(given: Fields, batch: int) -> dict[str, str]:
    name = given.text("epilogue", "default").rpartition("epilogue_")[2]
    parts = set(name.split("_")) - {"default", "ext"}
    activations = parts & {"relu", "gelu", "swish"}
    if parts - activations - {"bias"} or len(activations) > 1:
        raise SkipError(f"the epilogue {shown(name.upper())} is not supported")
    keys = {"activation": min(activations, default=NONE), "bias": NONE}
    dtype, stride = given.text("biasdatatype"), given.whole("biasbatchstride")
    if "bias" in parts:
        if stride and batch > 1:
            raise SkipError("a bias that is not one vector for all of D is not supported")
        keys["bias"] = _DTYPES[dtype.upper()] if dtype else "true"
    for x in "abd":
        mode = given.text(f"{x}scalemode", "scalar_32f")
        kind = next((ours for theirs, ours in _SCALES.items() if mode.endswith(theirs)), None)
        if kind is None:
            raise SkipError(f"these block scales are not supported ({shown(mode.upper())})")
        keys[f"scale_{x}"] = kind if _is_set(given, f"{x}scalepointer") else NONE
    return keys


def _note_modes(given: Fields) -> None:
    if "vector" in given.text("pointermode"):
        raise SkipError("a vector for alpha is not supported")
    if given.switch("fastaccumulationflag"):
        given.notes.append("fast fp8 accumulation is left out of the problem")
    if (given.whole("workspacesizeinbytes") or 0) > WORKSPACE.default:
        usual = format_bytes(WORKSPACE.default)
        given.notes.append(f"the call had more workspace than the {usual} that a problem gets")


def join(start: str, line: str, at_margin: bool) -> str | None:
    line = line.removeprefix("> ")
    if "stream=" in start or "[trace]" not in start or not _REST.fullmatch(line):
        return None
    if not (at_margin or "=" in line):
        return None
    # A wrap may split an item, or fall between two and lose the space.
    last, first = re.split(r"[ \[]", start[-200:])[-1], re.split(r"[ \[]", line)[0]
    return f"{start} {line}" if "=" in last and "=" in first else start + line


CUBLASLT, HIPBLASLT = [
    LineFormat(
        f"{name} trace",
        functools.partial(parse, name.lower()),
        marks=(f"[{name.lower()}]",),
        join=join,
        steady=steady,
    )
    for name in ("cuBLASLt", "hipBLASLt")
]
