"""Checked launches of many solutions on a GPU, queued behind each other."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from kernelsweep.devices.base import Sample, Tally
from kernelsweep.devices.gpu import Gpu
from kernelsweep.driver.arena import Arena
from kernelsweep.driver.messages import SCREEN_BOUNDS
from kernelsweep.driver.staging import Staged
from kernelsweep.driver.watch import Watch
from kernelsweep.errors import SURVIVABLE
from kernelsweep.libraries.base import Solution

Seen = tuple[Sample, list[Tally]]


def launch_together(
    gpu: Gpu,
    arena: Arena,
    staged: Staged,
    solutions: Sequence[Solution],
    watch: Watch,
    timeout_s: float,
) -> list[Seen | None]:
    """Each starts on poisoned outputs and workspace, and has every element of its outputs compared.

    Inputs and slack are scanned once, at the end. If they changed, all get None and the change
    is left in place. None is also for one whose call fails, or that overruns its time while the
    host is busy with the others.
    """
    order = sorted(range(len(solutions)), key=lambda index: -solutions[index].workspace)
    outputs = len(staged.outputs)
    waiting: dict[int, Callable[[], Sample]] = {}
    addresses = arena.load(staged, solutions[order[0]], SCREEN_BOUNDS)
    comparisons = tuple(staged.comparisons(addresses, loose=False))
    gpu.clear_tallies()
    samples = {}
    with watch.allow(timeout_s):
        for index in order:
            watch.renew()
            if index != order[0]:
                arena.reload(staged, solutions[index].workspace)
            with suppress(*SURVIVABLE):
                waiting[index] = gpu.queue_timed([solutions[index].bind(addresses, staged.scalars)])
            gpu.queue_comparisons(comparisons, index * outputs)
        for index, wait in waiting.items():
            watch.renew()
            samples[index] = wait()
        _, changes = gpu.inspect([], [each.range for each in arena.watched(SCREEN_BOUNDS)])
        tallies = gpu.read_tallies(len(solutions) * outputs)

    seen: list[Seen | None] = [None] * len(solutions)
    if any(change is not None for change in changes):
        return seen
    for index, sample in samples.items():
        if sample.time_us < 1e6 * timeout_s:
            seen[index] = sample, tallies[index * outputs : (index + 1) * outputs]
    return seen
