"""Convolution on MIOpen. Every solver runs through immediate mode.

No one call lists them all. Immediate mode knows the installed find-db, or on a miss the solvers
whose kernels fit any size. Find 2.0 runs every solver, but returns the best of each algorithm; it
leaves more in the user's find-db, where immediate mode then sees them.
"""

import ctypes
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from kernelsweep.cache import cached, digest
from kernelsweep.errors import UnsupportedError
from kernelsweep.libraries.base import Catalogue, Solution
from kernelsweep.libraries.miopen.api import ConvSolution
from kernelsweep.libraries.miopen.conv_descriptors import Described
from kernelsweep.libraries.miopen.enums import ENUMS
from kernelsweep.libraries.miopen.fusion import fused
from kernelsweep.libraries.miopen.session import ONE, ZERO, Session, scratch, solution
from kernelsweep.libraries.miopen.signatures import CONV_DIRECTIONS
from kernelsweep.libraries.miopen.solvers import solver_name
from kernelsweep.ops.conv.fusion import Fusion
from kernelsweep.ops.conv.keys import CHANNELS_LAST
from kernelsweep.ops.conv.problem import Conv

_FUSED, _BIAS_GRADIENT = "fused", "default"
_OPERANDS = {"fwd": ("w", "x"), "bwd_data": ("dy", "w"), "bwd_weights": ("dy", "x")}
_FIND_DIRECTIONS = {"fwd": "Forward", "bwd_data": "Backward", "bwd_weights": "BackwardWeights"}
_MOST_FOUND = 256


class Solvers(Catalogue):
    def __init__(self, session: Session, conv: Conv, kept: str | None) -> None:
        """Listings are kept in the cache folder `kept`, if there is one."""
        self._session, self._conv, self._kept = session, conv, kept
        self._described = Described(session, conv)
        # A bias alone can follow any solver, in a call of its own.
        self._has_solvers = conv.direction in _OPERANDS and not replace(conv.fusion, bias=False)

    def close(self) -> None:
        self._session.close()

    def _function(self, step: str) -> str:
        return f"Convolution{CONV_DIRECTIONS[self._conv.direction]}{step}"

    @property
    def _problem(self) -> tuple[object, ...]:
        tensors, conv = self._described.tensors, self._conv
        first, second = _OPERANDS[conv.direction]
        return tensors[first], tensors[second], self._described.descriptor, tensors[conv.result]

    def _ask_immediate(self) -> list[int]:
        most = self._session.size(self._function("GetSolutionCount"), self._problem)
        listed, count = (ConvSolution * most)(), ctypes.c_size_t()
        if most:
            ask = self._function("GetSolution"), self._problem, most, ctypes.byref(count), listed
            self._session.call(*ask)({})()
        return [each.solution_id for each in listed[: count.value]]

    def _ask_find(self) -> list[int]:
        """Find runs the solvers on memory of its own, with all the workspace that they want."""
        session, calls = self._session, self._session.calls
        direction = ENUMS["miopenProblemDirection" + _FIND_DIRECTIONS[self._conv.direction]]
        created = calls.create("CreateConvProblem", self._described.descriptor, direction)
        problem = session.hold("Problem", created)
        for name in (*self._conv.factors, self._conv.result):
            role = ENUMS["miopenTensorConvolution" + name[-1].upper()]
            calls.SetProblemTensorDescriptor(problem, role, self._described.tensors[name])
        found, count = (ctypes.c_void_p * _MOST_FOUND)(), ctypes.c_size_t()
        handle = session.handle.current()
        calls.FindSolutions(handle, problem, None, found, ctypes.byref(count), _MOST_FOUND)
        numbers, number = [], ctypes.c_uint64()
        for each in found[: count.value]:
            solution = session.hold("Solution", ctypes.c_void_p(each))
            calls.GetSolutionSolverId(solution, ctypes.byref(number))
            numbers.append(number.value)
        return numbers + self._ask_immediate() if numbers else []

    def _listing(self, stage: str, ask: Callable[[], list[int]]) -> dict[str, int]:
        """Kept, since Find is slow, and changes what immediate mode answers from then on."""

        def answer() -> bytes:
            # Either way of asking may know of no solver where the other has one.
            with suppress(UnsupportedError):
                return json.dumps(ask()).encode()
            return b"[]"

        plain = replace(self._conv, fusion=Fusion(), workspace=0).key
        name = f"{self._kept}/listings/{digest(plain, stage)}.json"
        text = cached(name, answer).read_bytes() if self._kept else answer()
        return {solver_name(number): number for number in json.loads(text)}

    @cached_property
    def _immediate(self) -> dict[str, int]:
        return self._listing("immediate", self._ask_immediate)

    @cached_property
    def _every(self) -> dict[str, int]:
        before = self._immediate
        return before | self._listing("find", self._ask_find)

    @cached_property
    def _fused(self) -> Solution:
        if not self._conv.fusion:
            raise UnsupportedError("this problem has nothing to fuse")
        return fused(self._described)

    def _without_solvers(self) -> list[str]:
        name = _BIAS_GRADIENT if self._conv.direction == "bwd_bias" else _FUSED
        self.prepare(name)
        return [name]

    def heuristic(self) -> list[str]:
        if not self._has_solvers:
            return self._without_solvers()
        if not (names := list(self._immediate or self._every)):
            raise UnsupportedError("MIOpen has no solver for this problem")
        return names

    def all(self) -> list[str]:
        if not self._has_solvers:
            return self._without_solvers()
        names = list(self._every)
        with suppress(UnsupportedError):
            names += self._without_solvers()
        return names

    def prepare(self, name: str) -> Solution:
        conv, session, described = self._conv, self._session, self._described
        if conv.direction == "bwd_bias":
            return self._bias_gradient(name)
        if name == _FUSED:
            return self._fused
        if not self._has_solvers:
            raise UnsupportedError(f"MIOpen's one solution for a fused chain is named {_FUSED}")
        # Not just any id: MIOpen compiles and runs a solver without asking if it applies.
        number = self._immediate.get(name) or self._every.get(name)
        if number is None:
            raise UnsupportedError("MIOpen lists no such solver for this problem")
        needed = session.size(self._function("GetSolutionWorkspaceSize"), self._problem, number)
        session.call(self._function("CompileSolution"), self._problem, number)({})()
        first, second = (described[each] for each in _OPERANDS[conv.direction])
        tensors = first, second, described.descriptor, described[conv.result]
        steps = [session.call(self._function("Immediate"), tensors, scratch(needed), number)]
        if conv.fusion.bias:
            if conv.dtype.kind == "int":
                raise UnsupportedError("MIOpen adds a bias to integers only in a fused kernel")
            bias = ONE, described["bias"], ZERO, described["y"]
            steps.append(session.call("ConvolutionForwardBias", bias))
        return solution(*steps, workspace=needed, index=number)

    def _bias_gradient(self, name: str) -> Solution:
        if name != _BIAS_GRADIENT:
            raise UnsupportedError(f"MIOpen's one bias gradient is named {_BIAS_GRADIENT}")
        if self._conv.output_layout in CHANNELS_LAST:
            # Its kernel would take each channel's plane to be contiguous, and not complain.
            raise UnsupportedError("MIOpen's bias gradient needs channels first")
        arguments = ONE, self._described["dy"], ZERO, self._described["db"]
        return solution(self._session.call("ConvolutionBackwardBias", arguments))
