"""What a run's shards have finished, as far as their files are still there to show it."""

import functools
import math
from collections import defaultdict
from collections.abc import Container
from pathlib import Path

from kernelsweep.store.coverage import Coverage
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Shard

Pair = tuple[str, str]
"""A problem and a label."""


def finished_work(
    run: Run, budget_s: float | None, unusable: Container[Path]
) -> tuple[dict[Pair, object], dict[str, list[str]]]:
    """The goal that each problem and library last reached, and the shards with its records.

    Only the last shard counts, since reports use the last rounds: after settings A, B and A
    again, the finalists of A must be timed once more. What a budget cut short has reached its
    goal only for a budget that is no larger. What went on from records that are lost has not.
    """

    def is_there(path: Path) -> bool:
        return path not in unusable and path.exists()

    @functools.cache
    def given_to(name: str) -> set[Pair] | None:
        file = run.shard_file(name)
        return Shard.read(file).pairs if is_there(file) else None

    started = [
        name
        for name in run.started_shards()
        if any(map(is_there, run.journals(name))) or is_there(run.parquet(name))
    ]
    present = set(started)
    reached: dict[Pair, object] = {}
    holders: dict[str, list[str]] = defaultdict(list)
    for name in started:
        if not is_there(run.shard_file(name)):
            pairs = _recorded(run, name)
            reached |= dict.fromkeys(pairs)
            for problem in {problem for problem, _ in pairs}:
                holders[problem].append(name)
            continue
        shard = Shard.read(run.shard_file(name))
        goal, finished = functools.cache(shard.method.goal), is_there(run.parquet(name))
        for task in shard.tasks:
            holders[task.problem].append(name)
            own_goal = goal(task.cases)
            for label in task.libraries:
                key = task.problem, label
                reached[key] = (own_goal, shard.kept.get(key)) if finished else None
        if finished and shard.share and (budget_s or math.inf) > shard.share.budget_s:
            whole = {x[:2] for x in Coverage.read(run, name).explored if not x.cut_short}
            reached |= dict.fromkeys(shard.pairs - whole)
        for lost in map(given_to, set(shard.earlier) - present):
            reached |= dict.fromkeys(shard.pairs if lost is None else shard.pairs & lost)
    return reached, holders


def _recorded(run: Run, name: str) -> set[Pair]:
    # Late, since planning needs pyarrow for nothing else.
    from kernelsweep.store.records import pairs_of, read_records

    return set(pairs_of(read_records(run, [name], ["problem", "library"])))
