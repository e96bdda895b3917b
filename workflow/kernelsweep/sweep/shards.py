"""The plan: what a sweep wants, minus what a run has finished, cut into shards."""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Kept, Method, Needs, Shard, Task
from kernelsweep.sweep.cost import Estimator
from kernelsweep.sweep.sweep import Wanted

MOST_SHARDS = 1000
"""Snakemake's cost per job grows faster than the number of jobs."""

# A shard starts six processes per library, which this many problems make up for.
_PROBLEMS_PER_SHARD = 32

# Long enough to make up for a cluster job's start, and short enough to fit gaps in its queue.
_LONGEST_JOB_S = 300


def shard_count(problems: int, devices: int) -> int:
    # With several devices, spare shards even out the ones that run long.
    least = 1 if devices == 1 else 2 * devices
    return min(problems, MOST_SHARDS, max(least, -(-problems // _PROBLEMS_PER_SHARD)))


def plan_shards(
    run: Run,
    wanted: Mapping[str, Wanted],
    libraries: Sequence[LibrarySpec],
    method: Method,
    devices: int,
    estimator: Estimator | None = None,
    kept: Kept | None = None,
) -> list[Shard]:
    """With an `estimator`, for a cluster. Without one, to fill this machine's `devices`."""
    reached, holders = _history(run)
    goal = functools.cache(method.goal)
    tasks, kept = [], kept or {}
    everyone = tuple(spec.label for spec in libraries)
    for key, each in wanted.items():
        labels = everyone
        if key in holders:
            own_goal = goal(each.cases)
            labels = tuple(
                [x for x in labels if reached.get((key, x)) != (own_goal, kept.get((key, x)))]
            )
        if labels:
            tasks.append(Task(key, each.cases, labels))

    cuts: Sequence[tuple[list[Task], Needs | None]]
    if estimator:
        cuts = cut_by_time(tasks, estimator)
    else:
        # Dealt out like cards, the dearest first, so that shards weigh about the same.
        tasks.sort(key=lambda task: wanted[task.problem].flops, reverse=True)
        count = shard_count(len(tasks), devices)
        cuts = [(tasks[index::count], None) for index in range(count)]
    first = max(map(int, run.planned_shards()), default=0) + 1
    specs = [asdict(spec) for spec in libraries]
    return [
        Shard(
            f"{number:04}",
            method,
            specs,
            own,
            _holders_of(own, holders) if holders else [],
            needs,
            _kept_of(own, kept) if kept else {},
        )
        for number, (own, needs) in enumerate(cuts, first)
    ]


def _holders_of(tasks: Sequence[Task], holders: Mapping[str, list[str]]) -> list[str]:
    return sorted({name for task in tasks for name in holders.get(task.problem, ())}, key=int)


def _kept_of(tasks: Sequence[Task], kept: Kept) -> Kept:
    keys = ((task.problem, label) for task in tasks for label in task.libraries)
    return {key: kept[key] for key in keys if key in kept}


def cut_by_time(tasks: Sequence[Task], estimator: Estimator) -> list[tuple[list[Task], Needs]]:
    """The longest task first, each to the shard that has the least so far."""
    costed = sorted(((estimator.task(x), x) for x in tasks), key=lambda pair: -pair[0].seconds)
    room = max(_LONGEST_JOB_S - estimator.start_s, _LONGEST_JOB_S / 2)
    # A task that is too long by itself fills one shard, and no more.
    count = min(MOST_SHARDS, math.ceil(sum(min(1, needs.seconds / room) for needs, _ in costed)))
    shards: list[list[tuple[Needs, Task]]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    for needs, task in costed:
        load, index = loads[0]
        heapq.heapreplace(loads, (load + needs.seconds, index))
        shards[index].append((needs, task))
    return [
        (
            [task for _, task in shard],
            Needs(
                estimator.start_s + sum(needs.seconds for needs, _ in shard),
                max(needs.memory_bytes for needs, _ in shard),
                max(needs.least_memory_bytes for needs, _ in shard),
            ),
        )
        for shard in shards
    ]


def _history(run: Run) -> tuple[dict[tuple[str, str], object], dict[str, list[str]]]:
    """The goal that each problem and library last reached, and the shards with its records.

    Only the last shard counts, since reports use the last rounds: after settings A, B and A
    again, the finalists of A must be timed once more.
    """
    reached: dict[tuple[str, str], object] = {}
    holders: dict[str, list[str]] = defaultdict(list)
    for name in run.started_shards():
        shard = Shard.read(run.shard_file(name))
        goal, finished = functools.cache(shard.method.goal), run.is_finished(name)
        for task in shard.tasks:
            holders[task.problem].append(name)
            own_goal = goal(task.cases)
            for label in task.libraries:
                key = task.problem, label
                reached[key] = (own_goal, shard.kept.get(key)) if finished else None
    return reached, holders
