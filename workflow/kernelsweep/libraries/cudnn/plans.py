"""The execution plans of one graph, by name."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.data.dtypes import Array
from kernelsweep.devices.base import Launch
from kernelsweep.libraries.base import WORKSPACE, Addresses, Catalogue, Solution, prepare_within
from kernelsweep.libraries.cudnn.frontend import Frontend
from kernelsweep.ops.base import Scalars

_ALIGNMENT = 16
"""What the frontend tells the heuristics of every tensor."""


class Graph(NamedTuple):
    pygraph: Any
    names: Mapping[int, str]
    """By uid, the problem's tensors."""
    constants: Mapping[int, Array]
    """By uid, the numbers that are passed by value: cuDNN reads them on the host at each call."""


class Plans(Catalogue):
    def __init__(self, frontend: Frontend, graph: Graph, workspace_limit: int) -> None:
        self._frontend, self._graph, self._workspace_limit = frontend, graph, workspace_limit
        self._built: dict[str, Solution] = {}
        # The frontend cannot name every knob, so a plan is found again through this list.
        self._indices: dict[str, int] = {}
        pygraph, modes = graph.pygraph, frontend.cudnn.heur_mode
        with frontend.translating():
            pygraph.validate()
            pygraph.build_operation_graph()
            pygraph.create_execution_plans([modes.A, modes.FALLBACK])
            for index in range(pygraph.get_execution_plan_count()):
                self._indices.setdefault(pygraph.get_plan_name_at_index(index), index)

    @functools.cached_property
    def _default(self) -> str:
        """The first that can be built, as the frontend's own `build_plans` chooses."""
        for name in self._indices:
            with suppress(UnsupportedError, LibraryError):
                prepare_within(self, name, self._workspace_limit)
                return name
        limit = f"{self._workspace_limit:,} bytes of workspace"
        raise UnsupportedError(f"none of cuDNN's {len(self._indices)} plans builds within {limit}")

    def heuristic(self) -> list[str]:
        return list(dict.fromkeys([self._default, *self._indices]))

    def prepare(self, name: str) -> Solution:
        if name not in self._indices:
            raise UnsupportedError("cuDNN's heuristics do not offer it for this problem")
        if name not in self._built:
            pygraph, index = self._graph.pygraph, self._indices[name]
            with self._frontend.translating():
                pygraph.build_plan_at_index(index)
                workspace = pygraph.get_workspace_size_plan_at_index(index)
            alignment = dict.fromkeys(self._graph.names.values(), _ALIGNMENT)
            self._built[name] = Solution(functools.partial(self._bind, index), workspace, alignment)
        return self._built[name]

    def _bind(self, index: int, addresses: Addresses, _: Scalars) -> Launch:
        frontend, graph = self._frontend, self._graph
        # The frontend takes anything but a plain int for a PyTorch tensor, and imports PyTorch.
        pointers = {uid: int(addresses[name]) for uid, name in graph.names.items()}
        pointers |= {uid: number.ctypes.data for uid, number in graph.constants.items()}
        arguments = pointers, int(addresses.get(WORKSPACE, 0)), index, frontend.handle

        def launch() -> None:
            # Not `translating`: a context manager would add a microsecond to each timed call.
            try:
                graph.pygraph.execute_plan_at_index(*arguments)
            except frontend.errors as error:
                raise frontend.translated(error) from None

        return launch
