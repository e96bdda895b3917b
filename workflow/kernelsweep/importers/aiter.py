"""The rows of aiter's untuned and tuned tables.

Its GEMM is the row-major y[M, N] = x[M, K] w[N, K]', so M counts tokens. By columns that is a TN
GEMM with m = N and n = M, whose A is the weights.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kernelsweep.data.dtypes import TORCH_NAMES
from kernelsweep.importers.base import Call, SkipError, Types, build
from kernelsweep.importers.cells import Header, real, whole
from kernelsweep.importers.fields import Fields
from kernelsweep.importers.imported import Imported
from kernelsweep.importers.speed_limits import flagged
from kernelsweep.libraries.builds import has_fnuz
from kernelsweep.ops.contraction.blocks import MX

AITER_DTYPES = ("f16", "bf16", "f32", "i8", "f8_e4m3", "f8_e4m3_fnuz")
_DTYPES = Types({start + TORCH_NAMES[x]: x for x in AITER_DTYPES for start in ("", "torch.")})

_MOE = {"token", "model_dim", "inter_dim", "expert", "topk"}
_COUNTS = {*_MOE, *"bmnk", "solidx", "use_g1u1"}
_OWN = {"scaleab", "bpreshuffle", "solidx", "q_dtype_w", "cu_num", "kernelid"}
_OLDER = ("m n k bias dtype outdtype", "m n k bias outdtype splitk us")
_BARE = ("m n k", "b m n k")
_UNTUNED = re.compile("untuned_(batched_)?gemm")
_HARMLESS = {
    *("cu_num", "libtype", "solidx", "kernelid", "splitk", "us", "soltimes", "kernelname"),
    *("err_ratio", "errratio", "tflops", "bw"),
}
_BARE_NOTE = (
    "M, N and K alone are taken as a column-major NN GEMM in f32; "
    "a file of aiter's needs its own name, such as a8w8_blockscale_untuned_gemm.csv"
)
_MOE_NOTE = (
    "an MoE layer is taken as its two grouped GEMMs, with even routing, "
    "and without the activation and the routing weights"
)

RowReader = Callable[[Mapping[str, str]], list[Call]]


def is_moe(names: Sequence[str]) -> bool:
    return _MOE.issubset(names)


def reader(header: Header, imported: Imported) -> RowReader | None:
    """None for a table that is not aiter's."""
    name, columns = Path(imported.name).name.lower(), " ".join(header.names)
    if is_moe(header.names):
        return _moe
    if columns in _BARE and not _UNTUNED.search(name):
        if "M" in header.cells:
            imported.note(_BARE_NOTE)
        return None
    own = not _OWN.isdisjoint(header.names) or columns in (*_OLDER, *_BARE)
    if not (own and {*"mnk"} <= {*header.names}) or "trans" in columns:
        return None
    return functools.partial(_gemm, name, imported)


def _fields(row: Mapping[str, str]) -> Fields:
    return Fields({name: whole(x) if name in _COUNTS else x for name, x in row.items()}, {})


def _gemm(file: str, imported: Imported, row: Mapping[str, str]) -> list[Call]:
    given = _fields(row)
    given.refuse({"bpreshuffle": "a preshuffled weight"})
    chip, open_fp8 = given.text("gfx"), False
    if "dtype" in row:
        keys = _plain(given)
    else:
        keys, open_fp8 = _quantised(given, file, chip)
    problem = build(
        "gemm",
        m=given.size("n"),
        n=given.size("m"),
        k=given.size("k"),
        batch=given.whole("b"),
        trans="TN",
        bias=given.switch("bias"),
        **keys,
    )
    call = Call(problem, int(problem.key not in imported.problems), open_fp8=open_fp8)
    index, time = given.whole("solidx"), given.text("us")
    if given.text("libtype") == "hipblaslt" and index is not None and index >= 0:
        if chip and imported.machine.setdefault("model", chip) != chip:
            given.notes.append("the file names more than one chip: a run gets the first")
        time_us = real(time, "the time") if time else None
        call = flagged(replace(call, solution=f"index_{index}", time_us=time_us), {"model": chip})
        call = replace(call, library="hipblaslt")
    elif time:
        given.notes.append("only hipBLASLt's solutions and times are kept")
    return [replace(call, notes=(*call.notes, *given.finish(_HARMLESS)))]


def _plain(given: Fields) -> dict[str, object]:
    name = given.text("dtype")
    a, d = _DTYPES[name], _DTYPES[given.text("outdtype", name)]
    scale = None
    if given.switch("scaleab"):
        # aiter takes vectors only for these types, and its tuner then always gives it vectors.
        scale = "vector" if a.startswith("f8") and d == "bf16" else "scalar"
        given.notes.append(f"scaleAB does not say which scales: taken as {scale}")
    return {"dtype": {"a": a, "d": d, "compute": "f32"}, "scale_a": scale, "scale_b": scale}


def _quantised(given: Fields, file: str, chip: str) -> tuple[dict[str, object], bool]:
    """With whether the family of fp8 is open. Only a name tells these tables apart."""
    names, weights = f"{file} {given.text('kernelname')}", given.text("q_dtype_w")
    a, scales = _DTYPES[weights] if weights else "", ("vector", "vector")
    if "mxscale" in names:
        raise SkipError("e8m0 scales for blocks of 128 are not supported")
    if re.search("a4w4|f4gemm", names):
        a, scales = "f4_e2m1", (MX, MX)
    elif "blockscale" in names:
        a, scales = a or "f8_e4m3", ("128x128", "1x128")
    elif not a and re.search("bf16_(un)?(tuned_)?batched", names):
        return {"dtype": "bf16"}, False
    elif a == "i8" or (not a and "a8w8" in names):
        raise SkipError("int8 with scales is not supported; for fp8, give q_dtype_w")
    elif not a:
        raise SkipError(
            "a table of aiter's whose types only its name can tell; "
            "put a8w8_blockscale or a4w4 in the file's name, or add the columns dtype and scaleAB"
        )
    if "shuffle" in names:
        given.notes.append("preshuffled weights are taken as plain ones, which have other kernels")
    unnamed = a == "f8_e4m3" and not weights
    a += "_fnuz" * (unnamed and has_fnuz(chip))
    dtype = {"a": a, "d": _DTYPES[given.text("outdtype", "bfloat16")], "compute": "f32"}
    return {"dtype": dtype, "scale_a": scales[0], "scale_b": scales[1]}, unnamed and not chip


def _moe(row: Mapping[str, str]) -> list[Call]:
    given = _fields(row)
    name = given.text("dtype", "bfloat16")
    types = {given.text(f"q_dtype_{x}", name) for x in "aw"}
    if types != {name} or given.text("q_type", "no").removeprefix("quanttype.") != "no":
        raise SkipError("a quantised MoE layer is not supported: grouped_gemm has no scales")
    given.refuse(dict.fromkeys(["hidden_pad", "intermediate_pad"], "a padded MoE layer"))
    width, inner = given.size("model_dim"), given.size("inter_dim")
    tokens = given.size("token") * given.size("topk")
    keys = {"groups": given.size("expert"), "tokens": tokens, "dtype": _DTYPES[name]}
    # With a gate, the first GEMM gives the gate's values and the inputs of the second at once.
    first = inner * (2 if given.switch("use_g1u1") else 1)
    return [
        Call(build("grouped_gemm", m=first, k=width, **keys), notes=(_MOE_NOTE,)),
        Call(build("grouped_gemm", m=width, k=inner, **keys)),
    ]
