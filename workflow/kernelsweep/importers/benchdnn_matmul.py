"""One row-major benchdnn matmul, under one value of each option, as a column-major GEMM."""

import itertools
import math
import re
import string
from collections.abc import Mapping
from typing import NamedTuple

from kernelsweep.base.errors import shown
from kernelsweep.data.tensor import packed_strides
from kernelsweep.importers.base import Call, SkipError, Types, build

OPTIONS = ["dt", "cfg", "stag", "wtag", "dtag", "strides", "bia-dt", "bia-mask", "attr-fpmath"]
OPTIONS += ["attr-post-ops", "attr-scales"]
OTHER_WORK = ["attr-zero-points", "attr-dropout", "attr-precomputed-reductions", "attr-oscale"]
OTHER_WORK += ["encoding", "grouped"]
"""Options that no sweep can express."""

_TYPES = Types({name: name for name in ("f64", "f32", "f16", "bf16", "f8_e4m3", "f8_e5m2")})
_TYPES |= {"s8": "i8", "s32": "i32"}
_ACTIVATIONS = {"relu": "relu", "relu:0": "relu", "swish:1": "swish", "gelu": "gelu"}
_ACTIVATIONS |= {"gelu_tanh": "gelu", "gelu_erf": "gelu"}


class _Operand(NamedTuple):
    transposed: bool
    """Its rows are contiguous unless this is set."""
    ld: int
    stride: int | None


def call_of(shapes: list[list[int]], options: Mapping[str, str], calls: int) -> Call:
    """`shapes` are the source's, the weights' and perhaps the destination's."""
    if other := [name for name in OTHER_WORK if options.get(name)]:
        raise SkipError(f"--{other[0]} is not supported")
    result = _result_shape(shapes)
    strides = [*options.get("strides", "").split(":"), "", ""]
    source, weights, d = (
        _operand(shape, result, options.get(tag, ""), given)
        for shape, tag, given in zip(
            (*shapes[:2], result), ("stag", "wtag", "dtag"), strides, strict=False
        )
    )
    # Row-major D = src wei is column-major D' = wei' src', unless D is itself stored transposed.
    roles = {"src": "a", "wei": "b"} if d.transposed else {"src": "b", "wei": "a"}
    a, b = (source, weights) if d.transposed else (weights, source)
    m, n = result[-2:] if d.transposed else result[:-3:-1]
    keys: dict[str, object] = {"m": m, "n": n, "k": shapes[0][-1], "batch": math.prod(result[:-2])}
    keys["trans"] = "".join("NT"[x.transposed != d.transposed] for x in (a, b))
    for x, operand in zip("abcd", (a, b, d, d), strict=True):
        keys |= {f"ld{x}": operand.ld, f"stride_{x}": operand.stride}

    types, notes = _types(options, roles)
    rank = len(result)
    if (bias := options.get("bia-dt") or "undef") != "undef":
        if (options.get("bia-mask") or "2") != str(1 << (rank - 1 - d.transposed)):
            raise SkipError("a bias is supported only along the destination's contiguous dimension")
        keys["bias"] = _TYPES[bias]
    keys |= _scales(options.get("attr-scales", ""), roles, rank)
    keys |= _post_ops(options.get("attr-post-ops", ""), types, rank)
    if "gelu_erf" in options.get("attr-post-ops", ""):
        notes.append("gelu_erf was taken as gelu, which has the tanh form")
    if any(options.get(tag) == "any" for tag in ("stag", "wtag", "dtag")):
        notes.append("the tag `any` was taken as plain")
    return Call(build("gemm", **keys, dtype=types), calls, notes=tuple(notes))


def is_product(shapes: list[list[int]]) -> bool:
    try:
        _result_shape(shapes)
    except SkipError:
        return False
    return True


def _result_shape(shapes: list[list[int]]) -> list[int]:
    source, weights = shapes[:2]
    if len(source) != len(weights) or source[-1] != weights[-2]:
        raise SkipError("a matmul whose operands differ in their rank or in k")
    pairs = list(zip(source[:-2], weights[:-2], strict=True))
    if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
        raise SkipError("a matmul whose batch dimensions do not broadcast")
    result = [*(y if x == 1 else x for x, y in pairs), source[-2], weights[-1]]
    if shapes[2:] not in ([], [result]):
        raise SkipError("a matmul whose destination has another shape than the product")
    return result


def _operand(shape: list[int], result: list[int], tag: str, given: str) -> _Operand:
    if given:
        if not re.fullmatch(rf"[0-9]{{1,18}}(x[0-9]{{1,18}}){{{len(shape) - 1}}}", given):
            raise SkipError(f"the strides {shown(given)} do not fit the operand")
        strides = list(map(int, given.split("x")))
        transposed = strides[-1] != 1 or (strides[-2] == 1 and shape[-1] > 1)
    else:
        order = _order(tag, len(shape))
        strides = list(packed_strides([max(1, size) for size in shape], order))
        transposed = order.index(len(shape) - 1) < order.index(len(shape) - 2)
    unit, ld = strides[-2:] if transposed else strides[:-3:-1]
    if unit != 1:
        raise SkipError("a matrix with neither contiguous rows nor columns is not supported")
    batches = [(result[x], strides[x] * (shape[x] > 1)) for x in range(len(shape) - 2)]
    batches = [(size, stride) for size, stride in batches if size > 1]
    for (_, outer), (size, inner) in itertools.pairwise(batches):
        if outer != size * inner:
            raise SkipError("batch dimensions that one stride cannot describe are not supported")
    return _Operand(transposed, ld, batches[-1][1] if batches else None)


def _order(tag: str, rank: int) -> list[int]:
    """The dimensions from the outermost."""
    letters = string.ascii_lowercase[:rank]
    if tag in ("", "any", "undef", "abx"):
        return list(range(rank))
    tag = tag.replace("x", letters[2:])
    if sorted(tag) != list(letters):
        raise SkipError(f"the tag {shown(tag)} is blocked, or is not one of {rank} dimensions")
    return [letters.index(letter) for letter in tag]


def types_of(options: Mapping[str, str]) -> list[str]:
    """Ours, for the source, the weights and the destination."""
    names = (options.get("dt") or "f32").split(":")
    if old := options.get("cfg"):
        names = re.findall(r"bf16|[a-z][0-9]+", old)
    if len(names) not in (1, 3):
        raise SkipError("--dt takes one type, or three as src:wei:dst")
    return [_TYPES[name] for name in names] * (3 // len(names))


def _types(
    options: Mapping[str, str], roles: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    source, weights, d = types_of(options)
    types = {roles["src"]: source, roles["wei"]: weights, "d": d}
    mode = options.get("attr-fpmath", "").partition(":")[0]
    if mode == "tf32" and source == weights == "f32":
        return types | {"compute": "tf32"}, []
    return types, [] if mode in ("", "strict") else [f"--attr-fpmath={mode[:20]} was left out"]


def _scales(text: str, roles: Mapping[str, str], rank: int) -> dict[str, object]:
    vectors = {"wei": ("per_oc", str(1 << (rank - 1))), "src": (str(1 << (rank - 2)),)}
    keys: dict[str, object] = {}
    for scale in filter(None, text.split("+")):
        whose, policy, *rest = [*scale.split(":"), ""]
        is_scalar = policy in ("common", "0")
        # What may follow is the value, the scale's type and the sizes of its groups.
        plain = all(re.fullmatch(r"|f32|[-0-9.e]+\*?", word) for word in rest)
        known = whose in (*roles, "dst") and (is_scalar or policy in vectors.get(whose, ()))
        if not (plain and known):
            raise SkipError(f"the scale {shown(scale)} is not supported")
        keys[f"scale_{roles.get(whose, 'd')}"] = "scalar" if is_scalar else "vector"
    return keys


def _post_ops(text: str, types: dict[str, str], rank: int) -> dict[str, object]:
    """What fits D = activation(A B + beta C + bias). A whole tensor that is added sets C's type."""
    steps = [re.sub(r"\.0*(?=:|$)", "", step) for step in text.split("+") if step]
    keys: dict[str, object] = {}
    match steps[0].split(":") if steps else None:
        case ["sum", *scale] if len(scale) < 2:
            keys = {"beta": scale[0] if scale else 1, "c_equals_d": True}
        case ["add", name, mask] if mask in ("per_tensor", str(2**rank - 1)):
            keys, types["c"] = {"beta": 1}, _TYPES[name]
    steps = steps[bool(keys) :]
    if steps and steps[0] in _ACTIVATIONS:
        keys["activation"] = _ACTIVATIONS[steps.pop(0)]
    if steps:
        raise SkipError(f"the post-op {shown(steps[0])} is not supported in that place")
    return keys
