"""oneDNN 3's C API, with one CPU engine and stream."""

import ctypes
import importlib.metadata
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from typing import Any

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.onednn.calls import Binary, Eltwise, PostOp, Sum
from kernelsweep.libraries.shared_object import SharedObject

REFERENCE_FLOPS = 10_000_000
"""`ref` implementations are 400 to 10,000 times slower than the best, so they stop here."""

TYPES = {"f16": 1, "bf16": 2, "f32": 3, "i32": 4, "i8": 5, "f64": 7, "f8_e5m2": 9, "f8_e4m3": 10}
_MOST_DIMS = 12
Dims = ctypes.c_int64 * _MOST_DIMS

_SONAME = "libdnnl.so.3"
_STATUSES = {1: "out_of_memory", 2: "invalid_arguments", 3: "unimplemented", 5: "runtime_error"}
_UNIMPLEMENTED = 3
_CPU_ENGINE = _IN_ORDER = _USER_SCRATCHPAD = _ANY_FORMAT = 1
_NCHW_4C = 84
_QUERY_NAME, _QUERY_ARGUMENT = 8, 255

_SIGNATURES: dict[str, list[Any]] = {
    "set_primitive_cache_capacity": [c_int],
    "engine_create": [c_void_p, c_int, c_size_t],
    "stream_create": [c_void_p, c_void_p, ctypes.c_uint],
    "stream_wait": [c_void_p],
    "memory_desc_create_with_strides": [c_void_p, c_int, c_void_p, c_int, c_void_p],
    "memory_desc_create_with_tag": [c_void_p, c_int, c_void_p, c_int, c_int],
    "memory_desc_reshape": [c_void_p, c_void_p, c_int, c_void_p],
    "memory_desc_clone": [c_void_p] * 2,
    "memory_create": [c_void_p] * 4,
    "primitive_attr_create": [c_void_p],
    "primitive_attr_set_scratchpad_mode": [c_void_p, c_int],
    "primitive_attr_set_scales_mask": [c_void_p, c_int, c_int],
    "primitive_attr_set_post_ops": [c_void_p] * 2,
    "post_ops_create": [c_void_p],
    "post_ops_append_sum": [c_void_p, c_float, ctypes.c_int32, c_int],
    "post_ops_append_eltwise": [c_void_p, c_int, c_float, c_float],
    "post_ops_append_binary": [c_void_p, c_int, c_void_p],
    "matmul_primitive_desc_create": [c_void_p] * 7,
    "reorder_primitive_desc_create": [c_void_p] * 6,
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


def argument_array(memories: Sequence[tuple[int, c_void_p]]) -> "ctypes.Array[_Argument]":
    return (_Argument * len(memories))(*(_Argument(*each) for each in memories))


def _failure(status: int) -> Exception:
    name = f"dnnl_{_STATUSES.get(status, status)}"
    return UnsupportedError(name) if status == _UNIMPLEMENTED else LibraryError(name)


def installed_path() -> str:
    try:
        files = importlib.metadata.files("onednn-cpu-gomp") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    return next((str(file.locate()) for file in files if file.name == _SONAME), _SONAME)


class Api(SharedObject):
    def __init__(self, path: str | None) -> None:
        super().__init__(path or installed_path(), "dnnl_", _SIGNATURES, _failure)
        self.raw.dnnl_version.restype = ctypes.POINTER(c_int * 3)
        self.raw.dnnl_memory_desc_get_size.restype = c_size_t
        self.raw.dnnl_primitive_desc_query_md.restype = c_void_p
        self.version = tuple(self.raw.dnnl_version().contents)
        # With the cache on, listing after a primitive was created repeats the list.
        self.set_primitive_cache_capacity(0)
        self.engine = self.create("engine_create", _CPU_ENGINE, 0)
        self.stream = self.create("stream_create", self.engine, _IN_ORDER)

    def implementations(self, descriptor: c_void_p) -> Iterator[str]:
        """Each name, while the descriptor stands for that implementation."""
        seen: list[str] = []
        while True:
            text = ctypes.c_char_p()
            self.primitive_desc_query(descriptor, _QUERY_NAME, 0, byref(text))
            name = (text.value or b"").decode()
            seen.append(name)
            yield name if seen.count(name) == 1 else f"{name}#{seen.count(name)}"
            if self.raw.dnnl_primitive_desc_next_impl(descriptor):
                return

    def size(self, layout: c_void_p) -> int:
        return int(self.raw.dnnl_memory_desc_get_size(layout))

    def equal(self, first: c_void_p, second: c_void_p) -> bool:
        return bool(self.raw.dnnl_memory_desc_equal(first, second))

    def execute(self, primitive: c_void_p, arguments: "ctypes.Array[_Argument]") -> None:
        self.primitive_execute(primitive, self.stream, len(arguments), arguments)
        self.stream_wait(self.stream)


class Handles(ExitStack):
    """Creates oneDNN's objects, and destroys them when it is closed."""

    def __init__(self, api: Api) -> None:
        super().__init__()
        self._api = api

    def own(self, kind: str, function: str, *arguments: object) -> c_void_p:
        handle = self._api.create(function, *arguments)
        self.callback(getattr(self._api, f"{kind}_destroy"), handle)
        return handle

    def layout(self, shape: Sequence[int], strides: Sequence[int] | None, dtype: str) -> c_void_p:
        """Without strides, the choice is left to each implementation."""
        if dtype == "i8x4":
            return self._vectorised(shape, strides is None)
        if dtype not in TYPES:
            raise UnsupportedError(f"oneDNN has no type {dtype}")
        function, last = ("tag", _ANY_FORMAT) if strides is None else ("strides", Dims(*strides))
        arguments = len(shape), Dims(*shape), TYPES[dtype], last
        try:
            return self.own("memory_desc", f"memory_desc_create_with_{function}", *arguments)
        except LibraryError as error:
            raise UnsupportedError(f"{error}: oneDNN cannot describe this type or layout") from None

    def _vectorised(self, shape: Sequence[int], free: bool) -> c_void_p:
        """From (..., channels / 4, rows, columns), packed."""
        *outer, vectors, rows, columns = shape
        inner = 4 * vectors, rows, columns
        if free:
            return self.layout((*outer, *inner), None, "i8")
        arguments = 4, Dims(math.prod(outer), *inner), TYPES["i8"], _NCHW_4C
        flat = self.own("memory_desc", "memory_desc_create_with_tag", *arguments)
        return self.own(
            "memory_desc", "memory_desc_reshape", flat, len(shape), Dims(*outer, *inner)
        )

    def wanted_layout(self, descriptor: c_void_p, kind: int) -> c_void_p:
        """A copy, since the descriptor's own is gone with its next implementation."""
        layout = self._api.raw.dnnl_primitive_desc_query_md(descriptor, _QUERY_ARGUMENT, kind)
        return self.own("memory_desc", "memory_desc_clone", layout)

    def attributes(self, scaled: Iterable[int], steps: Iterable[PostOp]) -> c_void_p:
        """`scaled` are the arguments that have a scale."""
        api, attributes = self._api, self.own("primitive_attr", "primitive_attr_create")
        api.primitive_attr_set_scratchpad_mode(attributes, _USER_SCRATCHPAD)
        for kind in scaled:
            api.primitive_attr_set_scales_mask(attributes, kind, 0)
        post_ops = self.own("post_ops", "post_ops_create")
        for step in steps:
            match step:
                case Sum(factor):
                    api.post_ops_append_sum(post_ops, factor, 0, 0)
                case Eltwise():
                    api.post_ops_append_eltwise(post_ops, *step)
                case Binary(algorithm, operand):
                    layout = self.layout(operand.shape, operand.strides, operand.dtype.name)
                    api.post_ops_append_binary(post_ops, algorithm, layout)
        api.primitive_attr_set_post_ops(attributes, post_ops)
        return attributes

    def descriptor(self, primitive: str, *arguments: object) -> c_void_p:
        """Looked up by name, as later builds have more. Arguments but ints must be ctypes'."""
        try:
            function = self._api.raw[f"dnnl_{primitive}_primitive_desc_create"]
        except AttributeError:
            raise UnsupportedError(f"this build of oneDNN has no {primitive}") from None
        descriptor = c_void_p()
        if status := function(byref(descriptor), self._api.engine, *arguments):
            raise UnsupportedError(str(_failure(status)))
        self.callback(self._api.primitive_desc_destroy, descriptor)
        return descriptor

    def memory(self, layout: c_void_p | int, address: int) -> c_void_p:
        return self.own("memory", "memory_create", layout, self._api.engine, address)

    def reorder(self, source: c_void_p, target: c_void_p) -> c_void_p:
        engine = self._api.engine
        arguments = source, engine, target, engine, None
        descriptor = self.own("primitive_desc", "reorder_primitive_desc_create", *arguments)
        return self.own("primitive", "primitive_create", descriptor)
