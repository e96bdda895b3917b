"""What cuBLASLt and hipBLASLt have in common: describing a GEMM, the heuristic, and the launch."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from ctypes import c_int32, c_int64, c_uint64
from typing import Any, ClassVar

import numpy as np

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.data.dtypes import F4, Scalar
from kernelsweep.devices.base import Launch
from kernelsweep.devices.gpu import Gpu
from kernelsweep.libraries.base import WORKSPACE, Addresses, Catalogue
from kernelsweep.libraries.block_scales import require_block_scales, vendor_layout
from kernelsweep.libraries.gemms import any_gemm
from kernelsweep.libraries.scale_copies import ScaleCopies
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.contraction.blocks import MX
from kernelsweep.ops.contraction.epilogue import NONE

Handle = Any
Value = c_int32 | c_int64 | c_uint64

# Both libraries pick kernels on the assumption of aligned pointers. One vector load is the least
# that a caller can rely on.
LEAST_ALIGNMENT = 16
# These numbers are the same in both headers.
EPILOGUE_BIAS, BATCH_MODE_POINTER_ARRAY = 4, 1
SCALE_MODES = {MX: 2, "vector": 3, "1x128": 4, "128x128": 5}


class LtApi(ABC):
    """One library's calls. Objects and attributes have the headers' names, less the prefix."""

    name: ClassVar[str]
    data_types: ClassVar[Mapping[str, Any]]
    compute_types: ClassVar[Mapping[str, Any]]
    operations: ClassVar[Mapping[str, int]]
    activations: ClassVar[Mapping[str, int]]

    @abstractmethod
    def create(self, kind: str, *arguments: object) -> Handle:
        """`kind` is MatmulDesc, MatrixLayout or MatmulPreference."""

    @abstractmethod
    def set(self, kind: str, handle: Handle, attribute: str, value: Value) -> None: ...

    @abstractmethod
    def destroy(self, kind: str, handle: Handle) -> None: ...

    @abstractmethod
    def heuristic(self, problem: tuple[Handle, ...], preference: Handle, count: int) -> list[Any]:
        """Up to `count` results. `problem` is the descriptor and the four layouts."""

    def scale_attributes(self, x: str, address: int, kind: str) -> dict[str, Value]:
        """For the scale of operand `x`, which is A, B or D."""
        number = SCALE_MODES.get(kind)
        mode = {f"MATMUL_DESC_{x}_SCALE_MODE": c_int32(number)} if number else {}
        return {**mode, f"MATMUL_DESC_{x}_SCALE_POINTER": c_uint64(address)}

    @abstractmethod
    def matmul(self, *arguments: object) -> Launch:
        """The library's Matmul, bound to all its arguments after the handle."""


class LtMatmuls(Catalogue):
    def __init__(self, api: LtApi, device: Gpu, problem: Problem) -> None:
        self._api, self._device = api, device
        self.gemm = gemm = any_gemm(problem, api.name)
        self._require_support()
        self._pointer_array = functools.cache(self._upload_pointer_array)
        self._scalar = functools.lru_cache(16)(self._pack_scalar)
        # A descriptor holds the epilogue's addresses, so each set of them needs its own.
        self._descriptor = functools.cache(self._describe)
        self._preference = functools.cache(self._prefer)
        self._vectors = [tensor.name for tensor in gemm.epilogue_tensors]
        self._scale_copies = {
            f"scale_{x}": ScaleCopies(device, gemm.tensor(f"scale_{x}"), layout, self._allocate)
            for x in gemm.blocks
            if (layout := vendor_layout(gemm, x, amd=device.info.kind == "hip"))
        }

        uses_tf32 = "tf32" in (gemm.types.a.name, gemm.types.b.name)
        self.compute_type = api.compute_types["tf32" if uses_tf32 else gemm.types.compute.name]
        *self.stored_types, self.scale_type = (api.data_types[t.name] for t in gemm.types)
        self._layouts = [
            self._layout(*pair) for pair in zip("abcd", self.stored_types, strict=True)
        ]
        if gemm.c_equals_d:
            self._layouts[3] = self._layouts[2]
        # The heuristic reads no vector, but goes by whether its address is given and aligned.
        stand_ins = tuple(self._allocate(1) for _ in self._vectors)
        self.problem = (self._descriptor(stand_ins), *self._layouts)

    def _require_support(self) -> None:
        api, gemm = self._api, self.gemm
        if any(dtype.name not in api.data_types for dtype in gemm.types):
            raise UnsupportedError(f"{api.name} has no type for {gemm.types}")
        if gemm.epilogue.activation not in (NONE, *api.activations):
            raise UnsupportedError(f"{api.name} has no activation {gemm.epilogue.activation}")
        if gemm.blocks or F4 in gemm.types:
            require_block_scales(gemm, api.name, self._device.compiler.chip)
        if gemm.batch > 1 and "vector" in (gemm.epilogue.scale_a, gemm.epilogue.scale_b):
            raise UnsupportedError(f"{api.name} is not run with vector scales over a batch")
        if 0 in (gemm.m, gemm.n, gemm.batch):
            # They then launch an empty grid, which fails, or refuse a batch of 0, or take it for 1.
            raise UnsupportedError(f"{api.name}'s algorithms do not take an empty output")

    def ask_heuristic(self, count: int, extra_workspace: int = 0) -> list[Any]:
        preference = self._preference(self.gemm.workspace + extra_workspace)
        return self._api.heuristic(self.problem, preference, count)

    def _prefer(self, workspace: int) -> Handle:
        limit = {"MATMUL_PREF_MAX_WORKSPACE_BYTES": c_uint64(workspace)}
        return self._create("MatmulPreference", (), limit)

    def least_alignment(self) -> dict[str, int]:
        return {tensor.name: LEAST_ALIGNMENT for tensor in self.gemm.tensors}

    def _create(
        self, kind: str, arguments: tuple[object, ...], attributes: Mapping[str, Value]
    ) -> Handle:
        handle = self._api.create(kind, *arguments)
        self.owned.callback(self._api.destroy, kind, handle)
        for attribute, value in attributes.items():
            try:
                self._api.set(kind, handle, attribute, value)
            except UnsupportedError as error:
                raise UnsupportedError(f"{error} for {attribute}") from None
        return handle

    def _layout(self, x: str, dtype: object) -> Handle:
        gemm, at = self.gemm, self.gemm.layouts[x]
        attributes: dict[str, Value] = {"MATRIX_LAYOUT_BATCH_COUNT": c_int32(gemm.batch)}
        if gemm.batch_mode == "pointers":
            attributes["MATRIX_LAYOUT_BATCH_MODE"] = c_int32(BATCH_MODE_POINTER_ARRAY)
        elif gemm.batch > 1:
            attributes["MATRIX_LAYOUT_STRIDED_BATCH_OFFSET"] = c_int64(at.stride)
        return self._create("MatrixLayout", (dtype, at.rows, at.columns, at.ld), attributes)

    def _describe(self, vector_addresses: tuple[int, ...]) -> Handle:
        api, epilogue = self._api, self.gemm.epilogue
        attributes: dict[str, Value] = {
            f"MATMUL_DESC_TRANS{x}": c_int32(api.operations[op])
            for x, op in zip("AB", self.gemm.trans, strict=True)
        }
        fused = api.activations.get(epilogue.activation, 0)
        if epilogue.bias != NONE:
            fused |= EPILOGUE_BIAS
            attributes["MATMUL_DESC_BIAS_DATA_TYPE"] = c_int32(api.data_types[epilogue.bias])
        if fused:
            attributes["MATMUL_DESC_EPILOGUE"] = c_int32(fused)
        for name, address in zip(self._vectors, vector_addresses, strict=True):
            if name == "bias":
                attributes["MATMUL_DESC_BIAS_POINTER"] = c_uint64(address)
            else:
                kind = getattr(epilogue, name)
                attributes |= api.scale_attributes(name[-1].upper(), address, kind)
        return self._create("MatmulDesc", (self.compute_type, self.scale_type), attributes)

    def _pack_scalar(self, value: Scalar) -> bytes:
        # Padded, since hipBLASLt reads a float from alpha whatever its type.
        return self.gemm.types.compute.scalar(value).tobytes().ljust(16, b"\0")

    def _allocate(self, nbytes: int) -> int:
        buffer = self._device.allocate(nbytes)
        self.owned.callback(buffer.free)
        return buffer.address

    def _upload_pointer_array(self, x: str, address: int) -> int:
        # Backwards for every operand: the answer is the same, unless a solution assumes a stride.
        step = self.gemm.layouts[x].stride * self.gemm.tensor(x).dtype.size
        pointers = address + step * np.arange(self.gemm.batch - 1, -1, -1, dtype=np.int64)
        array = self._allocate(pointers.nbytes)
        self._device.upload(array, pointers)
        return array

    def bind(self, algo: object, workspace: int, addresses: Addresses, scalars: Scalars) -> Launch:
        by_pointers = self.gemm.batch_mode == "pointers"
        a, b, c, d = (
            self._pointer_array(x, addresses[x]) if by_pointers else addresses[x]
            for x in ("a", "b", "c", self.gemm.output)
        )
        layout_a, layout_b, layout_c, layout_d = self._layouts
        alpha, beta = (self._scalar(scalars[x]) for x in ("alpha", "beta"))
        copies = {name: each.updated(addresses[name]) for name, each in self._scale_copies.items()}
        return self._api.matmul(
            self._descriptor(tuple(copies.get(name, addresses[name]) for name in self._vectors)),
            *(alpha, a, layout_a, b, layout_b, beta, c, layout_c, d, layout_d),
            *(algo, addresses[WORKSPACE], workspace, self._device.stream),
        )
