"""Giving a primitive its memory. Reorders happen here or on collection, so they are never timed."""

import weakref
from collections.abc import Mapping
from ctypes import c_void_p
from typing import NamedTuple

import numpy as np

from kernelsweep.data.dtypes import Array
from kernelsweep.devices.base import Launch
from kernelsweep.devices.cpu import host_array
from kernelsweep.libraries.base import WORKSPACE, Addresses, Collected
from kernelsweep.libraries.onednn.api import Api, Handles, argument_array
from kernelsweep.libraries.onednn.calls import Call
from kernelsweep.libraries.onednn.enums import Arg
from kernelsweep.ops.base import Problem

_CACHE_LINE = 64


class Place(NamedTuple):
    """A tensor's layout, and the one that an implementation wants instead, if it does."""

    name: str
    given: c_void_p
    wanted: c_void_p | None = None
    reorder: c_void_p | None = None
    reorder_back: c_void_p | None = None


class Ready(NamedTuple):
    call: Call
    primitive: c_void_p
    places: Mapping[int, Place]
    scratchpad: c_void_p
    state: c_void_p
    """The layout of what a forward pass leaves for the backward one: oneDNN's "workspace"."""
    forward: "Ready | None"
    """The pass that must have run, if this is a backward one that reads its results."""


class _Memory:
    """All that one launch points to. Checks bind thousands of times, so it ends with the launch."""

    def __init__(self, api: Api, problem: Problem, addresses: Addresses) -> None:
        self._api, self._handles = api, Handles(api)
        weakref.finalize(self, self._handles.close)
        self._buffers: list[Array] = []
        self._tensors = {tensor.name: tensor for tensor in problem.tensors}
        self._addresses = dict(addresses)
        self.reorders_back: list[tuple[c_void_p, c_void_p, c_void_p]] = []

    def allocate(self, nbytes: int) -> int:
        self._buffers.append(np.zeros(nbytes + _CACHE_LINE, np.uint8))
        return -(-self._buffers[-1].ctypes.data // _CACHE_LINE) * _CACHE_LINE

    def add_own_tensors(self, call: Call) -> None:
        for tensor in call.tensors.values():
            if tensor.name not in self._tensors:
                self._tensors[tensor.name] = tensor
                self._addresses[tensor.name] = self.allocate(tensor.nbytes)

    def arrays(self) -> dict[str, Array]:
        return {
            name: t.view(host_array(self._addresses[name], t.nbytes).view(t.dtype.storage))
            for name, t in self._tensors.items()
        }

    def reorder(self, primitive: c_void_p, source: c_void_p, target: c_void_p) -> None:
        self._api.execute(primitive, argument_array([(Arg.SRC, source), (Arg.DST, target)]))

    def arguments(self, ready: Ready, scratchpad: int, state: int) -> list[tuple[int, c_void_p]]:
        api, handles = self._api, self._handles
        memories = []
        for kind, place in ready.places.items():
            address = self._addresses[place.name] + ready.call.offsets.get(kind, 0)
            memory = given = handles.memory(place.given, address)
            if place.wanted and place.reorder:
                memory = handles.memory(place.wanted, self.allocate(api.size(place.wanted)))
                # Outputs too: their poison must come back if the kernel leaves an element out.
                self.reorder(place.reorder, given, memory)
            if place.reorder_back:
                self.reorders_back.append((place.reorder_back, memory, given))
            memories.append((kind, memory))
        for kind, scale in ready.call.scales.items():
            address = self.allocate(4)
            host_array(address, 4).view(np.float32)[0] = scale
            layout = handles.layout((1,), (1,), "f32")
            memories.append((Arg.ATTR_SCALES | kind, handles.memory(layout, address)))
        if api.size(ready.scratchpad):
            memories.append((Arg.SCRATCHPAD, handles.memory(ready.scratchpad, scratchpad)))
        if api.size(ready.state):
            memories.append((Arg.WORKSPACE, handles.memory(ready.state, state)))
        return memories


def bind(api: Api, problem: Problem, ready: Ready, addresses: Addresses) -> Launch:
    call, forward, memory = ready.call, ready.forward, _Memory(api, problem, addresses)
    memory.add_own_tensors(call)
    if forward:
        memory.add_own_tensors(forward.call)
    if call.before:
        with np.errstate(all="ignore"):
            call.before(memory.arrays())
    state = memory.allocate(max(api.size(each.state) for each in (ready, forward) if each))
    if forward:
        scratchpad = memory.allocate(api.size(forward.scratchpad))
        api.execute(forward.primitive, argument_array(memory.arguments(forward, scratchpad, state)))
    arguments = argument_array(memory.arguments(ready, addresses[WORKSPACE], state))

    def launch(_keep_alive: object = memory) -> None:
        api.execute(ready.primitive, arguments)

    def collect() -> None:
        for each in memory.reorders_back:
            memory.reorder(*each)
        if call.after:
            with np.errstate(all="ignore"):
                call.after(memory.arrays())

    return Collected(launch, collect) if memory.reorders_back or call.after else launch
