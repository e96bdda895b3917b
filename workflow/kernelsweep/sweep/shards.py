"""The plan: what a sweep wants, minus what a run has finished, cut into shards."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Method, Shard, Task
from kernelsweep.sweep.sweep import Wanted

MOST_SHARDS = 1000
"""Snakemake's cost per job grows faster than the number of jobs."""

# A shard starts six processes per library, which this many problems make up for.
_PROBLEMS_PER_SHARD = 32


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
) -> list[Shard]:
    reached, holders = _history(run)
    goal = functools.cache(method.goal)
    tasks = []
    for key, each in wanted.items():
        labels = tuple(
            x.label for x in libraries if reached.get((key, x.label)) != goal(each.cases)
        )
        if labels:
            tasks.append(Task(key, each.cases, labels))

    # Dealt out like cards, the dearest first, so that shards weigh about the same.
    tasks.sort(key=lambda task: -wanted[task.problem].flops)
    count = shard_count(len(tasks), devices)
    first = max(map(int, run.planned_shards()), default=0) + 1
    specs = [asdict(spec) for spec in libraries]
    return [
        Shard(
            f"{first + index:04}",
            method,
            specs,
            tasks[index::count],
            sorted(
                {name for task in tasks[index::count] for name in holders[task.problem]}, key=int
            ),
        )
        for index in range(count)
    ]


def _history(run: Run) -> tuple[dict[tuple[str, str], str | None], dict[str, list[str]]]:
    """The goal that each problem and library last reached, and the shards with its records.

    Only the last shard counts, since reports use the last rounds: after settings A, B and A
    again, the finalists of A must be timed once more.
    """
    reached: dict[tuple[str, str], str | None] = {}
    holders: dict[str, list[str]] = defaultdict(list)
    for name in run.started_shards():
        shard = Shard.read(run.shard_file(name))
        goal, finished = functools.cache(shard.method.goal), run.is_finished(name)
        for task in shard.tasks:
            holders[task.problem].append(name)
            for label in task.libraries:
                reached[task.problem, label] = goal(task.cases) if finished else None
    return reached, holders
