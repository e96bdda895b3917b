"""Inside a worker: timing several solutions in turns, and then checking those same launches."""

import random
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from kernelsweep.base.status import Protocol, Stage, Status
from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.libraries.base import Solution
from kernelsweep.worker import warming
from kernelsweep.worker.late_work import drain
from kernelsweep.worker.messages import Outcome, Step
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.timed_check import TimedCheck
from kernelsweep.worker.timing import Timer

_MOST_SAMPLES = {Stage.CONFIRM: 11, Stage.SCREEN: 5, Stage.ADMIT: 1}
_LEAST_SAMPLES, _ROUND_US = 3, 50_000
_AGREEING = 1.01
"""More samples than three that are this close change little: rounds differ by more than that."""
_APART = 2
"""A solution that takes this many times as long as the fastest cannot win by a drift."""


def time_interleaved(resources: Resources, step: Step, outcomes: Sequence[Outcome]) -> None:
    shuffler = random.Random(f"{resources.setup.seed} {step.problem} {step.round}")
    init, timers = step.init or DEFAULT_INIT_MODE, {}
    solutions = {}
    for index, outcome in enumerate(outcomes):
        with resources.recording(outcome):
            solutions[index] = resources.solution(outcome, index)
    workspace = max((solution.workspace for solution in solutions.values()), default=0)
    is_crowded = resources.is_crowded_by(solutions.values())
    if resources.setup.protocol == Protocol.BENCH:
        for index in shuffler.sample(list(solutions), len(solutions)):
            with resources.recording(outcomes[index]):
                resources.rotation(init, workspace)
                timers[index] = time_as_bench(
                    resources, solutions[index], outcomes[index], init, index
                )
                if is_crowded:
                    timers[index].unbind()
    else:
        timers = _interleave(resources, step, outcomes, solutions, shuffler, is_crowded=is_crowded)
    checked = {
        index: timer
        for index, timer in timers.items()
        if step.solutions[index] in step.checked and outcomes[index].status == Status.OK
    }
    if checked:
        _check(resources, step, outcomes, checked, shuffler, is_crowded=is_crowded)


def time_as_bench(
    resources: Resources, solution: Solution, outcome: Outcome, init: str, index: int
) -> Timer:
    timer = resources.timer(resources.rotation(init, solution.workspace), solution, index)
    timer.bench()
    resources.note_times(outcome, timer.samples, resources.problem.bytes_moved)
    return timer


def _interleave(
    resources: Resources,
    step: Step,
    outcomes: Sequence[Outcome],
    solutions: Mapping[int, Solution],
    shuffler: random.Random,
    *,
    is_crowded: bool,
) -> dict[int, Timer]:
    init, device = step.init or DEFAULT_INIT_MODE, resources.device
    timers, began = {}, time.monotonic()
    for index, solution in solutions.items():
        with resources.recording(outcomes[index]):
            rotation = resources.rotation(init, max(s.workspace for s in solutions.values()))
            timer = resources.timer(rotation, solution, index)
            timer.plan(graphs=resources.setup.graphs, for_check=step.stage == Stage.ADMIT)
            timers[index] = timer
            if is_crowded:
                timer.unbind()

    for place, group in enumerate(_groups(resources, step, timers)):
        load, slowed = (step.problem, init, place), False
        if step.stage != Stage.ADMIT:
            # Most often the default: it is the same in the next run, and in a library above this.
            index = _leaders(step, group)[0]
            light = warming.is_light(resources.problem, group[index].planned_us)
            # A shortlist follows its screen, though that load may have been another worker's.
            warm = step.stage == Stage.SCREEN or warming.is_warm(device)
            with resources.recording(outcomes[index]):
                short = warm and (light or load in device.unthrottled)
                slowed = warming.for_round(device, group[index], began, short=short)
            if is_crowded:
                group[index].unbind()
        if place:
            resources.forget_clocks()
        _take_turns(resources, step, outcomes, group, shuffler, is_crowded=is_crowded)
        began = device.loaded_at = time.monotonic()
        device.unthrottled.discard(load)
        core_mhz = max(outcomes[index].core_mhz or 0 for index in group)
        # A mistake here would last, since a short warm-up never reaches the power limit.
        if core_mhz >= device.unthrottled_mhz and not slowed:
            device.unthrottled.add(load)
    return timers


def _leaders(step: Step, timers: Mapping[int, Timer]) -> list[int]:
    """Those whose load may set the clock. One that has failed may be doing next to nothing."""
    return [index for index in timers if step.solutions[index] in step.checked] or list(timers)


def _groups(resources: Resources, step: Step, timers: dict[int, Timer]) -> list[dict[int, Timer]]:
    """At a GPU's power limit, a slow solution would let the clock rise for the fast ones."""
    fastest_us = min((timers[index].planned_us for index in _leaders(step, timers)), default=0)
    may_throttle = not (resources.device.is_host or warming.is_light(resources.problem, fastest_us))
    slow = {}
    if may_throttle and step.stage == Stage.CONFIRM:
        slow = {index: x for index, x in timers.items() if x.planned_us > _APART * fastest_us}
    fast = {index: x for index, x in timers.items() if index not in slow}
    return [group for group in (fast, slow) if group]


def _take_turns(
    resources: Resources,
    step: Step,
    outcomes: Sequence[Outcome],
    timers: Mapping[int, Timer],
    shuffler: random.Random,
    *,
    is_crowded: bool,
) -> None:
    device, calibrations, wanted = resources.device, [], {}
    for index, timer in timers.items():
        affordable = int(_ROUND_US / max(1, timer.planned_us * timer.launches))
        wanted[index] = min(_MOST_SAMPLES[step.stage], max(_LEAST_SAMPLES, affordable))
    # Pass 0 is thrown away: a graph's first replay uploads it.
    for turn in range(max(wanted.values()) + 1):
        calibrations.append(device.calibrate())
        for index in shuffler.sample(list(timers), len(timers)):
            if turn <= wanted[index] and outcomes[index].status == Status.OK:
                with resources.recording(outcomes[index]):
                    sample = timers[index].sample()
                    timers[index].samples += [sample] if turn else []
                if is_crowded:
                    timers[index].unbind()
        if turn >= _LEAST_SAMPLES and not device.is_host and all(map(_agrees, timers.values())):
            break
    known = [each for each in calibrations if each is not None]
    for index, timer in timers.items():
        if outcomes[index].status == Status.OK and step.stage != Stage.ADMIT:
            resources.note_times(outcomes[index], timer.samples, timer.rotation.nbytes)
            outcomes[index].calibration_us = statistics.median(known) if known else None


def _agrees(timer: Timer) -> bool:
    times = [sample.time_us for sample in timer.samples]
    return not times or max(times) <= _AGREEING * min(times)


def _check(
    resources: Resources,
    step: Step,
    outcomes: Sequence[Outcome],
    timers: Mapping[int, Timer],
    shuffler: random.Random,
    *,
    is_crowded: bool,
) -> None:
    # A default that failed is timed beside the others, and may have left work behind.
    drain(resources.device, resources.watchdog, patient=len(timers) < len(outcomes))
    resources.checker.close()
    # A reference can cost as much as the round, so rounds take turns with the two kinds of data.
    kinds = [False, True] if step.round is None else [step.round % 2 == 0]
    init = step.init or DEFAULT_INIT_MODE
    for new_data in kinds:
        with ExitStack() as owned:
            check = None
            for index, timer in timers.items():
                if (outcome := outcomes[index]).status.failed:
                    continue
                if is_crowded or resources.is_large:
                    for each in timers.values():
                        each.unbind()
                with resources.recording(outcome):
                    if check is None:
                        check = TimedCheck(
                            resources, timer.rotation, init, shuffler, new_data=new_data
                        )
                        owned.callback(check.close)
                    samples, result = timer.samples, check.run(timer)
                    if timer.samples is not samples and step.stage != Stage.ADMIT:
                        resources.note_times(outcome, timer.samples, timer.rotation.nbytes)
                    if result.status != Status.OK:
                        outcome.status, outcome.detail, _, outcome.wrong_map = result
    resources.drop_rotation()
