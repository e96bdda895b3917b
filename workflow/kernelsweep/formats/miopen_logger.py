"""Where the commands that MIOpen logs are not what MIOpenDriver takes."""

from collections.abc import Sequence

from kernelsweep.formats.miopen_flags import Base
from kernelsweep.ops.flags import Flag, flag

OTHER_BASES = {
    **{f"{name}fp32": (name, "f32") for name in ("layernorm", "groupnorm", "cat")},
    "groupnormfp64": ("groupnorm", "f64"),
    "catf16": ("cat", "bf16"),
    "reducefp": ("reduce", "f32"),
    "reducebfp16": ("reduce", "bf16"),
    "tensoropfp16": ("tensorop", "f16"),
    "ampadamfp16": ("ampadam", None),
    "ampadamwfp16": ("ampadamw", None),
}
"""Base arguments that only the logger has, with the driver's and the dtype."""

_SIZES = tuple(map(flag, ("-n/n=", "-c/c=", "-D/d=", "-H/h=", "-W/w=")))


def base_of(name: str) -> tuple[str, str | None]:
    return OTHER_BASES.get(name, (name, None))


def other_flags(base: Base, words: Sequence[str]) -> tuple[Flag, ...]:
    """A size to a flag: the logger's for layernorm, and those of older releases for pool."""
    has_sizes = base.name.startswith(("layernorm", "pool")) and "-n" in words[::2]
    return _SIZES if has_sizes else ()


def flags_of(base: Base, words: Sequence[str], notes: list[str], *, logged: bool) -> dict[str, str]:
    """The flags that have the driver run what was logged. `notes` gains what was assumed."""
    name = base.name
    if name.startswith("cat") and "-dims" in words:
        raise ValueError("MIOpen logs each input by itself, and not the dimension that they join")
    given = base.read(words, other_flags(base, words))
    if other_flags(base, words):
        given["input"] = "x".join(given.pop(x.long) for x in _SIZES if x.long in given)
        if name.startswith("layernorm") and "normalized_dim" not in given:
            given["normalized_dim"] = str(given["input"].count("x"))
            notes.append("layernorm is logged without its normalised dimensions: taken as the last")
    if name.startswith("lrn") and given.get("mode") in ("0", "1"):
        given["mode"] = ("within", "cross")[int(given["mode"])]
    layouts = {given.get(f"{x}_layout", "NCHW")[-1:] for x in ("in", "fil", "out")}
    if len(layouts) > 1:
        notes.append("a tensor without its own layout flag is NCHW, as in MIOpenDriver")
    if logged:
        _undo_logger(name, given, notes)
    return given


def _undo_logger(name: str, given: dict[str, str], notes: list[str]) -> None:
    """These are valid commands too, but of another problem."""
    if name.startswith("conv") and given.get("mode") == "trans":
        # It prints the filter's second size, which counts the output channels of one group.
        channels, groups = given.get("out_channels", ""), given.get("group_count", "1")
        if channels.isdecimal() and groups.isdecimal():
            given["out_channels"] = str(int(channels) * max(1, int(groups)))
        notes.append("a transposed convolution is logged without its output pad: taken as 0")
    elif name.startswith(("CBAInfer", "CAInfer")):
        notes.append("a fusion is logged without its activation and norm mode: the defaults apply")
    elif name.startswith("bnorm"):
        given["save"], given["run"] = given.get("run", "0"), given.get("save", "0")
    elif name.startswith("pool") and given.get("forw") == "0":
        given["forw"] = "2"
    elif name.startswith("groupnorm"):
        given |= {size: given.get(size, "0") for size in ("in_d", "in_h", "in_w")}
    elif name.startswith("dropout"):
        raise ValueError("MIOpen logs the number of dimensions in place of their sizes")
