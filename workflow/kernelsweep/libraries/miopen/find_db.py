"""MIOpen's find-db: for each convolution, a line of solvers with their times."""

import re
from collections.abc import Mapping
from pathlib import Path

from kernelsweep.libraries.miopen.solvers import ALGORITHMS
from kernelsweep.ops.conv.keys import CHANNELS_LAST, format_sizes
from kernelsweep.ops.conv.problem import Conv

TYPES = {"f32": "FP32", "f16": "FP16", "bf16": "BF16", "f64": "FP64", "i8": "INT8", "i32": "INT32"}
_DIRECTIONS = {"fwd": "F", "bwd_data": "B", "bwd_weights": "W"}
_TRANSPOSED = {"fwd": "B", "bwd_data": "F", "bwd_weights": "W"}
_ALGORITHM_PREFIXES = {"F": "Fwd", "B": "BwdData", "W": "BwdWeights"}
_ENTRY = r"[^:;=\s]+:[-+.\deE]+,\d+,[^;\s]+"
_RECORD = re.compile(rf"([^=\s]+)=({_ENTRY}(?:;{_ENTRY})*)")


def _letter(conv: Conv) -> str:
    """MIOpen runs a transposed convolution as the data gradient of a plain one."""
    return (_TRANSPOSED if conv.transposed else _DIRECTIONS)[conv.direction]


def key(conv: Conv) -> str:
    """It starts with the side that is read: the filter's image going forward, else the other."""
    ones, letter = (1,) * (conv.rank == 1), _letter(conv)
    first, second = ("y", "x") if conv.transposed == (letter == "F") else ("x", "y")
    sizes = {"x": (conv.c, *ones, *conv.input), "y": (conv.k, *ones, *conv.output)}
    ours = {"x": conv.layout, "w": conv.filter_layout, "y": conv.output_layout}
    axes = "DHW" if conv.rank == 3 else "HW"
    layouts = [
        f"N{axes}C" if ours[x] in CHANNELS_LAST else f"NC{axes}" for x in (first, "w", second)
    ]
    types = [TYPES[each.name] for each in (conv.dtype, conv.dtype, conv.out_dtype)]
    steps = (0,) * len(ones) + conv.pad, ones + conv.stride, ones + conv.dilation
    words = [
        *(*sizes[first], format_sizes(ones + conv.filter), *sizes[second], conv.n),
        *(*map(format_sizes, steps), 0),
        *(layouts[:1] if set(layouts) == {f"NC{axes}"} else layouts),
        types[0] if len(set(types)) == 1 else "".join(types),
        letter + f"_g{conv.groups}" * (conv.groups > 1),
    ]
    return "-".join(map(str, words))


def entry(conv: Conv, solver: str, time_us: float, workspace: int) -> str:
    algorithm = f"miopenConvolution{_ALGORITHM_PREFIXES[_letter(conv)]}Algo{ALGORITHMS[solver]}"
    return f"{solver}:{time_us / 1000:.6g},{workspace},{algorithm}"


def text_of(records: Mapping[str, str]) -> str:
    return "".join(f"{name}={entries}\n" for name, entries in records.items())


def read(path: Path) -> dict[str, str]:
    """Entries by key. Raises `ValueError` for a file that is not a find-db."""
    records = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if found := _RECORD.fullmatch(line.strip()):
            records[found[1]] = found[2]
        elif line.strip():
            expected = "KEY=SOLVER:MS,WORKSPACE,ALGORITHM;..."
            raise ValueError(f"line {number} of {path} is not a find-db's {expected}")
    return records
