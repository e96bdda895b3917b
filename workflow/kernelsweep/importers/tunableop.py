"""PyTorch TunableOp: the rows of its untuned and results files, and a problem's signature."""

import math
import re

from kernelsweep.base.errors import shown
from kernelsweep.importers.base import Call, LineFormat, SkipError, build
from kernelsweep.importers.cells import real, split
from kernelsweep.ops.base import Problem
from kernelsweep.ops.contraction.epilogue import NONE
from kernelsweep.ops.contraction.layout import stored_axes
from kernelsweep.ops.gemm import Gemm

_PLAIN = {"f32": "float", "tf32": "tf32", "f64": "double", "f16": "Half", "bf16": "BFloat16"}
_PLAIN |= {"c64": "c10::complex<float>", "c128": "c10::complex<double>"}
_FP8 = {"f8_e4m3": "Float8_e4m3fn", "f8_e5m2": "Float8_e5m2"}
_FP8 |= {"f8_e4m3_fnuz": "Float8_e4m3fnuz", "f8_e5m2_fnuz": "Float8_e5m2fnuz"}
_NAMES = _PLAIN | _FP8
_DTYPES = {name.lower(): dtype for dtype, name in _NAMES.items()}
# A bias is named as a ScalarType, which spells float with a capital.
_BIASES = {NONE: "None", "f16": "Half", "bf16": "BFloat16", "f32": "Float"}

_ROW = re.compile(
    r"""(?<!\w)(?P<kind>[a-z]{1,40})TunableOp_(?P<types>[\w:<>]{1,200})_(?P<trans>[a-z]{2})
    "?\s*(?P<separator>[,;\t])(?P<rest>.*)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_PARAMS = re.compile(
    r"""(?P<trans>[ntc]{2})_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)(?:_B_(?P<batch>\d+))?
    (?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?(?:_rw_(?P<rw>[01])_bias_(?P<bias>\w+))?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_TYPE = re.compile(r"float[48]_[^_]+(?:_x2)?|[^_]+", re.IGNORECASE)
_SOLUTION = re.compile(
    r"gemm_(?:(rocblas|hipblaslt)_(?:[ntc]{2}_)?(-?\d{1,12})|cublaslt_(id_\w+))", re.ASCII
)
_KINDS = ("gemm", "gemmandbias", "gemmstridedbatched", "scaledgemm")


def parse(line: str) -> list[Call] | None:
    row = _ROW.search(line) if "tunableop_" in line.lower() else None
    if row is None:
        return None
    kind = row["kind"].lower()
    if kind not in _KINDS:
        raise SkipError(f"the TunableOp operation {shown(row['kind'])} is not supported")
    cells = split(re.split("(?i)blas_params", row["rest"])[0], row["separator"])
    params, solution, time, *_ = [*cells, "", ""]
    problem = _problem(kind, row["types"], row["trans"], params)
    notes = ["TunableOp does not record batch strides: taken as packed"] * ("batched" in kind)
    if "blas_params" in row["rest"].lower():
        notes.append("BLAS_PARAMS is not read, so its alpha, beta and activation are left out")
    library, name = _solution(solution)
    return [Call(problem, 1, library, name, _microseconds(time), tuple(notes))]


def _problem(kind: str, types: str, trans: str, params: str) -> Problem:
    found = _PARAMS.fullmatch(params)
    if (
        found is None
        or (found["batch"] is not None) != (kind == "gemmstridedbatched")
        or (found["rw"] is not None and kind != "scaledgemm")
    ):
        raise SkipError("a TunableOp row whose parameters do not have its operation's form")
    if found["trans"].lower() != trans.lower():
        raise SkipError("a TunableOp row whose operation and parameters differ in their transposes")
    keys = {name: found[name] for name in ("trans", "m", "n", "k", "batch")} | _leading(found)
    dtypes = [_dtype(name) for name in _TYPE.findall(types)]
    if len(dtypes) != (3 if kind == "scaledgemm" else 1):
        raise SkipError(f"a TunableOp row with the wrong number of types, {shown(types)}")
    if kind != "scaledgemm":
        return build("gemm", **keys, dtype=dtypes[0], bias=kind == "gemmandbias")
    if found["rw"] is None:
        raise SkipError("a ScaledGemm row that does not say which scales it has")
    # The types are those of _scaled_mm's row-major arguments, so the first is B's.
    b, a, d = dtypes
    scale = "vector" if found["rw"] == "1" else "scalar"
    return build(
        "gemm",
        **keys,
        dtype={"a": a, "b": b, "d": d},
        bias=NONE if found["bias"].lower() == "none" else _dtype(found["bias"]),
        scale_a=scale,
        scale_b=scale,
    )


def _leading(found: re.Match[str]) -> dict[str, str | None]:
    """A single column has a stride of 1 in the signature, which PyTorch raises before the call."""
    axes = stored_axes(found["trans"].upper())
    given = {
        f"ld{x}": None if found[axes[x][1]] == found[f"ld{x}"] == "1" else found[f"ld{x}"]
        for x in "abc"
    }
    return given | {"ldd": given["ldc"]}


def _dtype(name: str) -> str:
    try:
        return _DTYPES[name.lower()]
    except KeyError:
        raise SkipError(f"the type {shown(name)} is not supported") from None


def _solution(text: str) -> tuple[str | None, str | None]:
    """The library, and our name for the solution. Default says neither."""
    if text.lower() in ("", "default"):
        return None, None
    found = _SOLUTION.fullmatch(text.lower())
    if found is None:
        raise SkipError(f"the TunableOp solution {shown(text)} is of no known form")
    return ("cublaslt", found[3]) if found[3] else (found[1], f"index_{int(found[2])}")


def _microseconds(milliseconds: str) -> float | None:
    time = real(milliseconds or "inf", "a TunableOp row's time") * 1000
    return time if math.isfinite(time) else None


def signature_of(problem: Problem) -> tuple[str, str]:
    """The op and params of its rows. Raises `SkipError` for what PyTorch cannot call.

    A signature leaves out alpha, beta, batch strides and the activation, so problems can share one.
    """
    if not isinstance(problem, Gemm):
        raise SkipError("TunableOp tunes only GEMMs")
    if problem.blocks:
        raise SkipError("a TunableOp row cannot tell block scales from scalar ones")
    a, b, c, d = (problem.layouts[x] for x in "abcd")
    if problem.batch_mode != "strided":
        raise SkipError("PyTorch does not pass arrays of pointers")
    if 0 in (problem.m, problem.n, problem.k, problem.batch):
        raise SkipError("PyTorch calls no library for an empty GEMM")
    if problem.beta != 0 and (c != d or problem.types.c is not problem.types.d):
        raise SkipError("PyTorch writes D over C, so they need one layout and type")
    sizes = f"{problem.trans.lower()}_{problem.m}_{problem.n}_{problem.k}"
    batch = f"_B_{problem.batch}" if problem.batch > 1 else ""
    op, tail = _scaled_op(problem) if problem.types.a.name in _FP8 else (_plain_op(problem), "")
    return f"{op}_{problem.trans}", f"{sizes}{batch}_ld_{a.ld}_{b.ld}_{d.ld}{tail}"


def _plain_op(problem: Gemm) -> str:
    types, fused = problem.types, problem.epilogue
    if types.a.name not in _PLAIN or str(types) != types.a.name:
        raise SkipError(f"TunableOp has no GEMM of the types {types}")
    name = _PLAIN[types.a.name]
    if not fused:
        return f"Gemm{'StridedBatched' * (problem.batch > 1)}TunableOp_{name}"
    scaled = {fused.scale_a, fused.scale_b, fused.scale_d} != {NONE}
    if scaled or fused.bias != types.d.name or fused.activation == "swish":
        raise SkipError(f"PyTorch has no {types} GEMM with {fused}")
    if problem.batch > 1 or problem.beta != 0:
        raise SkipError("PyTorch fuses a bias only without a batch and with beta 0")
    return f"GemmAndBiasTunableOp_{name}"


def _scaled_op(problem: Gemm) -> tuple[str, str]:
    types, fused = problem.types, problem.epilogue
    if types.b.name not in _FP8 or types.d.name not in _NAMES:
        raise SkipError(f"TunableOp has no GEMM of the types {types}")
    if problem.batch > 1 or problem.beta != 0 or problem.trans != "TN":
        raise SkipError("PyTorch's fp8 GEMM is TN, without a batch and with beta 0")
    if fused.scale_a != fused.scale_b or fused.scale_a == NONE:
        raise SkipError("PyTorch's fp8 GEMM scales A and B, both by a scalar or both by a vector")
    if fused.activation != NONE or fused.bias not in _BIASES:
        raise SkipError(f"PyTorch has no fp8 GEMM with {fused}")
    names = "_".join(_NAMES[dtype.name] for dtype in (types.b, types.a, types.d))
    tail = f"_rw_{int(fused.scale_a == 'vector')}_bias_{_BIASES[fused.bias]}"
    return f"ScaledGemmTunableOp_{names}", tail


FORMAT = LineFormat("TunableOp", parse, ("tunableop_",))
