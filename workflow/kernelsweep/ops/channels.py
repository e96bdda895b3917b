"""Keys for ops on a batch of images: the shape N x C x ..., its layout and the pass."""

from dataclasses import replace

from kernelsweep.base.errors import shown
from kernelsweep.data.tensor import packed_strides
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.flags import codes
from kernelsweep.ops.keys import Shape, parse_integers, parse_shape
from kernelsweep.ops.parameters import choice

_LAYOUTS = {"NCHW": "NCHW", "NCW": "NCHW", "NCDHW": "NCHW"}
_LAYOUTS |= {"NHWC": "NHWC", "NWC": "NHWC", "NDHWC": "NHWC"}
_ANY_LAYOUT = choice(
    "Channels first or last in memory. NCHW and NHWC serve any number of dimensions.",
    "layout",
    list(_LAYOUTS),
)
LAYOUT = replace(_ANY_LAYOUT, parse=lambda value: _LAYOUTS[_ANY_LAYOUT.parse(value)])
DIRECTION = choice("The pass.", "direction", ["fwd", "bwd"])
read_directions = codes(["fwd", "bwd"], "fwd", "bwd", ["fwd", "bwd"])
NCHW_FLAGS = ("-n/batchsize=100", "-c/in_channels=3", "-H/in_h=32", "-W/in_w=32")


def memory_order(layout: str, rank: int) -> Shape:
    """The dimensions of N x C x ..., outermost first."""
    return tuple(range(rank)) if layout == "NCHW" else (0, *range(2, rank), 1)


def require_rank(shape: Shape, least: int, most: int) -> None:
    if not least <= len(shape) <= most:
        count = f"{least} to {most}" if least < most else least
        raise ParameterError("shape", f"expected {count} sizes, N x C x ..., got {len(shape)}")


def read_sizes(n: str, c: str, *spatial: str) -> str:
    """A spatial size of 0 means that there is no such dimension."""
    return "x".join([n, c, *(each for each in spatial if each not in ("", "0"))])


def read_tensor(text: str) -> tuple[str, str]:
    """The shape and layout in MIOpenDriver's `8x3x32x32`, `...,NHWC` or `...,3072x1x96x3`."""
    lengths, _, rest = text.partition(",")
    shape = parse_shape(lengths)
    if not rest[:1].isdigit():
        return lengths, LAYOUT.parse(rest or "NCHW")
    strides = parse_integers(rest, 0)
    for layout in ("NCHW", "NHWC") if len(strides) == len(shape) else ():
        packed = packed_strides(shape, memory_order(layout, len(shape)))
        if all(strides[d] == step or shape[d] == 1 for d, step in enumerate(packed)):
            return lengths, layout
    raise ValueError(f"strides {shown(rest)} cannot be honoured: only packed NCHW and NHWC can")
