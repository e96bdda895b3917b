"""The columns and rows of a table of convolutions, such as DeepBench's."""

from collections.abc import Mapping, Sequence

from kernelsweep.importers.base import SkipError, build
from kernelsweep.importers.cells import whole
from kernelsweep.ops import OPS
from kernelsweep.ops.base import Problem

_PARAMETERS = OPS["conv"].parameters
_SPATIAL = {
    "input": "in input image i",
    "filter": "filter fil kernel k f",
    "pad": "pad padding p",
    "stride": "stride convstride s",
    "dilation": "dilation",
}
"""Each has a column per dimension, named by one of these and the axis."""
_AXES = {"d": "depth", "h": "height", "w": "width"}
_USUAL = {"pad": "0", "stride": "1", "dilation": "1"}
_SYNONYMS = {
    "n": "batch batchsize mb",
    "c": "inchannels ic cin",
    "k": "outchannels oc cout",
    "groups": "g group groupcount",
    "filter": "kernel kernelsize",
    "pad": "padding",
    "filter_h": "r",
    "filter_w": "s",
}
_KEYS = {key.replace("_", ""): key for key in _PARAMETERS}
_KEYS |= {name: key for key, names in _SYNONYMS.items() for name in names.split()}
_KEYS |= {name: f"input_{axis}" for axis, word in _AXES.items() for name in (axis, word)}
_KEYS |= {
    name: f"{key}_{axis}"
    for key, stems in _SPATIAL.items()
    for stem in stems.split()
    for axis, word in _AXES.items()
    for name in (stem + axis, stem + word, *[axis + stem] * (len(stem) > 1))
    if name != "id"
}


def key_of(name: str) -> str | None:
    return None if name.startswith("_") else _KEYS.get(name.replace("_", ""))


def is_header(names: Sequence[str]) -> bool:
    keys = {key.partition("_")[0] for name in names if (key := key_of(name))}
    return {"n", "c", "k", "input"} <= keys and not any(name.isdigit() for name in names)


def problem_of(row: Mapping[str, str], dtypes: Mapping[str, str]) -> Problem:
    """`dtypes` has ours for other names of types."""
    keys = {key: whole(row[key]) for key in _PARAMETERS if key in row}
    axes = [axis for axis in _AXES if any(f"{key}_{axis}" in row for key in _SPATIAL)]
    for key in _SPATIAL:
        if any(f"{key}_{axis}" in row for axis in axes):
            sizes = {x: row.get(f"{key}_{x}", keys.get(key, _USUAL.get(key))) for x in axes}
            if missing := [axis for axis, size in sizes.items() if size is None]:
                raise SkipError(f"a row without {key}_{missing[0]}")
            keys[key] = "x".join(whole(str(size)) for size in sizes.values())
    if missing := [key for key in ("n", "c", "k", "input", "filter") if key not in keys]:
        raise SkipError(f"a row without {missing[0]}")
    for key in keys.keys() & {"dtype", "out_dtype"}:
        name = keys[key].lower().removeprefix("torch.")
        keys[key] = dtypes.get(name, name)
    for key in keys.keys() & {"bias", "transposed"}:
        keys[key] = {"1": "true", "0": "false"}.get(keys[key], keys[key])
    return build("conv", **keys)
