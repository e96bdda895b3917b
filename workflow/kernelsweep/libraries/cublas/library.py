"""A grouped GEMM as one call of cublasGemmGroupedBatchedEx."""

import functools
import itertools

import numpy as np

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.base import Device, Launch
from kernelsweep.libraries.base import (
    WORKSPACE,
    Addresses,
    Catalogue,
    Library,
    LibrarySpec,
    Solution,
)
from kernelsweep.libraries.cublas import api
from kernelsweep.libraries.cublaslt.api import CublasLtApi
from kernelsweep.libraries.lt import LEAST_ALIGNMENT
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.grouped_gemm import GroupedGemm


class Cublas(Library):
    variables = ("CUBLAS", "NVIDIA_TF32_OVERRIDE")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        self.calls = api.load(spec.path)
        self.version, self.build = f"cuBLAS {api.version(self.calls)}", self.calls.digest
        self.handle = self.calls.create("Create_v2")

    def open(self, problem: Problem) -> Catalogue:
        if not isinstance(problem, GroupedGemm):
            raise UnsupportedError(f"cuBLAS is run only on grouped_gemm, not on {problem.op}")
        if max(problem.m, problem.k) >= 2**31:
            raise UnsupportedError("cuBLAS's grouped call is run on sizes that fit 32 bits")
        _require_alignment(problem)
        return _GroupedCalls(self, problem)


def _require_alignment(problem: GroupedGemm) -> None:
    """By cuBLAS's manual. It cannot see the addresses, so it goes by k, and would fault."""
    if problem.dtype.size > 2:
        return
    needed = next(n for n in (16, 4, 2) if problem.k * problem.dtype.size % n == 0)
    for run in problem.runs:
        if problem.offsets(run)["y"] % needed:
            cause = f"with k = {problem.k}, cuBLAS needs each matrix aligned to {needed} bytes"
            raise UnsupportedError(f"{cause}, and group {run.group}'s part of y is not")


class _GroupedCalls(Catalogue):
    """What cuBLAS calls a group is a batch of products of one size."""

    def __init__(self, library: Cublas, problem: GroupedGemm) -> None:
        self._library, self._problem = library, problem
        self._pointers = functools.cache(self._upload_pointers)
        self._batches = {"by_group": [[run] for run in problem.runs]}
        ordered = sorted(problem.runs, key=lambda run: -run.tokens)
        merged = [list(runs) for _, runs in itertools.groupby(ordered, lambda run: run.tokens)]
        if len(merged) < len(ordered):
            self._batches["by_size"] = merged

    def heuristic(self) -> list[str]:
        return list(self._batches)

    def prepare(self, name: str) -> Solution:
        if name not in self._batches:
            raise UnsupportedError(f"cuBLAS has {' and '.join(self._batches)} for this problem")
        return Solution(
            functools.partial(self._bind, name),
            # It does not say what it needs, so it is lent all that the problem allows.
            self._problem.workspace,
            dict.fromkeys("xwy", LEAST_ALIGNMENT),
            # The sizes are on the host, and a graph could keep the address of cuBLAS's own copy.
            capturable=False,
        )

    def _upload_pointers(self, name: str, tensor: str, address: int) -> int:
        runs = itertools.chain(*self._batches[name])
        pointers = np.array([address + self._problem.offsets(x)[tensor] for x in runs], np.uint64)
        buffer = self._library.device.allocate(pointers.nbytes)
        self.owned.callback(buffer.free)
        self._library.device.upload(buffer.address, pointers)
        return buffer.address

    def _bind(self, name: str, addresses: Addresses, _scalars: Scalars) -> Launch:
        problem, batches = self._problem, self._batches[name]
        calls, handle, stream = (
            self._library.calls,
            self._library.handle,
            self._library.device.stream,
        )
        stored, compute = problem.dtype, problem.gemm(1).types.compute

        def each(values: int | list[int]) -> bytes:
            return np.full(len(batches), values, np.int32).tobytes()

        def matrices(tensor: str, ld: int) -> tuple[object, ...]:
            pointers = self._pointers(name, tensor, addresses[tensor])
            return pointers, CublasLtApi.data_types[stored.name], each(ld)

        alpha, beta = (compute.scalar(value).tobytes() * len(batches) for value in (1, 0))
        arguments = (
            *(each(CublasLtApi.operations[op]) for op in "TN"),
            *(each(problem.m), each([runs[0].tokens for runs in batches]), each(problem.k)),
            *(alpha, *matrices("w", problem.k), *matrices("x", problem.k)),
            *(beta, *matrices("y", problem.m)),
            *(len(batches), each([len(runs) for runs in batches])),
            CublasLtApi.compute_types[compute.name],
        )

        def launch() -> None:
            # In this order, since setting the stream drops the workspace.
            calls.SetStream_v2(handle, stream)
            calls.SetWorkspace_v2(handle, addresses[WORKSPACE], problem.workspace)
            calls.GemmGroupedBatchedEx(handle, *arguments)

        return launch
