"""GEMM on cuBLASLt."""

import ctypes
import functools
from contextlib import ExitStack
from ctypes import byref, c_int, c_int64, c_uint64, c_void_p

import numpy as np

from kernelsweep.data.dtypes import Array, Scalar
from kernelsweep.devices.base import Device, Launch
from kernelsweep.devices.gpu import Gpu
from kernelsweep.errors import UnsupportedError
from kernelsweep.libraries.base import (
    WORKSPACE,
    Addresses,
    Catalogue,
    Library,
    LibrarySpec,
    Solution,
)
from kernelsweep.libraries.cublaslt import api as lt
from kernelsweep.libraries.cublaslt.space import Config, Space, split_counts
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.gemm import Gemm

_HEURISTIC_COUNT = 32
# The library reports an alignment per algorithm, not per kernel, and picks kernels on the
# assumption of aligned pointers. One vector load is the least that a caller can rely on.
_LEAST_ALIGNMENT = 16


class CublasLt(Library):
    variables = ("CUBLAS", "NVIDIA_TF32_OVERRIDE")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        assert isinstance(device, Gpu)
        self.device = device
        self.api = lt.load(spec.path)
        number = self.api.raw.cublasLtGetVersion()
        self.version = f"cuBLASLt {number // 10000}.{number // 100 % 100}.{number % 100}"
        self.build = self.api.digest
        self.handle = self.api.create("Create")

    def open(self, problem: Problem) -> Catalogue:
        if not isinstance(problem, Gemm):
            raise UnsupportedError(f"cuBLASLt has no {problem.op}")
        if any(dtype.name not in lt.DATA_TYPES for dtype in problem.types):
            raise UnsupportedError(f"cuBLASLt has no type for {problem.types}")
        if 0 in (problem.m, problem.n, problem.batch):
            # Its algorithms then launch an empty grid, which fails, or take a batch of 0 for 1.
            raise UnsupportedError("cuBLASLt's algorithms do not take an empty output")
        return _Matmuls(self, problem)


class _Matmuls(Catalogue):
    def __init__(self, library: CublasLt, gemm: Gemm) -> None:
        self._library, self._api, self._gemm = library, library.api, gemm
        self._owned = ExitStack()
        self._pointer_array = functools.cache(self._upload_pointer_array)
        self._scalar = functools.lru_cache(16)(self._make_scalar)
        self._alignment = functools.cache(self._read_alignment)
        types = gemm.types
        uses_tf32 = "tf32" in (types.a.name, types.b.name)
        compute = lt.COMPUTE_TYPES["tf32" if uses_tf32 else types.compute.name]
        *stored, scale = (lt.DATA_TYPES[dtype.name] for dtype in types)
        self._descriptor = self._create(
            "MatmulDesc",
            (compute, scale),
            {
                lt.DESC_TRANSA: c_int(lt.OPERATIONS[gemm.trans[0]]),
                lt.DESC_TRANSB: c_int(lt.OPERATIONS[gemm.trans[1]]),
            },
        )
        self._layouts = [self._layout(x, dtype) for x, dtype in zip("abcd", stored, strict=True)]
        if gemm.c_equals_d:
            self._layouts[3] = self._layouts[2]
        problem = (self._descriptor, *self._layouts)
        self._space = Space(self._api, library.handle, (compute, scale, *stored), problem)

    def close(self) -> None:
        self._owned.close()

    def _create(
        self,
        kind: str,
        arguments: tuple[int, ...],
        attributes: dict[int, c_int | c_int64 | c_uint64],
    ) -> c_void_p:
        handle = self._api.create(f"{kind}Create", *arguments)
        self._owned.callback(getattr(self._api, f"{kind}Destroy"), handle)
        for number, value in attributes.items():
            setter = getattr(self._api, f"{kind}SetAttribute")
            setter(handle, number, byref(value), ctypes.sizeof(value))
        return handle

    def _layout(self, x: str, dtype: int) -> c_void_p:
        gemm, at = self._gemm, self._gemm.layouts[x]
        attributes: dict[int, c_int | c_int64 | c_uint64] = {
            lt.LAYOUT_BATCH_COUNT: c_int(gemm.batch)
        }
        if gemm.batch_mode == "pointers":
            attributes[lt.LAYOUT_BATCH_MODE] = c_int(lt.BATCH_MODE_POINTER_ARRAY)
        elif gemm.batch > 1:
            attributes[lt.LAYOUT_BATCH_STRIDE] = c_int64(at.stride)
        return self._create("MatrixLayout", (dtype, at.rows, at.columns, at.ld), attributes)

    @functools.cached_property
    def _heuristic(self) -> dict[str, lt.HeuristicResult]:
        limit = c_uint64(self._gemm.workspace)
        preference = self._create("MatmulPreference", (), {lt.PREF_MAX_WORKSPACE: limit})
        results, count = (lt.HeuristicResult * _HEURISTIC_COUNT)(), c_int()
        problem = self._library.handle, self._descriptor, *self._layouts
        self._api.MatmulAlgoGetHeuristic(*problem, preference, len(results), results, byref(count))
        found: dict[str, lt.HeuristicResult] = {}
        for result in results[: count.value]:
            found.setdefault(str(self._space.config(result.algo)), result)
        if not found:
            raise UnsupportedError("cuBLASLt's heuristic finds no solution")
        return found

    def heuristic(self) -> list[str]:
        return list(self._heuristic)

    def all(self) -> list[str]:
        gemm = self._gemm
        splits = split_counts(gemm.m, gemm.n, gemm.batch, self._library.device.multiprocessors)
        configs = self._space.configs(gemm.workspace, splits)
        return [*self._heuristic, *map(str, configs)]

    def prepare(self, name: str) -> Solution:
        config = Config.parse(name)
        workspace: int | None
        if listed := self._heuristic.get(name):
            algo, workspace = listed.algo, listed.workspace
        else:
            algo = self._space.algo(config)
            workspace = self._space.workspace(algo)
        if workspace is None:
            raise UnsupportedError("cublasLtMatmulAlgoCheck rejects it for this problem")
        bind = functools.partial(self._bind, algo, workspace)
        return Solution(bind, workspace, self._alignment(config.id))

    def _read_alignment(self, algo_id: int) -> dict[str, int]:
        alignment = {}
        for x in "abcd":
            needed = self._space.capability(algo_id, lt.Capability[f"MIN_ALIGNMENT_{x.upper()}"])
            alignment[x] = max(_LEAST_ALIGNMENT, *needed)
        if self._gemm.c_equals_d:
            alignment["c"] = max(alignment["c"], alignment["d"])
        return alignment

    def _make_scalar(self, value: Scalar) -> Array:
        return self._gemm.types.compute.scalar(value)

    def _upload_pointer_array(self, x: str, address: int) -> int:
        # Backwards for every operand: the answer is the same, unless a solution assumes a stride.
        step = self._gemm.layouts[x].stride * self._gemm.tensor(x).dtype.size
        pointers = address + step * np.arange(self._gemm.batch - 1, -1, -1, dtype=np.int64)
        buffer = self._library.device.allocate(pointers.nbytes)
        self._owned.callback(buffer.free)
        self._library.device.upload(buffer.address, pointers)
        return buffer.address

    def _bind(
        self, algo: ctypes.Array[c_uint64], workspace: int, addresses: Addresses, scalars: Scalars
    ) -> Launch:
        names = ("a", "b", "c", self._gemm.output)
        a, b, c, d = (
            self._pointer_array(x, addresses[x])
            if self._gemm.batch_mode == "pointers"
            else addresses[x]
            for x in names
        )
        layout_a, layout_b, layout_c, layout_d = self._layouts
        alpha, beta = (self._scalar(scalars[x]).tobytes() for x in ("alpha", "beta"))
        return functools.partial(
            self._api.Matmul,
            *(self._library.handle, self._descriptor),
            *(alpha, a, layout_a, b, layout_b, beta, c, layout_c, d, layout_d),
            *(algo, addresses[WORKSPACE], workspace, self._library.device.stream),
        )
