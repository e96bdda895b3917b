"""oneDNN 3's matmul on the CPU: each implementation is a solution.

oneDNN is row-major, so it computes D^T = op(B)^T op(A)^T: B is its source and A its weights.
"""

import ctypes
import functools
import importlib.metadata
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np

from kernelsweep.devices.base import Device, Launch
from kernelsweep.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.base import (
    WORKSPACE,
    Addresses,
    Catalogue,
    Library,
    LibrarySpec,
    Solution,
)
from kernelsweep.libraries.gemms import plain_gemm
from kernelsweep.libraries.numpy_blas import host_operand
from kernelsweep.libraries.shared_object import SharedObject
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.gemm import Gemm

REFERENCE_FLOPS = 10_000_000
"""`ref` implementations are 400 to 10,000 times slower than the best, so they stop here."""

_SONAME = "libdnnl.so.3"
_TYPES = {"f16": 1, "bf16": 2, "f32": 3, "i32": 4, "i8": 5, "f64": 7}
_TYPES |= {"f8_e5m2": 9, "f8_e4m3": 10}
_STATUSES = {1: "out_of_memory", 2: "invalid_arguments", 3: "unimplemented", 5: "runtime_error"}
_UNIMPLEMENTED = 3
_CPU_ENGINE = _IN_ORDER = _USER_SCRATCHPAD = 1
_QUERY_NAME, _QUERY_SCRATCHPAD = 8, 136
_SOURCE, _DESTINATION, _WEIGHTS, _SCRATCHPAD, _SCALES = 1, 17, 33, 80, 4096
_Dims = ctypes.c_int64 * 12

_SIGNATURES: dict[str, list[Any]] = {
    "set_primitive_cache_capacity": [c_int],
    "engine_create": [c_void_p, c_int, c_size_t],
    "stream_create": [c_void_p, c_void_p, ctypes.c_uint],
    "stream_wait": [c_void_p],
    "memory_desc_create_with_strides": [c_void_p, c_int, c_void_p, c_int, c_void_p],
    "memory_create": [c_void_p] * 4,
    "primitive_attr_create": [c_void_p],
    "primitive_attr_set_scratchpad_mode": [c_void_p, c_int],
    "primitive_attr_set_scales_mask": [c_void_p, c_int, c_int],
    "primitive_attr_set_post_ops": [c_void_p] * 2,
    "post_ops_create": [c_void_p],
    "post_ops_append_sum": [c_void_p, c_float, ctypes.c_int32, c_int],
    "matmul_primitive_desc_create": [c_void_p] * 7,
    "primitive_desc_query": [c_void_p, c_int, c_int, c_void_p],
    "primitive_create": [c_void_p] * 2,
    "primitive_execute": [c_void_p, c_void_p, c_int, c_void_p],
    **{
        f"{kind}_destroy": [c_void_p]
        for kind in (
            "memory_desc",
            "memory",
            "primitive_attr",
            "post_ops",
            "primitive_desc",
            "primitive",
        )
    },
}


class _Argument(ctypes.Structure):
    _fields_ = (("kind", c_int), ("memory", c_void_p))


def _failure(status: int) -> Exception:
    name = f"dnnl_{_STATUSES.get(status, status)}"
    return UnsupportedError(name) if status == _UNIMPLEMENTED else LibraryError(name)


def installed_path() -> str:
    try:
        files = importlib.metadata.files("onednn-cpu-gomp") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    return next((str(file.locate()) for file in files if file.name == _SONAME), _SONAME)


class OneDnn(Library):
    variables = ("ONEDNN_", "DNNL_")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        self.api = SharedObject(spec.path or installed_path(), "dnnl_", _SIGNATURES, _failure)
        raw = self.api.raw
        raw.dnnl_version.restype = ctypes.POINTER(c_int * 3)
        raw.dnnl_memory_desc_get_size.restype = c_size_t
        self.version = "oneDNN " + ".".join(map(str, raw.dnnl_version().contents))
        self.build = self.api.digest
        # With the cache on, listing after a primitive was created repeats the list.
        self.api.set_primitive_cache_capacity(0)
        self.engine = self.api.create("engine_create", _CPU_ENGINE, 0)
        self.stream = self.api.create("stream_create", self.engine, _IN_ORDER)

    def open(self, problem: Problem) -> Catalogue:
        problem = plain_gemm(problem, "oneDNN")
        a, b, c, d, compute = problem.types
        if not {a.name, b.name, d.name} <= _TYPES.keys() or c is not d or compute.name == "f16":
            raise UnsupportedError(f"oneDNN has no matmul for {problem.types}")
        if problem.batch_mode == "pointers":
            raise UnsupportedError("oneDNN takes no arrays of pointers")
        if problem.k == 0:
            raise UnsupportedError("with k = 0, oneDNN may do nothing and leave D as it was")
        return _Matmuls(self, problem)


class _Matmuls(Catalogue):
    def __init__(self, library: OneDnn, gemm: Gemm) -> None:
        self._library, self._api, self._gemm = library, library.api, gemm
        self._owned = ExitStack()
        self._primitive = functools.cache(self._create_primitive)
        self._memory = functools.cache(self._create_memory)
        self._layouts = {
            _SOURCE: self._operand("b", gemm.trans[1]),
            _WEIGHTS: self._operand("a", gemm.trans[0]),
            _DESTINATION: self._operand(gemm.output, "N"),
        }
        self._scale_layout = self._layout((1,), (1,), "f32")

    def close(self) -> None:
        self._owned.close()

    def _own(self, kind: str, function: str, *arguments: object) -> c_void_p:
        handle = self._api.create(function, *arguments)
        self._owned.callback(getattr(self._api, f"{kind}_destroy"), handle)
        return handle

    def _layout(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> int:
        arguments = len(shape), _Dims(*shape), _TYPES[dtype], _Dims(*strides)
        try:
            layout = self._own("memory_desc", "memory_desc_create_with_strides", *arguments)
        except LibraryError as error:
            raise UnsupportedError(f"{error}: oneDNN cannot describe this type or layout") from None
        return int(layout.value or 0)

    def _operand(self, x: str, trans: str) -> int:
        tensor = self._gemm.tensor(x)
        batch, columns, rows = tensor.shape
        stride, ld, _ = tensor.strides
        shape: tuple[int, ...]
        strides: tuple[int, ...]
        shape, strides = ((columns, rows), (ld, 1)) if trans == "N" else ((rows, columns), (1, ld))
        if self._gemm.batch != 1:
            shape, strides = (batch, *shape), (stride or ld * columns, *strides)
        return self._layout(shape, strides, tensor.dtype.name)

    def _implementations(self, scaled: bool, beta: float) -> Iterator[tuple[str, c_void_p]]:
        """Each name with a descriptor that is valid until the next one is taken."""
        api = self._api
        attributes = self._own("primitive_attr", "primitive_attr_create")
        api.primitive_attr_set_scratchpad_mode(attributes, _USER_SCRATCHPAD)
        if scaled:
            api.primitive_attr_set_scales_mask(attributes, _WEIGHTS, 0)
        if beta != 0:
            post_ops = self._own("post_ops", "post_ops_create")
            api.post_ops_append_sum(post_ops, beta, 0, 0)
            api.primitive_attr_set_post_ops(attributes, post_ops)
        source, weights, destination = self._layouts.values()
        arguments = self._library.engine, source, weights, None, destination, attributes
        descriptor = self._own("primitive_desc", "matmul_primitive_desc_create", *arguments)
        seen: list[str] = []
        while True:
            text = ctypes.c_char_p()
            api.primitive_desc_query(descriptor, _QUERY_NAME, 0, byref(text))
            name = (text.value or b"").decode()
            seen.append(name)
            yield name if seen.count(name) == 1 else f"{name}#{seen.count(name)}", descriptor
            if api.raw.dnnl_primitive_desc_next_impl(descriptor):
                return

    def _own_attributes(self) -> tuple[bool, float]:
        beta = self._gemm.beta
        return self._gemm.alpha != 1, 2 if isinstance(beta, str) else beta.real

    def heuristic(self) -> list[str]:
        names = [name for name, _ in self._implementations(*self._own_attributes())]
        if self._gemm.flops < REFERENCE_FLOPS:
            return names
        if "ref" in names[0]:
            raise UnsupportedError(f"oneDNN picks {names[0]}, which is too slow above 10 MFLOP")
        return [name for name in names if "ref" not in name]

    def _create_primitive(self, name: str, scaled: bool, beta: float) -> tuple[c_void_p, int, int]:
        """With its scratchpad's layout and size."""
        for found, descriptor in self._implementations(scaled, beta):
            if found == name:
                layout = c_void_p()
                self._api.primitive_desc_query(descriptor, _QUERY_SCRATCHPAD, 0, byref(layout))
                primitive = self._own("primitive", "primitive_create", descriptor)
                size = self._api.raw.dnnl_memory_desc_get_size(layout)
                return primitive, int(layout.value or 0), size
        raise UnsupportedError(f"oneDNN does not offer {name} for this problem, alpha and beta")

    def _create_memory(self, layout: int, address: int) -> c_void_p:
        return self._own("memory", "memory_create", layout, self._library.engine, address)

    def prepare(self, name: str) -> Solution:
        # alpha and beta are part of a primitive, and the checks vary them.
        sizes = [self._primitive(name, *self._own_attributes())[2]]
        for scaled, beta in ((False, 0), (False, 1), (False, 2), (True, 0), (True, 1), (True, 2)):
            try:
                sizes.append(self._primitive(name, scaled, beta)[2])
            except UnsupportedError:
                continue
        bind: Callable[[Addresses, Scalars], Launch] = functools.partial(self._bind, name)
        return Solution(bind, workspace=max(sizes), capturable=False)

    def _bind(self, name: str, addresses: Addresses, scalars: Scalars) -> Launch:
        gemm, api, stream = self._gemm, self._api, self._library.stream
        alpha, beta = c_float(scalars["alpha"].real), scalars["beta"].real
        primitive, scratchpad, scratchpad_size = self._primitive(name, alpha.value != 1, beta)
        places = {_SOURCE: "b", _WEIGHTS: "a", _DESTINATION: gemm.output}
        memories = [(k, self._memory(self._layouts[k], addresses[x])) for k, x in places.items()]
        if scratchpad_size:
            memories.append((_SCRATCHPAD, self._memory(scratchpad, addresses[WORKSPACE])))
        if alpha.value != 1:
            scale = self._memory(self._scale_layout, ctypes.addressof(alpha))
            memories.append((_SCALES | _WEIGHTS, scale))
        arguments = (_Argument * len(memories))(*(_Argument(*each) for each in memories))
        # The sum post-op adds to D in place, so a caller with a separate C pays for a copy.
        copies = beta != 0 and not gemm.c_equals_d
        operands = [host_operand(gemm, x, addresses) for x in "dc"] if copies else []

        def launch(_keep_alive: object = alpha) -> None:
            if copies:
                np.copyto(operands[0], operands[1])
            api.primitive_execute(primitive, stream, len(memories), arguments)
            api.stream_wait(stream)

        return launch
