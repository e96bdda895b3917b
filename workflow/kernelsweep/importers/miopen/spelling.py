"""The ops that MIOpen logs with flags that MIOpenDriver does not have."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from kernelsweep.base.errors import shown
from kernelsweep.data.tensor import packed_strides

OWN_FLAGS = ("-input", "-doutput", "-dims")
"""First flags that no driver would take: a long name after one dash."""

_GETITEM = re.compile(
    r"-doutput (?P<dy>[\d,]+)(?P<indices>(?: -index\d [\d,]+)+) -dx (?P<dx>[\d,]+)"
    r" -dims(?P<dims>[\d,]+) -slice(?P<slices>\S*) -offset(?P<offset>\d+) -F \d"
)
_MOST_DIGITS = 20


def driver_words(op: str, words: Sequence[str], notes: list[str]) -> list[str]:
    """The same flags as the driver spells them. Raises ValueError if too little is logged."""
    if op == "cat" and "-dims" in words:
        raise ValueError("MIOpen logs each input by itself, and not the dimension that they join")
    if op == "getitem" and "-doutput" in words:
        return _getitem(" ".join(words))
    if op == "kthvalue" and "-T" in words:
        notes.append("kthvalue is logged without k and dim: taken as 1 and the contiguous one")
        return _kthvalue(dict(zip(words[::2], words[1::2], strict=False)))
    if op == "reducecalculation" and "-n" in words and not {"-input", "--input", "-X"} & {*words}:
        raise ValueError("MIOpen logs no sizes for it")
    flags = _RENAMED.get(op, {})
    return [
        flags.get(word, word) if at % 2 == 0 else _VALUES.get(op, str)(word)
        for at, word in enumerate(words)
    ]


def _unbraced(text: str) -> str:
    """From {2,3}."""
    return text[1:-1].replace(",", "x") if text[:1] + text[-1:] == "{}" else text


_INPUT = {"-input": "--input"}
_RENAMED: Mapping[str, Mapping[str, str]] = {
    "rope": _INPUT,
    "reduceextreme": _INPUT,
    "reducecalculation": _INPUT | {"-n": "-N"},
    "prelu": {"--weight": "-P"},
}
_VALUES: Mapping[str, Callable[[str], str]] = {"prelu": _unbraced}


def _kthvalue(given: Mapping[str, str]) -> list[str]:
    """MIOpen takes only a `dim` whose elements lie side by side."""
    shape, strides = (_unbraced(given.get(flag, "")) for flag in ("-T", "-Si"))
    if not re.fullmatch(r"\d+(x\d+)* \d+(x\d+)*", f"{shape} {strides}"):
        raise ValueError("expected sizes after -T and strides after -Si, such as {2,320}")
    sizes, steps = (tuple(map(int, text.split("x"))) for text in (shape, strides))
    axes = list(range(len(sizes)))
    for contiguous, order in (("1", axes), ("0", [axes[-1], *axes[1:-1], 0])):
        if steps == packed_strides(sizes, order):
            return ["-D", shape, "-d", str(order[-1]), "-c", contiguous]
    raise ValueError(f"the strides {shown(strides)} are neither packed nor transposed")


def _readings(text: str, rank: int) -> Iterator[list[int]]:
    """The logger puts its last comma after the last size, so the last two run together."""
    *sizes, last = text.rstrip(",").split(",")
    if not all(each.isdecimal() and len(each) <= _MOST_DIGITS for each in (*sizes, last)):
        return
    if rank == 1 and not sizes:
        yield [int(last)]
    elif rank == len(sizes) + 2:
        cuts = (at for at in range(1, len(last)) if last[at] != "0")
        yield from ([*map(int, sizes), int(last[:at]), int(last[at:])] for at in cuts)


def _getitem(text: str) -> list[str]:
    """Of the ways to read the sizes, only those count in which `dy` follows from `dx`."""
    if not (found := _GETITEM.match(text)):
        raise ValueError("expected -doutput, -index1, -dx, -dims, -slice and -offset")
    if found["slices"]:
        raise ValueError("MIOpen logs only a quarter of the numbers of its slices")
    indices = [each.rstrip(",") for each in found["indices"].split()[1::2]]
    dims = found["dims"].replace(",", "")
    if not dims or not all(each.isdecimal() for each in indices):
        raise ValueError("expected dims, and index tensors of one dimension")
    first, count, fitting = int(dims[0]), len(indices), []
    for rank in (1, found["dx"].count(",") + 1):
        for dx in _readings(found["dx"], rank):
            dy = [*dx[:first], int(indices[0]), *dx[first + count :]]
            # Our own calls fill `dy` up to the rank of `dx`.
            forms = dy, dy + [1] * (count - 1)
            if first + count <= rank and any(x in _readings(found["dy"], len(x)) for x in forms):
                fitting.append((dx, dy))
    if len(fitting) != 1:
        raise ValueError("MIOpen logs its last two sizes without a comma, and they stay unclear")
    shapes = ["x".join(map(str, each)) for each in fitting[0]]
    lists = ["-D", ",".join(indices), "-1", str(count), "-3", ",".join(dims), "-2", str(len(dims))]
    return ["-N", shapes[0], "-O", shapes[1], *lists, "-6", found["offset"]]
