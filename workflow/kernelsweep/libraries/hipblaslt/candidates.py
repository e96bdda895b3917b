"""What the names of Tensile's kernels tell a search."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from kernelsweep.libraries.candidates import Candidates, Tiling, numbered
from kernelsweep.libraries.hipblaslt.names import tile_in
from kernelsweep.ops.gemm import Gemm

# A word and its value, which may go on over underscores, as in WG32_8_1. An n is a minus sign.
_SETTING = re.compile(r"([A-Za-z]+?)(n?\d.*)?")
_WORD_STARTS = re.compile(r"_(?=[A-Za-z])")


@functools.cache
def _setting(token: str) -> tuple[str, str]:
    found = _SETTING.fullmatch(token)
    word, value = (found[1], found[2] or "1") if found else (token, "1")
    # The tiling has the macro tile's sides and the split, which leaves the depth of a step.
    return word, value.rpartition("x")[2] if word == "MT" else "" if word == "GSU" else value


def settings_in(name: str) -> dict[str, str]:
    return dict(map(_setting, _WORD_STARTS.split(name.partition("#")[0])))


def describe(names: Sequence[str], gemm: Gemm, multiprocessors: int) -> Candidates | None:
    """None unless most names show a tile."""
    tiles = np.array([(*(tile_in(name) or (0, 0, 1)), 1, 1) for name in names], np.int32)
    if 2 * np.count_nonzero(tiles[:, 0]) <= len(names):
        return None
    tiling = Tiling(gemm.m, gemm.n, gemm.k, gemm.batch, multiprocessors, tiles)
    settings = numbered([settings_in(name) for name in names])
    return Candidates(names, (tiles[:, 0] > 0).astype(np.int32), settings, tiling=tiling)
