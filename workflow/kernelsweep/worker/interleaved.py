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
    init, most = step.init or DEFAULT_INIT_MODE, _MOST_SAMPLES[step.stage]
    timers, wanted, began = {}, {}, time.monotonic()
    device, load = resources.device, (step.problem, init)
    for index, solution in solutions.items():
        with resources.recording(outcomes[index]):
            rotation = resources.rotation(init, max(s.workspace for s in solutions.values()))
            timer = resources.timer(rotation, solution, index)
            sample_us = timer.plan(
                graphs=resources.setup.graphs, for_check=step.stage == Stage.ADMIT
            )
            affordable = int(_ROUND_US / max(1, sample_us))
            if index == max(solutions) and step.stage != Stage.ADMIT:
                launch_us = sample_us / timer.launches
                light = load in device.unthrottled or warming.is_light(resources.problem, launch_us)
                # A shortlist follows its screen, though that load may have been another worker's.
                warm = step.stage == Stage.SCREEN or warming.is_warm(device)
                warming.for_round(device, timer, began, short=light and warm)
            timers[index] = timer
            wanted[index] = min(most, max(_LEAST_SAMPLES, affordable))
            if is_crowded:
                timer.unbind()

    calibrations = []
    # Pass 0 is thrown away: a graph's first replay uploads it.
    for turn in range(max(wanted.values(), default=0) + 1):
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
    device.loaded_at = time.monotonic()
    known = [each for each in calibrations if each is not None]
    for index, timer in timers.items():
        if outcomes[index].status == Status.OK and step.stage != Stage.ADMIT:
            resources.note_times(outcomes[index], timer.samples, rotation.nbytes)
            outcomes[index].calibration_us = statistics.median(known) if known else None
    device.unthrottled.discard(load)
    if any(each.core_mhz and each.core_mhz >= device.unthrottled_mhz for each in outcomes):
        device.unthrottled.add(load)
    return timers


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
