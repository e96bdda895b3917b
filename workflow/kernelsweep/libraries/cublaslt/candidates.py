"""cuBLASLt's configurations as a search sees them: an array, with a column per field."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from kernelsweep.libraries.candidates import Candidates, Integers, Tiling
from kernelsweep.libraries.cublaslt.space import Config, Variant
from kernelsweep.libraries.cublaslt.tiles import CLUSTERS, TILES
from kernelsweep.ops.gemm import Gemm

_ID, _TILE, _SPLITK, _CLUSTER = map(Config._fields.index, ("id", "tile", "splitk", "cluster"))
_VARIANT = slice(_SPLITK, _SPLITK + len(Variant._fields))
_SETTINGS = [field for field in range(len(Config._fields)) if field not in (_ID, _TILE, _SPLITK)]
# A shorter part of K is one step of most kernels' main loop, or less.
_LEAST_PART = 64


class _Names(Sequence[str]):
    """Formatting all 58,000 would take longer than the search does."""

    def __init__(self, configs: Integers) -> None:
        self._configs = configs

    def __len__(self) -> int:
        return len(self._configs)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        rows = self._configs[index]
        return _Names(rows) if isinstance(index, slice) else str(Config(*rows.tolist()))


def as_array(configs: Sequence[Sequence[int]]) -> Integers:
    return np.array(configs, np.int32).reshape(-1, len(Config._fields))


def _sizes(numbers: Integers, known: dict[int, tuple[int, int]], otherwise: int) -> Integers:
    table = np.full((max(known) + 2, 2), otherwise, np.int32)
    table[list(known)] = list(known.values())
    return table[np.clip(numbers, 0, len(table) - 1)]


def crossed(kernels: Integers, variants: Sequence[Variant]) -> Integers:
    configs = np.tile(kernels, (len(variants), 1))
    values = np.array(variants, np.int32).reshape(-1, len(Variant._fields))
    configs[:, _VARIANT] = np.repeat(values, len(kernels), axis=0)
    return configs


def filling(
    kernels: Integers, variants: Sequence[Variant], gemm: Gemm, multiprocessors: int
) -> Integers:
    """Each kernel split so that it just fills one wave, or two, where no variant does that."""
    tiles = _sizes(kernels[:, _TILE], TILES, 0).astype(np.int64)
    kernels, tiles = kernels[tiles[:, 0] > 0], tiles[tiles[:, 0] > 0]
    blocks = -(-gemm.m // tiles[:, 0]) * -(-gemm.n // tiles[:, 1]) * gemm.batch
    reductions = sorted({each._replace(splitk=0) for each in variants if each.splitk > 1})
    found = []
    for waves in (1, 2):
        splits = waves * multiprocessors // blocks
        new = (splits > 2) & (splits <= gemm.k // _LEAST_PART)
        new &= ~np.isin(splits, [each.splitk for each in variants])
        found.append(crossed(kernels[new], reductions))
        found[-1][:, _SPLITK] = np.tile(splits[new], len(reductions))
    return np.concatenate(found)


def _hashes(configs: Integers) -> Integers:
    return configs @ np.int32(1021) ** np.arange(configs.shape[1], dtype=np.int32)


def describe(asked: Integers, others: Integers, gemm: Gemm, multiprocessors: int) -> Candidates:
    """`asked` come first, and may be among the others too."""
    alike, known = np.flatnonzero(np.isin(_hashes(others), _hashes(asked))), set(map(bytes, asked))
    repeats = [row for row in alike.tolist() if bytes(others[row]) in known]
    configs = np.concatenate([asked, np.delete(others, repeats, axis=0)])
    tiles = np.column_stack(
        [
            _sizes(configs[:, _TILE], TILES, 0),
            np.maximum(1, configs[:, _SPLITK]),
            _sizes(configs[:, _CLUSTER], CLUSTERS, 1),
        ]
    )
    tiling = Tiling(gemm.m, gemm.n, gemm.k, gemm.batch, multiprocessors, tiles)
    return Candidates(_Names(configs), configs[:, _ID], configs[:, _SETTINGS], tiling=tiling)
