"""What the names of Tensile's solutions tell a search."""

from collections.abc import Mapping

import numpy as np

from kernelsweep.libraries.candidates import Candidates, Tiling, numbered
from kernelsweep.libraries.tensile.names import Structure, settings_in, structure_in
from kernelsweep.ops.gemm import Gemm


def describe(names: Mapping[str, str], gemm: Gemm, multiprocessors: int) -> Candidates | None:
    """`names` has Tensile's name for each of ours. None unless most of them show a tile."""
    structures = list(map(structure_in, names.values()))
    if 2 * structures.count(None) >= len(structures):
        return None
    tiles = np.array([_tiling_row(each, gemm, multiprocessors) for each in structures], np.int32)
    families = np.array([1 + each.stream_k if each else 0 for each in structures], np.int32)
    settings = numbered(list(map(settings_in, names.values())))
    tiling = Tiling(gemm.m, gemm.n, gemm.k, gemm.batch, multiprocessors, tiles)
    return Candidates(list(names), families, settings, tiling=tiling)


def _tiling_row(structure: Structure | None, gemm: Gemm, multiprocessors: int) -> tuple[int, ...]:
    if structure is None:
        return 0, 0, 1, 1, 1
    m, n, split = structure.tile
    if structure.stream_k:
        # With fewer tiles than compute units it splits each sum among those that would idle.
        tiles = max(1, -(-gemm.m // m) * -(-gemm.n // n) * gemm.batch)
        split = max(1, min(multiprocessors // tiles, gemm.k // structure.depth))
    return m, n, split, 1, 1
