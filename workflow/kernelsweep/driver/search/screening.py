"""A contest's screen under `search`: propose a batch, have it vetted, look, and learn."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kernelsweep.data.fill import generator
from kernelsweep.driver.contest import Contest, RunSteps
from kernelsweep.driver.messages import Exploration, Exploring, Listing, Outcome, Vetting
from kernelsweep.driver.search import SEARCH_SAMPLE
from kernelsweep.driver.search.strategy import Strategy

# Reached only where most proposals do not fit the problem.
_MOST_BATCHES = 30

Ask = Callable[[Listing], Any]


def screen(contest: Contest, hints: Sequence[str], ask: Ask, run: RunSteps) -> list[str] | Outcome:
    """The names that were screened, the default first; or the outcome of the whole problem."""
    key, setting = contest.problem.key, contest.method.solutions
    known = tuple(dict.fromkeys([*hints, *contest.evidence.screened]))
    answer: list[str] | Exploration | Outcome
    answer = ask(Exploring(key, known) if setting == "search" else Listing(key, setting))
    if isinstance(answer, Outcome):
        return answer
    names = answer.heuristic if isinstance(answer, Exploration) else answer
    contest.default = names[0]
    run(contest.screen_steps(names))
    if not isinstance(answer, Exploration):
        return names
    failure = _search(contest, answer, known, ask, run)
    return failure or list(dict.fromkeys([*names, *contest.evidence.screened]))


def _search(
    contest: Contest, exploration: Exploration, known: Sequence[str], ask: Ask, run: RunSteps
) -> Outcome | None:
    """It ends by the count of looks alone, so a finished search finds nothing to do on resuming."""
    key, screened = contest.problem.key, contest.evidence.screened
    if len(screened) >= SEARCH_SAMPLE:
        return None
    names = exploration.candidates.names
    strategy = Strategy(exploration.candidates, generator(contest.method.seed, key, "solutions"))
    asked = {*exploration.heuristic, *known}
    batch = {row: name for row, name in enumerate(names[: len(asked)]) if name in asked}
    for _ in range(_MOST_BATCHES):
        if new := _unscreened(batch.values(), contest)[: SEARCH_SAMPLE - len(screened)]:
            fitting: list[str] | Outcome = ask(Vetting(key, new))
            if isinstance(fitting, Outcome):
                return fitting
            run(contest.screen_steps(fitting))
        if len(screened) >= SEARCH_SAMPLE:
            break
        for row, name in batch.items():
            time_us = screened[name][1] if name in screened else None
            strategy.note(row, time_us, may_win=time_us is not None and contest.may_win(name))
        batch = {row: names[row] for row in strategy.propose(SEARCH_SAMPLE - len(screened))}
        if not batch:
            break
    return None


def _unscreened(names: Iterable[str], contest: Contest) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name not in contest.evidence.screened)
