"""Checked launches of many solutions, queued behind each other on a device that can batch."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from kernelsweep.base.errors import SURVIVABLE
from kernelsweep.devices import inspection
from kernelsweep.devices.base import Device, Launch, Sample, Tally
from kernelsweep.libraries.base import Solution, collect
from kernelsweep.worker.arena import Arena, Change, Watched, changes_in
from kernelsweep.worker.messages import SCREEN_BOUNDS
from kernelsweep.worker.staging import Staged
from kernelsweep.worker.watchdog import Watchdog

MOST_TOGETHER = 128


class BatchResult(NamedTuple):
    launch: Sample
    tallies: list[Tally]
    loose_tallies: list[Tally]
    change: Change | None
    """What it changed besides its outputs."""
    is_whole: bool
    """False behind a solution that wrote into the slack, which would hide a second such write."""


def launch_together(
    device: Device,
    arena: Arena,
    staged: Staged,
    solutions: Sequence[Solution],
    watchdog: Watchdog,
) -> list[BatchResult | None]:
    """Each launch is prepared and inspected as a lone one is. Only the waits are left out.

    None is for one whose call fails, that overruns its time while the host is busy with the
    others, or that runs after another has changed an input.
    """
    # The largest workspace first, so that no buffer is replaced while work is queued on it.
    order = sorted(range(len(solutions)), key=lambda index: -solutions[index].workspace)
    tight = staged.comparisons(addresses := arena.load(staged, solutions[order[0]], SCREEN_BOUNDS))
    comparisons = (*tight, *staged.comparisons(addresses, loose=True))
    watched: dict[int, list[Watched]] = {}
    waiting: list[Callable[[], Sample] | None] = []
    launches: list[Launch] = []  # Held to the end: one may own memory that queued work uses.
    with ExitStack() as owned, watchdog.launching():
        # The slack after a workspace can be empty, hence one more range.
        stride = inspection.result_bytes(len(comparisons), len(arena.watched(SCREEN_BOUNDS)) + 1)
        results = device.borrow_for(owned, MOST_TOGETHER * stride)
        device.fill(results, 0, len(order) * stride)
        for place, solution in enumerate(solutions[index] for index in order):
            watchdog.renew()
            if place:
                arena.reload(staged, solution.workspace)
            if solution.workspace not in watched:
                watched[solution.workspace] = arena.watched(SCREEN_BOUNDS)
                ranges = tuple(each.range for each in watched[solution.workspace])
            waiting.append(None)
            with suppress(*SURVIVABLE):
                launches.append(launch := solution.bind(addresses, staged.scalars))
                wait = device.queue_timed([launch])
                collect(launch)
                waiting[-1] = wait
            device.queue_inspection(comparisons, ranges, results + place * stride)
        samples = []
        for queued in waiting:
            watchdog.renew()
            samples.append(queued() if queued else None)
        rows = device.download(results, len(order) * stride).reshape(-1, stride)

    seen: list[BatchResult | None] = [None] * len(solutions)
    spotless, is_whole = [Tally(0, 0, 0.0)] * len(comparisons), True
    for index, sample, row, marked in zip(order, samples, rows, rows.max(1), strict=True):
        tallies, changes, workspace = spotless, [], solutions[index].workspace
        if marked:
            ranges = tuple(each.range for each in watched[workspace])
            tallies, offsets = inspection.read(row, len(comparisons), ranges)
            changes = changes_in(watched[workspace], offsets)
        if sample and sample.time_us < 1e6 * watchdog.timeout_s:
            change = arena.explain(changes, workspace) if is_whole else None
            seen[index] = BatchResult(
                sample, tallies[: len(tight)], tallies[len(tight) :], change, is_whole
            )
        if changes:
            arena.spoil()
            is_whole = False
            if not all(where.is_slack for where, _ in changes):
                break
    return seen


def repeat_together(
    device: Device,
    arena: Arena,
    staged: Staged,
    solution: Solution,
    watchdog: Watchdog,
    *,
    count: int,
    each_s: float,
) -> tuple[list[list[Tally]], Change | None]:
    """The tallies of each launch whose call did not fail, and what they changed besides outputs.

    We restore no input and no slack in between, so one scan at the end sees every lasting change.
    `each_s` is what a lone check took, with any work that binding the solution queued.
    """
    addresses = arena.load(staged, solution, SCREEN_BOUNDS)
    comparisons, watched = tuple(staged.comparisons(addresses)), arena.watched(SCREEN_BOUNDS)
    stride, done = inspection.result_bytes(len(comparisons), 0), 0
    launches: list[Launch] = []  # Held to the end: one may own memory that queued work uses.

    def repeat() -> None:
        nonlocal done
        watchdog.renew()
        arena.reload(staged, solution.workspace)
        with suppress(*SURVIVABLE):
            # One that holds a whole set of outputs is bound once. Any other must be bound after
            # each `reload`: MIOpen's binding fills the workspace and clears parts of the outputs.
            if not (launches and solution.allocates):
                launches.append(solution.bind(addresses, staged.scalars))
            launches[-1]()
            collect(launches[-1])
            device.queue_inspection(comparisons, (), results + done * stride)
            done += 1

    with ExitStack() as owned, watchdog.launching():
        results = device.borrow_for(owned, count * stride)
        device.fill(results, 0, count * stride)
        # The time is not wanted, but the backlog is: it shows a solution that does not wait for
        # the work before it, as one does that starts on another stream.
        wait = device.queue_timed([repeat] * count, insist=True)
        watchdog.allow(watchdog.timeout_s + 2 * count * each_s).renew()
        wait()
        _, offsets = device.inspect([], [each.range for each in watched])
        rows = device.download(results, done * stride).reshape(-1, stride)
    if changes := changes_in(watched, offsets):
        arena.spoil()
    return list(map(inspection.read_tallies, rows)), arena.explain(changes, solution.workspace)
