"""One library's loops. Each runs one of its solutions on all the groups that this fits."""

import statistics
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.libraries.base import Catalogue, Library, Solution, prepare_within
from kernelsweep.libraries.candidates import Candidates
from kernelsweep.libraries.loop.launch import loop_over
from kernelsweep.ops.grouped_gemm import GroupedGemm

DEFAULT = "default"
"""The loop in which the library picks a solution for each size."""


class Loops(Catalogue):
    def __init__(self, library: Library, problem: GroupedGemm) -> None:
        self._device, self._problem = library.device, problem
        sizes = sorted(run.tokens for run in problem.runs)
        with ExitStack() as owned:
            # With beta 0, C is not read, so y can stand for it.
            self._by_size = {
                size: owned.enter_context(
                    closing(library.open(problem.gemm(size, c_equals_d=True)))
                )
                for size in dict.fromkeys(sizes)
            }
            self._short_lists = {size: each.heuristic() for size, each in self._by_size.items()}
            self.owned = owned.pop_all()
        self._defaults: dict[int, Solution] = {}
        median = statistics.median_high(sizes)
        self._typical, self._sampled = self._by_size[median], (median, sizes[-1], sizes[0])

    def _other_than_default(self, names: Iterable[str]) -> list[str]:
        firsts = {listed[0] for listed in self._short_lists.values()}
        same = {DEFAULT, *firsts} if len(firsts) == 1 else {DEFAULT}
        return [name for name in dict.fromkeys(names) if name not in same]

    def _after_default(self, names: Iterable[str]) -> list[str]:
        listed = [name for size in self._sampled for name in self._short_lists[size]]
        return [DEFAULT, *self._other_than_default([*listed, *names])]

    def heuristic(self) -> list[str]:
        return self._after_default([])

    def promising(self) -> list[str]:
        return self._after_default(self._typical.promising())

    def all(self) -> list[str]:
        return self._after_default(x for n in self._sampled for x in self._by_size[n].all())

    def candidates(self, asked: Sequence[str]) -> Candidates | None:
        return self._typical.candidates(asked)

    def vet(self, names: Sequence[str]) -> list[str]:
        return self._other_than_default(self._typical.vet(names))

    def _default(self, size: int) -> Solution:
        if size not in self._defaults:
            self._defaults[size] = self._by_size[size].prepare(self._short_lists[size][0])
        return self._defaults[size]

    def prepare(self, name: str) -> Solution:
        fitting: dict[int, Solution] = {}
        if name != DEFAULT:
            for size, catalogue in self._by_size.items():
                try:
                    fitting[size] = prepare_within(catalogue, name, self._problem.workspace)
                except UnsupportedError as error:
                    refusal = error
            if not fitting:
                raise UnsupportedError(f"it fits no group: {refusal}")
        plain = {size: fitting.get(size) or self._default(size) for size in self._by_size}
        label = next((each.label for each in fitting.values()), None)
        return replace(loop_over(self._device, self._problem, plain), label=label)
