"""Measuring a shard within a budget: every default first, then searches, the heaviest first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kernelsweep.tuner.budget import Budget
from kernelsweep.tuner.discovery import FoundLibrary
from kernelsweep.tuner.measure import Entering, Entries, Entry, Measurement, Trials
from kernelsweep.tuner.problem_tuner import ProblemTuner, RunSteps
from kernelsweep.tuner.search.screening import unlimited
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import Listing, Step


@dataclass
class BudgetedMeasurement(Measurement):
    budget: Budget = field(kw_only=True)

    def _take(
        self, libraries: Sequence[FoundLibrary], entering: Entering, count: int, trials: Trials
    ) -> Entries:
        budget, rounds = self.budget, self.method.rounds
        budget.starts_together = self._ahead(libraries)
        entries: Entries = defaultdict(list)
        for library in libraries:
            label = library.spec.label
            with self._qualifying(library) as (worker_pool, hints):
                for entry in entering(library):
                    if not entries[label]:
                        self._time_start(worker_pool.leader, entry)
                    allowance = unlimited if entry[0] in trials else lambda: 0
                    self._qualify(worker_pool, entry, hints, 0, 0, allowance)
                    entries[label].append(entry)

        # One round tells what the others will take. A kept solution is judged by all of them.
        self._confirm_all(libraries, entries, None if trials else 1)
        for tuner in self._reopen_broken(trials):
            tuner.cut_short, tuner.listed = True, None
        tuners = [tuner for each in entries.values() for tuner, _ in each]
        for tuner in tuners:
            budget.owe(tuner, rounds - 1)
        owing = any(tuner.round_steps() for tuner in tuners)
        if (spare_s := budget.spare_s((rounds - 1) * owing)) < 0:
            self.progress.tell(
                f"the defaults alone will take about {budget.seconds - spare_s:,.1f} s, "
                f"which is over the budget of {budget.seconds:,.1f} s; nothing is searched"
            )

        weights = budget.weights(tuners)
        # What a later library leaves, or was kept back for nothing, is spent in the next pass.
        for _ in range(len(libraries) + 1):
            waiting = {
                label: sorted((x for x in own if x[0].cut_short), key=lambda x: -weights[x[0]])
                for label, own in entries.items()
            }
            for library in libraries:
                whole = sum(weights[tuner] for own in waiting.values() for tuner, _ in own)
                if own := waiting.pop(library.spec.label, []):
                    self._search(library, own, sum(weights[x] for x, _ in own) / whole)
        self._confirm_all(libraries, entries)
        return entries

    def _search(self, library: FoundLibrary, entries: Iterable[Entry], share: float) -> None:
        budget, rounds = self.budget, self.method.rounds
        for_others_s = (1 - share) * max(0, budget.spare_s(rounds))
        start_s = budget.start_s[library.spec.label]
        with self._qualifying(library) as (worker_pool, hints):
            for entry in entries:
                tuner = entry[0]
                until_s = budget.spent_s + budget.spare_s(rounds) - for_others_s
                # A lighter problem may still fit where this one does not.
                if budget.allowance(tuner, until_s - start_s)():
                    if start_s:
                        self._time_start(worker_pool.leader, entry)
                    budget.searched, start_s = True, 0
                    allowance = budget.allowance(tuner, until_s)
                    self._qualify(worker_pool, entry, hints, 0, 0, allowance)
                    budget.owe(tuner, rounds)

    def _time_start(self, supervisor: Supervisor, entry: Entry) -> None:
        """Apart, so that it is not taken for the cost of a look or of a problem's round."""
        (tuner, recorder), began_s = entry, self.budget.spent_s
        supervisor.list_solutions(Listing(tuner.problem.key, "default"))
        # A worker that started beside an earlier one is ready at once.
        known = self.budget.start_s
        known[recorder.label] = max(known.get(recorder.label, 0), self.budget.spent_s - began_s)

    def _admit(self, tuner: ProblemTuner, names: Sequence[str], run: RunSteps) -> None:
        began_s, is_first = self.budget.spent_s, not tuner.evidence.checks
        super()._admit(tuner, names, run)
        if is_first:
            self.budget.admission_s[tuner] = self.budget.spent_s - began_s

    def _round(self, supervisor: Supervisor, owners: dict[Step, Entry]) -> Iterator[Step]:
        self._time_start(supervisor, next(iter(owners.values())))
        began_s = self.budget.spent_s
        for step in super()._round(supervisor, owners):
            self.budget.note_round(owners[step][0], step.solutions, self.budget.spent_s - began_s)
            began_s = self.budget.spent_s
            yield step
