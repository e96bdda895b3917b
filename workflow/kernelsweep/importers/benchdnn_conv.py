"""One benchdnn convolution or deconvolution, under one value of each option."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from kernelsweep.base.errors import shown
from kernelsweep.importers.base import Call, SkipError, build
from kernelsweep.importers.benchdnn_matmul import OTHER_WORK, types_of

OPTIONS = ["dir", "mb"]
"""Besides those of matmul."""

_DIRECTIONS = {name: ["fwd"] for name in ("fwd_b", "fwd_d", "fwd_i")}
_DIRECTIONS |= {"bwd_d": ["bwd_data"], "bwd_w": ["bwd_weights"]}
_DIRECTIONS |= {"bwd_wb": ["bwd_weights", "bwd_bias"]}
_LAYOUTS = dict.fromkeys(["abx", "abc", "abcd", "abcde", "ncw", "nchw", "ncdhw"], "NCHW")
_LAYOUTS |= dict.fromkeys(["axb", "acb", "acdb", "acdeb", "nwc", "nhwc", "ndhwc"], "NHWC")
_LAYOUTS |= dict.fromkeys(["oiw", "oihw", "oidhw"], "NCHW")
_LAYOUTS |= dict.fromkeys(["owi", "ohwi", "odhwi"], "NHWC")
_TAGS = {"stag": "layout", "wtag": "filter_layout", "dtag": "output_layout"}


class _Dimension(NamedTuple):
    input: int
    filter: int
    stride: int
    dilation: int
    pad: int
    pad_end: int
    output_pad: int


def calls_of(
    descriptor: str, options: Mapping[str, str], calls: int, *, transposed: bool
) -> list[Call]:
    if other := [name for name in (*OTHER_WORK, "attr-scales", "strides") if options.get(name)]:
        raise SkipError(f"--{other[0]} is not supported for a convolution")
    given = {name: int(number) for name, number in re.findall("([a-z]+)([0-9]+)", descriptor)}
    if not {"ic", "oc"} <= given.keys():
        raise SkipError("a descriptor without ic or oc, as of benchdnn's pooling or norms")
    axes = "".join(axis for axis in "dhw" if any(x + axis in given for x in "iok"))
    # Depth alone stands for a cube, and height alone for a square.
    axes = {"d": "ddd", "h": "hh"}.get(axes, axes)
    if axes not in ("w", "hh", "hw", "ddd", "dhw"):
        raise SkipError("a convolution whose spatial sizes are incomplete")
    columns = zip(*(_dimension(given, axis, transposed) for axis in axes), strict=True)
    keys: dict[str, object] = {
        name: "x".join(map(str, sizes))
        for name, sizes in zip(_Dimension._fields, columns, strict=True)
    }
    batch = options.get("mb", "0")
    keys |= {
        "n": given.get("mb", 2) if batch in ("", "0") else batch,
        "groups": given.get("g") or 1,
    }
    keys |= {"c": given["ic"], "k": given["oc"], "transposed": transposed}
    keys |= {key: _layout(options.get(tag, "")) for tag, key in _TAGS.items()}

    direction, notes = options.get("dir") or "fwd_b", []
    if direction not in _DIRECTIONS:
        raise SkipError(f"the direction {shown(direction)} is not supported")
    if not options.get("dir"):
        notes.append("without --dir, benchdnn runs FWD_B: forward, with a bias")
    keys["bias"] = direction == "fwd_b" or options.get("bia-dt", "") not in ("", "undef")
    if direction.startswith("fwd"):
        keys |= _post_ops(options.get("attr-post-ops", ""))
    if any(options.get(tag) == "any" for tag in _TAGS):
        notes.append("the tag `any` was taken as the source's layout, or NCHW")
    keys |= _types(options, direction, notes)
    return [
        Call(build("conv", **keys, direction=each), calls, notes=() if index else tuple(notes))
        for index, each in enumerate(_DIRECTIONS[direction])
    ]


def _dimension(given: Mapping[str, int], axis: str, transposed: bool) -> _Dimension:
    """benchdnn gives the near pad and the output, and either may be left out."""
    size, taps, stride = given.get(f"i{axis}"), given.get(f"k{axis}"), given.get(f"s{axis}", 1)
    if not (size and taps and stride):
        raise SkipError(f"a convolution needs i{axis}, k{axis} and s{axis} of at least 1")
    dilation = given.get(f"d{axis}", 0) + 1
    window, output = (taps - 1) * dilation + 1, given.get(f"o{axis}")
    end = pad = given.get(f"p{axis}", 0)
    more = 0
    if output:
        positions, image = (size, output) if transposed else (output, size)
        both_pads = (positions - 1) * stride + window - image
        pad = given.get(f"p{axis}", max(0, both_pads) // 2)
        end = both_pads - pad
        # A stride may stop short of the far pad, and an even pad suits more libraries.
        if 0 <= pad - end < stride:
            end, more = pad, (pad - end) * transposed
        elif -stride < end < 0:
            end, more = 0, -end * transposed
        if end < 0 or (f"p{axis}" not in given and both_pads < -1):
            raise SkipError("a convolution with a negative pad, which crops, is not supported")
    return _Dimension(size, taps, stride, dilation, pad, end, more)


def only_fit(descriptor: str) -> str | None:
    """`conv` or `deconv`, if the sizes would give the other a pad that no layer has."""
    given = {name: int(number) for name, number in re.findall("([a-z]+)([0-9]+)", descriptor)}

    def fits(axis: str, positions: str, image: str) -> bool:
        stride = given.get(f"s{axis}", 1)
        window = (given[f"k{axis}"] - 1) * (given.get(f"d{axis}", 0) + 1) + 1
        both = (given[positions + axis] - 1) * stride + window - given[image + axis]
        pad = given.get(f"p{axis}", max(0, both) // 2)
        return pad < window and -stride < both - pad < window

    axes = [axis for axis in "dhw" if all(x + axis in given for x in "iok")]
    conv, deconv = (all(fits(axis, *roles) for axis in axes) for roles in ("oi", "io"))
    return None if conv == deconv else "conv" if conv else "deconv"


def _layout(tag: str) -> str | None:
    if tag not in (*_LAYOUTS, "", "any", "undef"):
        raise SkipError(f"the tag {shown(tag)} is not supported for a convolution")
    return _LAYOUTS.get(tag)


def _types(options: Mapping[str, str], direction: str, notes: list[str]) -> dict[str, str]:
    """Of source, weights and destination, the direction computes one from the other two."""
    names = types_of(options)
    result = names.pop({"bwd_d": 0, "bwd_w": 1, "bwd_wb": 1}.get(direction, 2))
    if names[0] != names[1]:
        raise SkipError("a convolution that multiplies two types is not supported")
    mode = options.get("attr-fpmath", "").partition(":")[0]
    if mode == "tf32" and names[0] == "f32":
        return {"dtype": "tf32", "out_dtype": result}
    if mode not in ("", "strict"):
        notes.append(f"--attr-fpmath={mode[:20]} was left out")
    return {"dtype": names[0], "out_dtype": result}


def _post_ops(text: str) -> dict[str, object]:
    """A sum, then one activation. benchdnn's alpha is 0 unless it is given."""
    steps = [re.sub(r"\.0*(?=:|$)", "", step) for step in text.split("+") if step]
    keys: dict[str, object] = {}
    if steps and (found := re.fullmatch(r"sum(?::([^:]+)(?::0)?)?", steps[0])):
        keys["sum"], steps = found[1] or 1, steps[1:]
    match steps[0].split(":") if steps else None:
        case ["relu" | "tanh" | "logistic" | "abs" as name] | ["relu" as name, "0"]:
            keys["activation"] = name
        case ["relu", slope]:
            keys |= {"activation": "leaky_relu", "activation_alpha": slope}
        case ["elu", *alpha] if len(alpha) < 2:
            keys |= {"activation": "elu", "activation_alpha": alpha[0] if alpha else 0}
        case ["soft_relu", "1"]:
            keys["activation"] = "softplus"
        case ["clip", "0", top]:
            keys |= {"activation": "clipped_relu", "activation_alpha": top}
    if steps := steps["activation" in keys :]:
        raise SkipError(f"the post-op {shown(steps[0])} is not supported in that place")
    return keys
