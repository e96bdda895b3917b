"""The kernels that fit a class of like problems. Listing them takes a second, so they are kept.

One that does not fit a problem of its class is vetted away, and one that is missed is only not
searched. `all` does not use them.
"""

import math

import numpy as np

from kernelsweep.base.cache import cached, digest
from kernelsweep.libraries.candidates import Integers
from kernelsweep.libraries.cublaslt.candidates import as_array
from kernelsweep.libraries.cublaslt.space import Config, Space
from kernelsweep.libraries.lt import LEAST_ALIGNMENT
from kernelsweep.ops.gemm import Gemm

_FORMAT = 1
"""In the file's name. It holds the fields of each `Config` as 32-bit integers."""
_MOST_POINTS_LISTED_AGAIN = 256


def _class_of(gemm: Gemm) -> list[object]:
    def alignment(elements: int, x: str) -> int:
        return math.gcd(elements * getattr(gemm.types, x).size, LEAST_ALIGNMENT)

    sizes = [(min(size, 2), alignment(size, "a")) for size in (gemm.m, gemm.n, gemm.k)]
    layouts = [
        (alignment(at.ld, x), alignment(at.stride * (gemm.batch > 1), x), at.stride >= 2**31)
        for x, at in gemm.layouts.items()
    ]
    types, batch = [dtype.name for dtype in gemm.types], (gemm.batch > 1, gemm.batch_mode)
    return [types, gemm.trans, vars(gemm.epilogue), batch, sizes, layouts]


class KnownKernels:
    def __init__(self, build: str, device_model: str, driver: str) -> None:
        self._environment = build, device_model, driver
        self._by_class: dict[str, Integers] = {}

    def of(self, gemm: Gemm, space: Space) -> dict[int, Integers]:
        """By algorithm, for those that have any."""
        name = f"{digest(self._environment, _class_of(gemm))}.kernels{_FORMAT}"
        if name not in self._by_class:
            self._by_class[name] = _stored(name, space)
        known, found = self._by_class[name], {}
        for algo_id in space.ids():
            kernels = known[known[:, 0] == algo_id]
            # Algorithms for skinny problems have limits of their own, and are quick to list.
            if not len(kernels) and space.points(algo_id) <= _MOST_POINTS_LISTED_AGAIN:
                kernels = as_array(list(space.kernels(algo_id)))
            if len(kernels):
                found[algo_id] = kernels
        return found


def _stored(name: str, space: Space) -> Integers:
    def make() -> bytes:
        kernels = [each for x in space.ids() for each in space.kernels(x, thorough=False)]
        return as_array(kernels).tobytes()

    content = cached(name, make).read_bytes()
    if len(content) % (4 * len(Config._fields)):
        content = make()
    return np.frombuffer(content, np.int32).reshape(-1, len(Config._fields))
