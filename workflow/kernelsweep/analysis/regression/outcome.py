"""What a comparison found, and the status that the gate ends with."""

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from kernelsweep.analysis.regression.cells import Finding
from kernelsweep.base.status import Verdict
from kernelsweep.base.terminal import CANNOT_JUDGE, GREEN, RED


@dataclass(frozen=True)
class Comparison:
    baseline: str
    run: str
    """Each as on the command line."""
    floor: float
    findings: list[Finding] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why the gate cannot pass although no row may be red."""
    differences: list[str] = field(default_factory=list)
    is_gate: bool = True
    notes: list[str] = field(default_factory=list)
    """On the gate file."""

    @classmethod
    def impossible(cls, baseline: str | None, run: str, floor: float, obstacle: str) -> Self:
        """Of runs that could not be read."""
        unknown = ["The environments were not compared."]
        return cls(baseline or "none", run, floor, [], [obstacle], unknown)

    @functools.cached_property
    def red(self) -> list[Finding]:
        return [each for each in self.findings if each.is_red]

    @property
    def is_confirmed_red(self) -> bool:
        """A row is still red after its second look, so further looks cannot change the status."""
        return any(each.cell.first for each in self.red)

    @functools.cached_property
    def suspects(self) -> list[Finding]:
        """The rows that are due a second look, the worst first."""
        due = [
            (each.ratio.value, each)
            for each in self.findings
            if each.by_time and each.ratio and not each.cell.first and not each.accepted
            if each.verdict in (Verdict.REGRESSED, Verdict.UNCLEAR)
        ]
        return [each for _, each in sorted(due, key=lambda pair: -pair[0])] if self.is_gate else []

    @functools.cached_property
    def counts(self) -> dict[Verdict, int]:
        counts = Counter(each.verdict for each in self.findings)
        return {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}

    @property
    def status(self) -> int:
        if not self.is_gate:
            return GREEN
        return RED if self.red else CANNOT_JUDGE if self.obstacles else GREEN
