"""MIOpenDriver's base arguments conv, CBAInfer and CAInfer."""

from collections.abc import Callable
from dataclasses import replace

from kernelsweep.base.errors import shown
from kernelsweep.base.values import parse_choice, parse_whole_number
from kernelsweep.importers.miopen.flags import Command, Source, bases, codes
from kernelsweep.ops.conv.keys import NONE, VECTORISED
from kernelsweep.ops.elementwise.activ import MODES

_RANK = "-_/spatial_dim=2"
_INPUT = "-!/in_d=32", "-H/in_h=32", "-W/in_w=32"
_FILTER = "-@/fil_d=3", "-y/fil_h=3", "-x/fil_w=3"
_PAD = "-$/pad_d=0", "-p/pad_h=0", "-q/pad_w=0"
_STRIDE = "-#/conv_stride_d=1", "-u/conv_stride_h=1", "-v/conv_stride_w=1"
_DILATION = "-^/dilation_d=1", "-l/dilation_h=1", "-j/dilation_w=1"
_OUTPUT_PAD = "-%/trans_output_pad_d=0", "-Y/trans_output_pad_h=0", "-X/trans_output_pad_w=0"
_MODE, _BIAS = "-m/mode=conv", "-b/bias=0"
_VECTORS = "-Z/tensor_vect=0", "-L/vector_length=1"
_ZEROS_ONLY = {"-r/pad_val=0": "the padding is zeros"}

_BITS = {1: "fwd", 2: "bwd_data", 4: "bwd_weights"}
_ACTIVATIONS = codes(NONE, *list(MODES)[1:])
_CHAINS = ("cbna", "cna", "na", "cn", "cba", "ca", "cb")
"""By fusion mode: convolution, bias, norm, activation."""
_is_on, _is_transposed = codes(False, True), codes(conv=False, trans=True)


def _numbers(rank: str, *texts: str) -> list[int]:
    """A 2-D command can hold any depth: some lists of them give its stride as 0."""
    if rank not in ("2", "3"):
        raise ValueError(f"expected 2 or 3 spatial dimensions, got {shown(rank)}")
    return [parse_whole_number(text) for text in texts[-int(rank) :]]


def _sizes(rank: str, *texts: str) -> str:
    return "x".join(map(str, _numbers(rank, *texts)))


def _pad(mode: str, pad_mode: str, rank: str, *texts: str) -> str:
    """As in MIOpenDriver, `same` rounds down, and a pad mode needs a dense, plain convolution."""
    groups = [texts[at : at + 3] for at in range(0, len(texts), 3)]
    pad, image, taps, stride, dilation = (_numbers(rank, *each) for each in groups)
    pad_mode = parse_choice(pad_mode, "pad mode", ["default", "same", "valid", "conv"])
    applies = mode == "conv" and ({*dilation} == {1} or {*taps} == {1}) and 0 not in stride
    if applies and pad_mode == "same":
        sizes = zip(image, taps, stride, strict=True)
        pad = [max(width - (size % step or step), 0) // 2 for size, width, step in sizes]
    return "0" if applies and pad_mode == "valid" else "x".join(map(str, pad))


def _directions(*possible: str) -> Callable[[str, str], list[str]]:
    def read(forw: str, bias: str) -> list[str]:
        if (bits := parse_whole_number(forw)) > 7:
            raise ValueError(f"expected 0 for all, or a sum of 1, 2 and 4, got {shown(forw)}")
        asked = [name for bit, name in _BITS.items() if bits & bit] or list(possible)
        return [*asked, "bwd_bias"] if _is_on(bias) and asked != ["fwd"] else asked

    return read


def _layout(name: str, vectorised: str = "0", length: str = "1") -> str:
    """Each tensor is NCHW unless its own flag is given."""
    if (vectorised, length) == ("0", "1"):
        return name or "NCHW"
    if vectorised != "1" or length not in ("1", "4") or name not in ("", "NCHW"):
        raise ValueError("the one vectorised layout is NCHW in fours, -Z 1 -L 4")
    return VECTORISED


def _shared(batch: int, depth: int, pad: Callable[..., str], *pad_flags: str) -> dict[str, Source]:
    image = (f"-!/in_d={depth}", *_INPUT[1:])
    return {
        "n": Source((f"-n/batchsize={batch}",)),
        "c": Source(("-c/in_channels=3",)),
        "k": Source(("-k/out_channels=32",)),
        "input": Source((_RANK, *image), _sizes),
        "filter": Source((_RANK, *_FILTER), _sizes),
        "stride": Source((_RANK, *_STRIDE), _sizes),
        "dilation": Source((_RANK, *_DILATION), _sizes),
        "pad": Source((*pad_flags, _RANK, *_PAD, *image, *_FILTER, *_STRIDE, *_DILATION), pad),
        "groups": Source(("-g/group_count=1",), lambda text: max(1, parse_whole_number(text))),
        "layout": Source(("-I/in_layout=",), _layout),
        "filter_layout": Source(("-f/fil_layout=",), _layout),
        "output_layout": Source(("-O/out_layout=",), _layout),
    }


_CONV = Command(
    "conv",
    bases("conv", "fp16", "bfp16") | {"convfp32": {"dtype": "f32"}},
    _shared(100, 32, _pad, _MODE, "-z/pad_mode=default")
    | {
        "layout": Source(("-I/in_layout=", *_VECTORS), _layout),
        "filter_layout": Source(("-f/fil_layout=", *_VECTORS), _layout),
        "transposed": Source((_MODE,), _is_transposed),
        "output_pad": Source(
            (_MODE, _RANK, *_OUTPUT_PAD),
            lambda mode, *texts: _sizes(*texts) if _is_transposed(mode) else None,
        ),
        "direction": Source(("-F/forw=0", _BIAS), _directions(*_BITS.values())),
        "bias": Source((_BIAS,), _is_on),
    },
    fixed=_ZEROS_ONLY
    | {
        f"-{short}/{tensor}_cast_type=-1": "a tensor is used in the type that it is stored in"
        for short, tensor in (("U", "in"), ("R", "wei"), ("T", "out"))
    },
)
_INTEGER_CONV = replace(
    _CONV,
    bases={"convint8": {"dtype": "i8"}},
    sources={**_CONV.sources, "direction": Source(("-F/forw=0", _BIAS), _directions("fwd"))},
)


def _fused(name: str, usual_chain: str) -> Command:
    # Later releases moved the fusion mode from -F to -J.
    modes = tuple(f"-{short}/fusion_mode={_CHAINS.index(usual_chain)}" for short in "FJ")

    def step(letter: str, read: Callable[..., object], *specs: str) -> Source:
        def if_fused(mode: str, _: str, *texts: str) -> object:
            if "c" not in (chain := str(codes(*_CHAINS)(mode))):
                raise ValueError(f"mode {mode} has no convolution; run bnorm and activ instead")
            return read(*texts) if letter in chain else None

        return Source((*modes, *specs), if_fused)

    sources = _shared(32, 1, lambda *texts: _pad("conv", *texts), "-z/pad_mode=conv") | {
        "bias": step("b", lambda: True),
        "norm": step("n", codes("per_activation", "spatial"), "-M/bnMode=0"),
        "activation": step("a", _ACTIVATIONS, "-m/activMode=3"),
        "activation_alpha": Source(("-A/alpha=1.0",)),
        "activation_beta": Source(("-B/beta=0",)),
        "activation_gamma": Source(("-G/gamma=1",)),
    }
    return Command("conv", bases(name, "fp16", "bfp16", eps=1e-6), sources, fixed=_ZEROS_ONLY)


COMMANDS = (_CONV, _INTEGER_CONV, _fused("CBAInfer", "cbna"), _fused("CAInfer", "ca"))
