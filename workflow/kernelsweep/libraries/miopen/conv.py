"""Convolution on MIOpen. Every solver runs through immediate mode."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from kernelsweep.base.cache import cached, digest
from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.base import Catalogue, Solution
from kernelsweep.libraries.miopen.conv_descriptors import OPERANDS, Described
from kernelsweep.libraries.miopen.fusion import fused
from kernelsweep.libraries.miopen.listing import every, immediate
from kernelsweep.libraries.miopen.session import ONE, ZERO, Session, scratch, solution
from kernelsweep.libraries.miopen.solvers import solver_name, usual_name
from kernelsweep.ops.conv import Conv
from kernelsweep.ops.conv.fusion import Fusion
from kernelsweep.ops.conv.keys import CHANNELS_LAST

_FUSED, _BIAS_GRADIENT = "fused", "default"
_NO_ASSEMBLY = (
    "; if this build lacks its assembly sources, as Debian's does, "
    "MIOPEN_DEBUG_GCN_ASM_KERNELS=0 hides most such solvers"
)


class Solvers(Catalogue):
    def __init__(self, session: Session, conv: Conv, kept: str | None = None) -> None:
        """Listings are kept in the cache folder `kept`, if there is one."""
        self.owned = self._session = session
        self._conv, self._kept = conv, kept
        self._described = Described(session, conv)
        # A bias alone can follow any solver, in a call of its own.
        self._has_solvers = conv.direction in OPERANDS and not replace(conv.fusion, bias=False)

    def _listing(self, stage: str, ask: Callable[[], list[int]]) -> dict[str, int]:
        """Kept, since Find is slow, and changes what immediate mode answers from then on."""

        def answer() -> bytes:
            # Either way of asking may know of no solver where the other has one.
            with suppress(UnsupportedError):
                return json.dumps(ask()).encode()
            return b"[]"

        plain = self._conv.changed(**Fusion().values(), workspace=0).key
        name = f"{self._kept}/listings/{digest(plain, stage)}.json"
        text = cached(name, answer).read_bytes() if self._kept else answer()
        return {solver_name(number): number for number in json.loads(text)}

    @cached_property
    def _immediate(self) -> dict[str, int]:
        return self._listing("immediate", partial(immediate, self._described))

    @cached_property
    def _every(self) -> dict[str, int]:
        before = self._immediate
        found = self._listing("find", partial(every, self._described))
        # By id, since Find's order is that of its timings.
        return before | dict(sorted(found.items(), key=lambda each: each[1]))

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
        name = usual_name(name)
        number = self._immediate.get(name) or self._every.get(name)
        if number is None:
            raise UnsupportedError("MIOpen lists no such solver for this problem")
        needed = session.size(*described.about("GetSolutionWorkspaceSize"), number)
        self._compile(name, number)
        first, second = (described[each] for each in OPERANDS[conv.direction])
        tensors = first, second, described.descriptor, described[conv.result]
        steps = [session.call(described.function("Immediate"), tensors, scratch(needed), number)]
        if conv.fusion.bias:
            if conv.dtype.kind == "int":
                raise UnsupportedError("MIOpen adds a bias to integers only in a fused kernel")
            bias = ONE, described["bias"], ZERO, described["y"]
            steps.append(session.call("ConvolutionForwardBias", bias))
        return solution(*steps, workspace=needed, index=number)

    def _compile(self, name: str, number: int) -> None:
        try:
            self._session.call(*self._described.about("CompileSolution"), number)({})()
        except LibraryError as error:
            hint = _NO_ASSEMBLY if re.search("Asm|Wino", name) else ""
            raise LibraryError(f"MIOpen lists it, but cannot compile it: {error}{hint}") from None

    def _bias_gradient(self, name: str) -> Solution:
        if name != _BIAS_GRADIENT:
            raise UnsupportedError(f"MIOpen's one bias gradient is named {_BIAS_GRADIENT}")
        if self._session.calls.release() >= (3, 6):
            raise UnsupportedError("MIOpen has no bias gradient from 3.6 on")
        if self._conv.output_layout in CHANNELS_LAST:
            # Its kernel would take each channel's plane to be contiguous, and not complain.
            raise UnsupportedError("MIOpen's bias gradient needs channels first")
        arguments = ONE, self._described["dy"], ZERO, self._described["db"]
        return solution(self._session.call("ConvolutionBackwardBias", arguments))
