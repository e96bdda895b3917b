"""A run against its baseline: pairing their rows and their second looks, and judging them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from kernelsweep.analysis.regression.acceptance import entry_notes, why_accepted
from kernelsweep.analysis.regression.cells import Cell, Finding, Key
from kernelsweep.analysis.regression.judging import judge
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.regression.sides import SUBJECTS, Failure, Row, Side, compared
from kernelsweep.analysis.regression.unverified import judge_unverified
from kernelsweep.analysis.tables import Results, analyse, results
from kernelsweep.base.gc_pause import collector_paused
from kernelsweep.base.status import Verdict
from kernelsweep.base.text import counted
from kernelsweep.store.environment import Environment
from kernelsweep.store.pairing import BASELINE_SIDE, RUN_SIDE, Pairing
from kernelsweep.store.run import Run
from kernelsweep.store.verify import verify
from kernelsweep.sweep.gate_file import GateFile


class Sides:
    """Both runs, read once, however often they are compared."""

    @collector_paused()
    def __init__(self, run: Run, pairing: Pairing, tables: Results | None = None) -> None:
        """`tables` are the run's, if it has been analysed."""
        self.run, self.pairing = run, pairing
        baseline = Run.existing(str(pairing.baseline))
        for side in dict.fromkeys([run, baseline]):
            verify(side).require_whole()
        self.new = Side(run, tables or analyse(run))
        self.old = self.new if baseline == run else Side(baseline, compared(results(baseline)))
        own = {label: label for label in (*self.new.request.libraries, *self.old.request.libraries)}
        self.labels: Mapping[str, str] = dict([pairing.labels[::-1]]) if pairing.labels else own
        """The baseline's label for each of the run's."""
        self._looks: dict[Run, Side] = {}
        self._rows = functools.cache(Side.rows)
        self._unverified = [x.run for x in dict.fromkeys([self.old, self.new]) if x.unverified]

    @collector_paused()
    def compare(self, gate_file: GateFile) -> Comparison:
        floor = self.pairing.floor or gate_file.floor
        cells = self._cells()
        findings = judge_unverified(cells) if self._unverified else judge(cells, floor)
        looks = [self.look(run) for run in self.pairing.second_looks(self.run)]
        if looks:
            findings = judge([self._with_second_look(each, looks) for each in findings], floor)
        findings = [
            replace(each, accepted=why) if (why := why_accepted(gate_file, each)) else each
            for each in findings
        ]
        ends = [f":{label}" for label in self.pairing.labels or ()] or ["", ""]
        return Comparison(
            f"{self.old.run.name}{ends[0]}",
            f"{self.run.name}{ends[1]}",
            floor,
            findings,
            self._obstacles(findings),
            self._differences(),
            self.new.is_like(self.old),
            entry_notes(gate_file, findings),
        )

    def look(self, run: Run) -> Side:
        if run not in self._looks:
            self._looks[run] = Side(run, analyse(run))
        return self._looks[run]

    def looked_at(self, finding: Finding, look: Side) -> Cell:
        """With a look's rows. The baseline's stays the stored one unless the look bore it out."""
        key = finding.cell.key
        label = self.labels[key.library]
        stored = self._rows(self.old).get((key.problem, key.init, label))
        old = self._rows(look).get((key.problem, key.init, BASELINE_SIDE + label))
        pick = stored.pick(key.subject) if stored else None
        if not (old and pick and pick.solution in old.entrants) or _new_failures(stored, old):
            old = stored
        return Cell(
            key, old, self._rows(look).get((key.problem, key.init, RUN_SIDE + key.library)), finding
        )

    def _with_second_look(self, finding: Finding, looks: Sequence[Side]) -> Cell:
        for look in looks if finding.by_time else ():
            cell = self.looked_at(finding, look)
            failures = _new_failures(finding.cell.new, cell.new)
            # A look that ran out of time or memory says nothing. A wrong answer always counts.
            timed = cell.new and cell.new.pick(cell.key.subject) and not failures
            if timed or any(each.is_certain for each in failures):
                return cell
        return finding.cell

    def _cells(self) -> list[Cell]:
        before, now = self._rows(self.old), self._rows(self.new)
        own = {old: new for new, old in self.labels.items()}
        keys = dict.fromkeys(key for key in now if key[2] in self.labels)
        keys.update(((problem, init, own[x]), None) for problem, init, x in before if x in own)
        cells = []
        for problem, init, label in keys:
            rows = before.get((problem, init, self.labels[label])), now.get((problem, init, label))
            cells += [Cell(Key(problem, init, label, subject), *rows) for subject in SUBJECTS]
        return cells

    def _obstacles(self, findings: Sequence[Finding]) -> list[str]:
        sides = dict.fromkeys([self.old, self.new])
        found = [f"run {side.run.name} is not finished" for side in sides if not side.complete]
        found += [f"run {run.name} is unverified" for run in self._unverified]
        for label in self.labels:
            rows = [row for row in self._rows(self.new).values() if row.label == label]
            if not rows:
                found.append(f"the baseline's library {label} is missing")
            before = [
                row for row in self._rows(self.old).values() if row.label == self.labels[label]
            ]
            for whose, own in (
                (f"library {label}", rows),
                (f"the baseline's {self.labels[label]}", before),
            ):
                if any(row.failures for row in own) and not any(row.has_entrants for row in own):
                    found.append(f"{whose} fails on every problem that it takes")
            timed = [x for x in findings if x.by_time and x.cell.key.library == label]
            unclear = sum(each.verdict == Verdict.UNCLEAR for each in timed)
            if 2 * unclear > len(timed):
                found.append(f"most rows of {label} are unclear ({unclear:,} of {len(timed):,})")
        firsts = [x.cell.first for x in findings if x.verdict == Verdict.UNCLEAR and x.cell.first]
        if count := sum(first.verdict == Verdict.REGRESSED for first in firsts):
            found.append(f"a second look neither confirmed nor cleared {counted(count, 'red row')}")
        if not any(each.ratio for each in findings):
            found.append("the two have no measured row in common")
        return found

    def _differences(self) -> list[str]:
        def environment(side: Side, labels: Mapping[str, str]) -> Environment:
            known = side.description.environment
            libraries = {x: known.libraries[y] for x, y in labels.items() if y in known.libraries}
            return Environment(known.device, libraries)

        now = environment(self.new, {label: label for label in self.labels})
        before, settings = (asdict(side.request.method) for side in (self.old, self.new))
        found = now.changes_from(environment(self.old, self.labels))
        if self._unverified:
            return found
        before_ids, ids = self.old.device_ids, self.new.device_ids
        if self.new.is_like(self.old) and before_ids and ids and before_ids != ids:
            found.append("device: the same model, but not the same devices")
        return found + [
            f"sweep: {key} changed from {before[key]} to {value}"
            for key, value in settings.items()
            if before[key] != value and key != "protocol"
        ]


def _new_failures(before: Row | None, now: Row | None) -> list[Failure]:
    known = {each.solution for each in before.failures} if before else set()
    return [each for each in now.failures if each.solution not in known] if now else []
