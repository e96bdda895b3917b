"""The solutions of a `Call`: each implementation, on the problem's layouts or on oneDNN's."""

import ctypes
import functools
from collections.abc import Collection, Iterator
from ctypes import c_void_p
from dataclasses import replace

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.data.tensor import Tensor
from kernelsweep.libraries.base import Catalogue, Solution
from kernelsweep.libraries.onednn.api import REFERENCE_FLOPS, Api, Dims, Handles
from kernelsweep.libraries.onednn.binding import Place, Ready, bind
from kernelsweep.libraries.onednn.calls import Call, tensors_of
from kernelsweep.libraries.onednn.enums import Arg
from kernelsweep.ops.base import Problem

_FREE = "@"


def _is_reference(name: str) -> bool:
    """Anywhere in the name, since `jit_uni_ncsp:conv+ref:any` only wraps one."""
    return "ref" in name


class Primitives(Catalogue):
    def __init__(self, api: Api, problem: Problem, call: Call) -> None:
        if api.version < call.since:
            major, minor = call.since
            raise UnsupportedError(f"oneDNN has {problem.op} from version {major}.{minor} on")
        if not all(tensor.elements for tensor in call.tensors.values()):
            raise UnsupportedError("given an empty tensor, oneDNN does nothing")
        self._api, self._problem, self._call = api, problem, call
        self.owned = self._handles = Handles(api)
        self._free_layouts = {"": ()} | {k and _FREE + k: v for k, v in call.free_layouts.items()}
        self._too_large = call.slow_references and problem.flops >= REFERENCE_FLOPS
        self._ready = functools.cache(self._make_ready)

    def _layout(self, tensor: Tensor, free: Collection[str] = ()) -> c_void_p:
        strides = None if tensor.name in free else tensor.strides
        return self._handles.layout(tensor.shape, strides, tensor.dtype.name)

    def _argument(self, value: object, free: Collection[str]) -> object:
        match value:
            case Tensor():
                return self._layout(value, free)
            case Call():
                return self._describe(value, free)
            case float():
                return ctypes.c_float(value)
            case tuple():
                return Dims(*value)
            case list():
                return (c_void_p * len(value))(*(self._layout(each, free) for each in value))
        return value

    def _describe(self, call: Call, free: Collection[str]) -> c_void_p:
        attributes = self._handles.attributes(call.scales, call.post_ops)
        arguments = [self._argument(value, free) for value in call.arguments]
        return self._handles.descriptor(call.primitive, *arguments, attributes)

    def _implementations(self, suffix: str) -> Iterator[tuple[str, c_void_p]]:
        """Each name with a descriptor that is valid until the next one is taken."""
        descriptor = self._describe(self._call, self._free_layouts[suffix])
        return ((name, descriptor) for name in self._api.implementations(descriptor))

    def heuristic(self) -> list[str]:
        names: list[str] = []
        seen: dict[str, list[list[c_void_p]]] = {}
        refusals = []
        for suffix in self._free_layouts:
            try:
                listed = self._implementations(suffix)
            except UnsupportedError as refusal:
                refusals.append(refusal)
                continue
            for name, descriptor in listed:
                layouts = [self._handles.wanted_layout(descriptor, x) for x in self._call.tensors]
                earlier = seen.setdefault(name, [])
                if _is_reference(name):
                    # A default that is too slow is listed all the same, so that its record says so.
                    wanted = not names or not (earlier or self._too_large)
                else:
                    wanted = not any(all(map(self._api.equal, layouts, x)) for x in earlier)
                if wanted:
                    names.append(name + suffix)
                    earlier.append(layouts)
        if not names:
            raise refusals[0]
        return names

    def _make_ready(self, name: str) -> Ready:
        implementation, mark, free = name.partition(_FREE)
        if mark + free in self._free_layouts:
            for found, descriptor in self._implementations(mark + free):
                if found == implementation:
                    if self._too_large and _is_reference(name):
                        raise UnsupportedError(f"{name} is too slow to run above 10 MFLOP")
                    return self._create(self._call, descriptor, self._free_layouts[mark + free])
        raise UnsupportedError(f"oneDNN does not offer {name} for this problem")

    def _create(self, call: Call, descriptor: c_void_p, free: Collection[str]) -> Ready:
        api, handles = self._api, self._handles
        ours = tensors_of(self._problem)
        written = {name for name, tensor in ours.items() if tensor.role != "in"}
        places = {}
        for kind, tensor in call.tensors.items():
            given = self._layout(replace(tensor, dtype=ours.get(tensor.name, tensor).dtype))
            is_free = tensor.name in free
            wanted = handles.wanted_layout(descriptor, kind) if is_free else self._layout(tensor)
            if api.equal(given, wanted):
                places[kind] = Place(tensor.name, given)
            else:
                back = handles.reorder(wanted, given) if tensor.name in written else None
                places[kind] = Place(
                    tensor.name, given, wanted, handles.reorder(given, wanted), back
                )
        scratchpad, state = (
            handles.wanted_layout(descriptor, kind) for kind in (Arg.SCRATCHPAD, Arg.WORKSPACE)
        )
        forward = None
        if call.forward and call.forward.tensors:
            forward = self._create(call.forward, self._describe(call.forward, free), free)
        primitive = handles.own("primitive", "primitive_create", descriptor)
        return Ready(call, primitive, places, scratchpad, state, forward)

    def prepare(self, name: str) -> Solution:
        ready = self._ready(name)
        reordered = [place.name for place in ready.places.values() if place.reorder_back]
        return Solution(
            lambda addresses, _: bind(self._api, self._problem, ready, addresses),
            workspace=self._api.size(ready.scratchpad),
            capturable=False,
            unguarded=(*reordered, *self._call.derived),
        )
