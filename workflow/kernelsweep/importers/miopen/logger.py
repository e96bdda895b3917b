"""Where the commands that MIOpen logs are not what MIOpenDriver takes."""

import re
from collections.abc import Sequence

from kernelsweep.importers.miopen.bases import Base
from kernelsweep.importers.miopen.commands.tensors import FORWARD
from kernelsweep.importers.miopen.flags import Flag, flag

_LAYER_NORMS = ("layernorm", "addlayernorm", "t5layernorm")
_HALF_BNORMS = ("bnormfp16", "bnormbfp16")
_SUFFIXED_F32 = (
    *(*_LAYER_NORMS, "groupnorm", "prelu", "rope", "cat", "getitem"),
    *("reduceextreme", "reducecalculation", "kthvalue"),
)
OTHER_BASES = {
    **{f"{name}fp32": (name, "f32") for name in _SUFFIXED_F32},
    **{f"{name}fp64": (name, "f64") for name in ("groupnorm", "cat")},
    **{f"{name}f16": (name, "bf16") for name in ("cat", "getitem")},
    "reducefp": ("reduce", "f32"),
    "reducebfp16": ("reduce", "bf16"),
    "tensoropfp16": ("tensorop", "f16"),
    **{f"{name}fp16": (name, None) for name in ("ampadam", "ampadamw", "transformersampadamw")},
}
"""Base arguments that only the logger has, with the driver's and the dtype."""

_MISSING_BASES = {
    ("pooling_logging_cmd", "???"): "poolbfp16",
    ("logcmdcat", ""): "catfp64",
    **{("logcmdfusion", suffix): f"CBAInfer{suffix}" for suffix in ("", "fp16", "bfp16")},
}
"""By the function that logged it, and what stands in its place."""

_DIRECTIONS = {"forward": "1", "backward": "2", "backwarddata": "2", "backwardweights": "4"}
_API_CALL = re.compile(
    rf"miopen(?:convolution|pooling|activation|lrn|softmax)({'|'.join(_DIRECTIONS)})(?:immediate)?"
)

_SIZES = tuple(map(flag, ("-n/n=", "-c/c=", "-D/d=", "-H/h=", "-W/w=")))
_NEWER_FLAGS = {
    "conv": "M/math_type",
    "bnorm": "I/inverse_variance f/activ_mode x/activ_alpha y/activ_beta z/activ_gamma",
}
"""Those that releases after ROCm 7.2 log."""


def base_of(name: str) -> tuple[str, str | None]:
    return OTHER_BASES.get(name, (name, None))


def with_base(function: str, words: list[str]) -> list[str]:
    """For the types, fusions and directions that the logger's commands lack."""
    given = words[0] if words and not words[0].startswith("-") else ""
    if name := _MISSING_BASES.get((function.lower(), given)):
        return [name, *words[bool(given) :]]
    call = _API_CALL.fullmatch(function.lower())
    if call and given and words[1:] and words[1].startswith("-"):
        # Early releases name the call and write no -F. One that follows this still counts.
        return [given, "-F", _DIRECTIONS[call[1]], *words[1:]]
    return words


def other_flags(base: Base, words: Sequence[str], *, logged: bool = False) -> tuple[Flag, ...]:
    """A size to a flag is the logger's way for the layer norms, and older releases' for pool."""
    if base.op.op in ("layernorm", "pool", *_LAYER_NORMS * logged) and "-n" in words[::2]:
        return _SIZES
    return tuple(base.listed(_NEWER_FLAGS))


def _allows_tf32(base: Base, given: dict[str, str]) -> bool:
    return base.name in ("conv", "convfp32") and given.get("math_type") == "0"


def is_logged_bnorm(base: Base, words: Sequence[str]) -> bool:
    """Whether it is spelled as the logger spells it, like a line that has lost its prefix."""
    return base.name in _HALF_BNORMS and {"--forw", "-b", "--layout"} <= {*words}


def flags_of(base: Base, words: Sequence[str], notes: list[str], *, logged: bool) -> dict[str, str]:
    """The flags' texts by the driver's long names. `notes` gains what was assumed."""
    op, others = base.op.op, other_flags(base, words, logged=logged)
    given = base.read(words, others)
    if others is _SIZES:
        # A tensor of one dimension is logged with a second size of 0.
        sizes = [given.pop(x.long) for x in _SIZES if x.long in given]
        given["input"] = "x".join(sizes[:1] if sizes[1:] == ["0"] else sizes)
        if op in ("layernorm", "addlayernorm") and "normalized_dim" not in given:
            given["normalized_dim"] = str(given["input"].count("x"))
            notes.append(f"{op} is logged without its normalised dimensions: taken as the last")
    if op == "bnorm" and given.get("activ_mode", "0") != "0":
        raise ValueError("it is fused with an activation; run bnorm and activ instead")
    if base.name in _HALF_BNORMS and not logged and "inverse_variance" not in given:
        notes.append(f"{base.name} is taken with 16-bit statistics, but some releases have f32")
    for each in map(flag, base.command.ignored):
        if given.get(each.long, each.default) != each.default:
            notes.append(f"{op}'s {each} is left out of the problem")
    if logged and base.name in ("bnormfp16fp32", "bnormbfp16fp32"):
        notes.append(f"newer releases log {base.name} for a 16-bit scale: taken as f32")
    if given.get("inverse_variance", "0") != "0":
        notes.append("bnorm is given an inverse variance: taken as the variance")
    if base.command.sources.get("direction") is FORWARD and given.get("forw") == "0":
        notes.append(f"-F 0 asks for both passes, but {op} has only a forward one here")
    if _allows_tf32(base, given):
        notes.append("a convolution allows TF32: taken as tf32; give dtype: f32 if a chip lacks it")
    layouts = {given.get(f"{x}_layout", "NCHW")[-1:] for x in ("in", "fil", "out")}
    if len(layouts) > 1:
        notes.append("a tensor without its own layout flag is NCHW, as in MIOpenDriver")
    return given


def types_of(
    base: Base, dtype: str | None, given: dict[str, str], *, logged: bool
) -> dict[str, str]:
    """The sweep keys that differ from those of the driver's base argument."""
    if base.op.op == "bnorm" and (logged or "inverse_variance" in given):
        # It writes bnormfp16 for 16-bit data with f32 statistics, and has no name for 16-bit ones.
        return {"stats_dtype": "f32"}
    if _allows_tf32(base, given):
        return {"dtype": "tf32"}
    return {"dtype": dtype} if dtype else {}
