"""cuBLASLt's algorithm configurations: their names, and all that are valid for a problem."""

import ctypes
import functools
import itertools
import math
import random
import re
from collections.abc import Iterator, Sequence
from ctypes import byref, c_int, c_size_t, c_uint16, c_uint32, c_void_p
from typing import NamedTuple

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.cublaslt.api import Algo, Capability, HeuristicResult
from kernelsweep.libraries.shared_object import SharedObject

_MOST_CUSTOM_OPTIONS = 256
"""One GEMV algorithm declares 262,144 of them; no other that was seen has over 153."""
_MOST_UNSAMPLED, _SAMPLE = 20_000, 3_000
_CLUSTERS = (0, *range(2, 52))
_COMMON_CLUSTERS = (0, 2, 3)
"""Automatic, 1x1x1 and 2x1x1. A kernel that takes none of these is taken not to exist."""
_ALL_CLUSTERS_EVERY = 17
"""A prime, so that it falls on every custom option in turn."""
_REDUCTIONS = (1, 2, 4)


class Variant(NamedTuple):
    """The fields of a `Config` that are set on a kernel at run time."""

    splitk: int
    red: int
    swizzle: int


class Config(NamedTuple):
    """In the order and words of PyTorch's TunableOp, which can pin a solution by these numbers."""

    id: int
    tile: int = 0
    stages: int = 0
    splitk: int = 1
    red: int = 0
    swizzle: int = 0
    custom: int = 0
    inner: int = 0
    cluster: int = 0

    def __str__(self) -> str:
        return _NAME.format(*self)

    def varied(self, variant: Variant) -> "Config":
        return self._replace(splitk=variant.splitk, red=variant.red, swizzle=variant.swizzle)

    @classmethod
    def parse(cls, name: str) -> "Config":
        if not (found := _PATTERN.fullmatch(name)):
            raise UnsupportedError(f"a cuBLASLt solution is named like {cls(66)}")
        return cls(*map(int, found.groups()))


_NAME = "_".join(f"{field}_{{}}" for field in Config._fields)
_SPLITK_FIELD, _CLUSTER_FIELD = map(Config._fields.index, ("splitk", "cluster"))
_PATTERN = re.compile(_NAME.replace("{}", r"(-?\d{1,9})"))
# Each field's cublasLtMatmulAlgoConfigAttributes_t, and its C type.
_ATTRIBUTES: Sequence[tuple[int, type[c_int] | type[c_uint16]]] = (
    *((number, c_int) for number in (0, 1, 6, 2, 3, 4, 5)),
    *((number, c_uint16) for number in (7, 8)),
)


def split_counts(m: int, n: int, k: int, batch: int, multiprocessors: int) -> list[int]:
    """Split-K is any integer to the library, so this one axis is sampled.

    On Hopper each value adds 11,000 configurations to a 16-bit problem. Splitting serves to occupy
    idle multiprocessors, so the powers of two go on only until 256 x 256 tiles would fill them.
    They also end at k: 13.1.0 accepts more parts than there are terms, and then faults or hangs.
    """
    tiles = math.ceil(m / 256) * math.ceil(n / 256) * batch
    deeper = (4, 8, 16, 32, 64, 128) if tiles == 1 else (4, 8, 16)
    useful = [2, *(count for count in deeper if tiles * count // 2 < multiprocessors)]
    return [count for count in useful if count <= k]


class Space:
    def __init__(
        self, api: SharedObject, handle: c_void_p, types: Sequence[int], problem: Sequence[c_void_p]
    ) -> None:
        """`types` is compute, scale, A, B, C, D; `problem` is the descriptor and four layouts."""
        self._api, self._handle, self._types = api, handle, types
        self._result = HeuristicResult()
        # Most combinations fail the check, so this path takes a status and not an exception.
        self._check = functools.partial(api.raw.cublasLtMatmulAlgoCheck, handle, *problem)
        self._initial = functools.cache(self._initialise)
        self.capability = functools.cache(self._capability)

    def _initialise(self, algo_id: int) -> tuple[ctypes.Array[ctypes.c_uint64], Config]:
        algo = Algo()
        self._api.MatmulAlgoInit(self._handle, *self._types, algo_id, algo)
        return algo, self.config(algo)

    def _capability(self, algo_id: int, which: Capability) -> list[int]:
        get = functools.partial(
            self._api.MatmulAlgoCapGetAttribute, self._initial(algo_id)[0], which
        )
        size = c_size_t(4)
        if which in (Capability.TILE_IDS, Capability.STAGES_IDS):
            get(None, 0, byref(size))
        values = (c_uint32 * (size.value // 4))()
        if size.value:
            get(values, size.value, byref(size))
        return list(values) or [0]

    def config(self, algo: ctypes.Array[ctypes.c_uint64]) -> Config:
        values = [kind() for _, kind in _ATTRIBUTES]
        for (number, _), value in zip(_ATTRIBUTES, values, strict=True):
            size = ctypes.sizeof(value)
            self._api.MatmulAlgoConfigGetAttribute(algo, number, byref(value), size, None)
        return Config(*(value.value for value in values))

    def algo(self, config: Config) -> ctypes.Array[ctypes.c_uint64]:
        initial, before = self._initial(config.id)
        algo = Algo.from_buffer_copy(initial)
        for field, (wanted, present) in enumerate(zip(config, before, strict=True)):
            if wanted != present:
                self._set(algo, field, wanted)
        return algo

    def _set(self, algo: ctypes.Array[ctypes.c_uint64], field: int, value: int) -> None:
        number, kind = _ATTRIBUTES[field]
        self._api.MatmulAlgoConfigSetAttribute(
            algo, number, byref(kind(value)), ctypes.sizeof(kind)
        )

    def workspace(self, algo: ctypes.Array[ctypes.c_uint64]) -> int | None:
        """The bytes that it needs, or None if it cannot solve the problem."""
        return None if self._check(algo, byref(self._result)) else int(self._result.workspace)

    def fits(self, config: Config, workspace_limit: int) -> bool:
        """For any numbers at all, such as another build's."""
        try:
            needed = self.workspace(self.algo(config))
        except (UnsupportedError, LibraryError):
            return False
        return needed is not None and needed <= workspace_limit

    def ids(self) -> list[int]:
        ids, count = (c_int * 1024)(), c_int()
        self._api.MatmulAlgoGetIds(self._handle, *self._types, len(ids), ids, byref(count))
        return list(ids[: count.value])

    def configs(self, workspace_limit: int, splits: Sequence[int]) -> Iterator[Config]:
        for algo_id in self.ids():
            variants = self.variants(algo_id, splits)
            for kernel in self.kernels(algo_id):
                algo = self.algo(kernel)
                for variant in variants:
                    for field, value in enumerate(variant, _SPLITK_FIELD):
                        self._set(algo, field, value)
                    needed = self.workspace(algo)
                    if needed is not None and needed <= workspace_limit:
                        yield kernel.varied(variant)

    def _axes(self, algo_id: int) -> tuple[Sequence[int], ...]:
        customs = self.capability(algo_id, Capability.CUSTOM_OPTION_MAX)[0] + 1
        return (
            self.capability(algo_id, Capability.TILE_IDS),
            self.capability(algo_id, Capability.STAGES_IDS),
            range(min(customs, _MOST_CUSTOM_OPTIONS)),
        )

    def points(self, algo_id: int) -> int:
        """The combinations of tile, stages and custom option that it declares."""
        return math.prod(map(len, self._axes(algo_id)))

    def kernels(self, algo_id: int, *, thorough: bool = True) -> Iterator[Config]:
        """The valid tiles, stages, custom options and cluster shapes, without split-K.

        Unless `thorough`, most points are tried only with the shapes that others have taken.
        """
        axes = self._axes(algo_id)

        def valid(point: Sequence[int], clusters: Sequence[int]) -> Iterator[Config]:
            kernel = Config(algo_id, point[0], point[1], custom=point[2])
            algo = self.algo(kernel)
            for cluster in clusters:
                self._set(algo, _CLUSTER_FIELD, cluster)
                if self.workspace(algo) is not None:
                    yield kernel._replace(cluster=cluster)

        # An algorithm for another architecture declares 480,000 points and rejects each in 8 us.
        if self.points(algo_id) > _MOST_UNSAMPLED:
            draw = random.Random(algo_id).choice
            sample = ([draw(axis) for axis in axes] for _ in range(_SAMPLE))
            if not any(any(valid(point, _COMMON_CLUSTERS)) for point in sample):
                return
        taken = set(_COMMON_CLUSTERS)
        existing = (x for x in itertools.product(*axes) if any(valid(x, _COMMON_CLUSTERS)))
        for number, point in enumerate(existing):
            every = thorough or number < _ALL_CLUSTERS_EVERY or number % _ALL_CLUSTERS_EVERY == 0
            kernels = list(valid(point, _CLUSTERS if every else sorted(taken)))
            taken.update(kernel.cluster for kernel in kernels)
            # Older kernels accept every cluster shape because they ignore it.
            yield from kernels[:1] if len(kernels) == len(_CLUSTERS) else kernels

    def variants(self, algo_id: int, splits: Sequence[int]) -> list[Variant]:
        reductions = [(1, 0)]
        if self.capability(algo_id, Capability.SPLITK_SUPPORT)[0]:
            mask = self.capability(algo_id, Capability.REDUCTION_SCHEME_MASK)[0]
            reductions += itertools.product(splits, [red for red in _REDUCTIONS if red & mask])
        swizzles = (0, 1) if self.capability(algo_id, Capability.CTA_SWIZZLING_SUPPORT)[0] else (0,)
        return [Variant(*reduction, swizzle) for reduction in reductions for swizzle in swizzles]
