"""MIOpenDriver's flags for pooling, in their present form and in that of older logs.

`-W` used to be the width, `-H` the height and `-D` the depth. Now each is a whole tensor.
"""

from collections.abc import Sequence

from kernelsweep.ops.channels import read_tensor
from kernelsweep.ops.flags import Source, codes
from kernelsweep.ops.keys import parse_integer, parse_shape, word

_DEFAULT_INPUT = "100x3x32x32,NCHW"
_INPUT = (
    f"-W/input={_DEFAULT_INPUT}",
    "-H/doutput=",
    "-D/dinput=",
    "-n/batchsize=",
    "-c/in_channels=",
    "-d/spatial_dim=",
)
_WINDOW = ("-Z/win_d=3", "-y/win_h=3", "-x/win_w=3")
_STRIDE = ("-s/pool_stride_d=1", "-v/pool_stride_h=1", "-u/pool_stride_w=1")
_PAD = ("-o/pad_d=0", "-p/pad_h=0", "-q/pad_w=0")


def _read_input(w: str, h: str, d: str, n: str, c: str, spatial_dim: str) -> tuple[str, str]:
    if not (n or c or spatial_dim or any(each.isdigit() for each in (w, h, d))):
        if h or d not in ("", w):
            raise ValueError("a gradient's own layout cannot be honoured: it has the input's")
        return read_tensor(w)
    w = "32" if w == _DEFAULT_INPUT else w
    if not all(each.isdigit() for each in (w, h, d) if each):
        raise ValueError("give the whole tensor or its sizes one by one, not both")
    deep = codes(None, None, False, True)(spatial_dim) if spatial_dim else d not in ("", "0")
    return "x".join([n or "100", c or "3", *([d or "32"] if deep else []), h or "32", w]), "NCHW"


def _by_dimension(texts: Sequence[str], least: int) -> list[tuple[int, ...]]:
    """The input's spatial sizes, then each following trio of flags for those dimensions."""
    spatial = parse_shape(_read_input(*texts[: len(_INPUT)])[0])[2:]
    if not 1 <= len(spatial) <= 3:
        raise ValueError(f"expected 3 to 5 sizes, N x C x ..., got {len(spatial) + 2}")
    trios = (texts[at : at + 3] for at in range(len(_INPUT), len(texts), 3))
    return [spatial, *(tuple(parse_integer(x, least) for x in t[-len(spatial) :]) for t in trios)]


def _read_pad(mode: str, *texts: str) -> str:
    if codes(default="default", same="same", valid="valid")(mode) == "valid":
        return "0"
    if mode == "default":
        return word(_by_dimension(texts[:-6], 0)[1])
    spatial, window, stride = _by_dimension([*texts[: len(_INPUT)], *texts[-6:]], 1)
    totals = [max(k - (n % s or s), 0) for n, k, s in zip(spatial, window, stride, strict=True)]
    if any(total % 2 for total in totals):
        raise ValueError("'same' cannot be honoured here: it would pad the two sides unequally")
    return word(tuple(total // 2 for total in totals))


SHAPE = Source(_INPUT, lambda *texts: _read_input(*texts)[0])
LAYOUT = Source(_INPUT, lambda *texts: _read_input(*texts)[1])
WINDOW = Source(_INPUT + _WINDOW, lambda *texts: word(_by_dimension(texts, 1)[1]))
STRIDE = Source(_INPUT + _STRIDE, lambda *texts: word(_by_dimension(texts, 1)[1]))
PAD = Source(("-z/pad_mode=default", *_INPUT, *_PAD, *_WINDOW, *_STRIDE), _read_pad)
