"""One problem on one library: the steps that are still missing, from screen to confirmation."""

import itertools
from collections.abc import Callable, Sequence

from kernelsweep.base.status import CASE, REPEAT, REUSE, TIME, TIMED, Stage, Status
from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.ops.base import EXACT, Problem
from kernelsweep.store.shard import Case, Method
from kernelsweep.tuner.evidence import Check, Evidence
from kernelsweep.worker.messages import REPEAT_S, SCREEN_BOUNDS, Step

FINALISTS = 8
CHECK_ALL_BELOW = 100
HEAT = 30
"""The leaders of a large screen that are timed again, side by side, to pick the finalists."""
_MOST_CANDIDATES = 8 * FINALISTS
ALSO_RANS_REPEAT_S = 0.3
"""Shared by the solutions that are too slow to be finalists."""
_REPEATS: Check = REPEAT, None, SCREEN_BOUNDS

RunSteps = Callable[[Sequence[Step]], None]
"""Runs steps and adds their records to the evidence."""


class ProblemTuner:
    """Every choice follows from the evidence alone, so a resumed run makes the same ones."""

    def __init__(
        self, problem: Problem, cases: Sequence[Case], method: Method, evidence: Evidence
    ) -> None:
        self.problem, self.cases, self.evidence, self.method = problem, cases, evidence, method
        self.default: str | None = None
        self.looks = self.planned_looks = 0
        self.listed: int | None = None
        self.cut_short = False
        """Whether a budget ended its screen."""
        self._passed: list[str] = []
        """The default, then the rivals that were admitted, the fastest first."""

    @property
    def _finalists(self) -> dict[str, bool]:
        """With whether each is admitted: the default is timed even if it is not.

        A solution can still fail in a round, and the next one then takes its place.
        """
        if not self._passed:
            return {}
        default, *rivals = self._passed
        leading = itertools.islice((x for x in rivals if self._admits(x, default)), FINALISTS)
        return {default: self._admits(default, default), **dict.fromkeys(leading, True)}

    def _admits(self, name: str, default: str) -> bool:
        allow = self.method.allow_less_precise
        return self.evidence.is_admitted(name, default, allow_less_precise=allow)

    def screen_steps(self, names: Sequence[str]) -> list[Step]:
        return [
            Step(self.problem.key, Stage.SCREEN, (name,), EXACT, None, SCREEN_BOUNDS)
            for name in names
            if name not in self.evidence.screened
        ]

    def may_win(self, name: str) -> bool:
        """By its look in the screen."""
        screened = self.evidence.screened
        status, time_us = screened[name]
        if status == Status.LESS_PRECISE:
            allowed = self.method.allow_less_precise or screened[str(self.default)][0] == status
            return allowed and time_us is not None
        return status in (Status.OK, Status.INCONCLUSIVE) and time_us is not None

    def _ranked(self, names: Sequence[str], run: RunSteps) -> list[str]:
        """The default's rivals, the fastest first."""
        screened, heat = self.evidence.screened, self.evidence.heat
        ranked = [x for _, x in sorted((screened[x][1], x) for x in names[1:] if self.may_win(x))]
        if len(names) < CHECK_ALL_BELOW or len(ranked) <= FINALISTS:
            return ranked
        # Looks are short and taken minutes apart, so the best of thousands are mostly the luckiest.
        entrants = [*filter(self.may_win, names[:1]), *ranked[:HEAT]]
        entrants = [name for name in entrants if name not in heat or heat[name][1] is not None]
        if not heat.keys() >= set(entrants):
            key = self.problem.key
            run([Step(key, Stage.SCREEN, tuple(entrants), TIME, DEFAULT_INIT_MODE)])
        timed = sorted((time_us, x) for x in ranked[:HEAT] if (time_us := heat[x][1]) is not None)
        return [*(name for _, name in timed), *ranked[HEAT:]]

    def admit(self, names: Sequence[str], run: RunSteps) -> None:
        evidence, default = self.evidence, names[0]
        candidates = self._ranked(names, run)
        everyone = self.method.check == "all" or (self.listed or len(names)) < CHECK_ALL_BELOW
        batch = max(1, len(candidates)) if everyone else FINALISTS
        passed: list[str] = []
        for start in range(0, _MOST_CANDIDATES, batch):
            tried = candidates[start : start + batch]
            self._examine(examined := names if everyone else [default, *tried], run)
            # Otherwise each of them is about to have its timed launches checked in every round.
            if everyone or not self.method.rounds or evidence.has_unchecked_rounds:
                self._check_timed(examined, run)
            passed += [name for name in tried if self._admits(name, default)]
            # Another batch builds every data set again, which is worth it only if most failed.
            if len(passed) >= FINALISTS // 2 or start + batch >= len(candidates):
                break
        self._passed = [default, *passed[:_MOST_CANDIDATES]]
        # A screen can hold 100,000 entries, and a shard many screens. A short one may be widened.
        if len(names) >= CHECK_ALL_BELOW and not self.cut_short:
            evidence.screened = {name: evidence.screened[name] for name in self._passed}

    def _examine(self, names: Sequence[str], run: RunSteps) -> None:
        """A check at a time for all solutions, so that each data set is built once."""
        for probe in self.problem.probes:
            run(self._missing(names, (probe, None, "GuardPageAll")))
        self._repeat(names, run)
        for case in self.cases:
            run(self._missing(names, (CASE, *case)))
        run(self._missing(names, (REUSE, None, SCREEN_BOUNDS)))

    def _check_timed(self, names: Sequence[str], run: RunSteps) -> None:
        left = [step.solutions[0] for step in self._missing(names, (TIMED, None, None))]
        for start in range(0, len(left), HEAT):
            group = tuple(left[start : start + HEAT])
            run([Step(self.problem.key, Stage.ADMIT, group, TIMED, checked=group)])

    def _missing(self, names: Sequence[str], check: Check) -> list[Step]:
        evidence = self.evidence
        return [
            Step(self.problem.key, Stage.ADMIT, (name,), *check)
            for name in names
            if check not in evidence.checks[name]
            and evidence.can_launch(name)
            # One failure ends the probes. The sweep's own cases are all wanted.
            and (check[0] == CASE or not evidence.standing(name).failed)
        ]

    def _repeat(self, names: Sequence[str], run: RunSteps) -> None:
        """In full for those that can be finalists, down the ranking as some of them fail."""
        evidence, (default, *rivals) = self.evidence, names
        if self.method.check == "all":
            run(self._missing(names, _REPEATS))
            return
        ranked = [
            x for _, x in sorted((evidence.screened[x][1], x) for x in rivals if self.may_win(x))
        ]

        def leading() -> list[str]:
            allow = self.method.allow_less_precise
            hopeful = (x for x in ranked if evidence.is_clear(x, default, allow_less_precise=allow))
            return [default, *itertools.islice(hopeful, FINALISTS)]

        while steps := self._missing(leading(), _REPEATS):
            run(steps)
        steps = self._missing(names, _REPEATS)
        seconds = min(REPEAT_S, ALSO_RANS_REPEAT_S / max(1, len(steps)))
        run([step._replace(repeat_s=seconds) for step in steps])

    def leaders(self) -> list[str]:
        """The admitted finalists of a heat, the fastest first."""
        heat = self.evidence.heat
        times = {x: heat[x][1] for x in self._finalists if self.is_admitted(x) and x in heat}
        return sorted(times, key=lambda name: times[name] or 0)

    def is_admitted(self, name: str) -> bool:
        return self._finalists.get(name, False)

    def round_steps(self) -> list[Step]:
        """One more round for each init mode that lacks one."""
        steps, finalists = [], self._finalists
        for init in dict.fromkeys(init for init, _ in self.cases):
            entrants = {
                name: admitted
                for name, admitted in finalists.items()
                if self.evidence.can_time(name, init)
            }
            number = self.evidence.next_round(init, entrants, self.method.rounds)
            if number is not None:
                step = Step(
                    self.problem.key, Stage.CONFIRM, tuple(entrants), TIME, init, None, number
                )
                # One that has failed is still timed, and a check could only fail it again.
                sound = (x for x in entrants if not self.evidence.standing(x).failed)
                steps.append(step._replace(checked=tuple(sound)))
        return steps
