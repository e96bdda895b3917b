"""Inside a worker: timing several solutions in turns, and then checking those same launches."""

import random
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from kernelsweep.data.modes import DEFAULT_INIT_MODE
from kernelsweep.driver import warming
from kernelsweep.driver.late_work import drain
from kernelsweep.driver.messages import Outcome, Step
from kernelsweep.driver.rig import Rig
from kernelsweep.driver.timed_check import TimedCheck
from kernelsweep.driver.timing import Timer
from kernelsweep.libraries.base import Solution
from kernelsweep.store.words import Protocol, Stage, Status

_MOST_SAMPLES = {Stage.CONFIRM: 11, Stage.SCREEN: 5, Stage.ADMIT: 1}
_LEAST_SAMPLES, _ROUND_US = 3, 50_000


def time_in_turns(rig: Rig, step: Step, outcomes: Sequence[Outcome]) -> None:
    shuffler = random.Random(f"{rig.setup.seed} {step.problem} {step.round}")
    init, timers = step.init or DEFAULT_INIT_MODE, {}
    solutions = {}
    for index, outcome in enumerate(outcomes):
        with rig.recording(outcome):
            solutions[index] = rig.solution(outcome, index)
    workspace = max((solution.workspace for solution in solutions.values()), default=0)
    if rig.setup.protocol == Protocol.BENCH:
        for index in shuffler.sample(list(solutions), len(solutions)):
            with rig.recording(outcomes[index]):
                rig.rotation(init, workspace)
                timers[index] = time_as_bench(rig, solutions[index], outcomes[index], init, index)
    else:
        timers = _interleave(rig, step, outcomes, solutions, shuffler)
    checked = {
        index: timer
        for index, timer in timers.items()
        if step.solutions[index] in step.checked and outcomes[index].status == Status.OK
    }
    if checked:
        _check(rig, step, outcomes, checked, shuffler)


def time_as_bench(rig: Rig, solution: Solution, outcome: Outcome, init: str, index: int) -> Timer:
    timer = rig.timer(rig.rotation(init, solution.workspace), solution, index)
    timer.bench()
    rig.note_times(outcome, timer.samples, rig.problem.bytes_moved)
    return timer


def _interleave(
    rig: Rig,
    step: Step,
    outcomes: Sequence[Outcome],
    solutions: Mapping[int, Solution],
    shuffler: random.Random,
) -> dict[int, Timer]:
    init, most = step.init or DEFAULT_INIT_MODE, _MOST_SAMPLES[step.stage]
    timers, wanted = {}, {}
    for index, solution in solutions.items():
        with rig.recording(outcomes[index]):
            rotation = rig.rotation(init, max(s.workspace for s in solutions.values()))
            timer = rig.timer(rotation, solution, index)
            sample_us = timer.plan(graphs=rig.setup.graphs)
            affordable = int(_ROUND_US / max(1, sample_us))
            if index == max(solutions) and step.stage != Stage.ADMIT:
                warming.for_round(rig.device, timer, rig.problem, sample_us)
            timers[index] = timer
            wanted[index] = min(most, max(_LEAST_SAMPLES, affordable))

    calibrations = []
    # Pass 0 is thrown away: a graph's first replay uploads it.
    for turn in range(max(wanted.values(), default=0) + 1):
        calibrations.append(rig.device.calibrate())
        for index in shuffler.sample(list(timers), len(timers)):
            if turn <= wanted[index] and outcomes[index].status == Status.OK:
                with rig.recording(outcomes[index]):
                    sample = timers[index].sample()
                    timers[index].samples += [sample] if turn else []
    rig.device.loaded_at = time.monotonic()
    known = [each for each in calibrations if each is not None]
    for index, timer in timers.items():
        if outcomes[index].status == Status.OK and step.stage != Stage.ADMIT:
            rig.note_times(outcomes[index], timer.samples, rotation.nbytes)
            outcomes[index].calibration_us = statistics.median(known) if known else None
    return timers


def _check(
    rig: Rig,
    step: Step,
    outcomes: Sequence[Outcome],
    timers: Mapping[int, Timer],
    shuffler: random.Random,
) -> None:
    # A default that failed is timed beside the others, and may have left work behind.
    drain(rig.device, rig.watch, rig.setup.timeout_s, patient=len(timers) < len(outcomes))
    rig.checker.close()
    # A reference can cost as much as the round, so rounds take turns with the two kinds of data.
    kinds = [False, True] if step.round is None else [step.round % 2 == 0]
    init = step.init or DEFAULT_INIT_MODE
    for new_data in kinds:
        with ExitStack() as owned:
            check = None
            for index, timer in timers.items():
                if (outcome := outcomes[index]).status.failed:
                    continue
                with rig.recording(outcome):
                    if check is None:
                        check = TimedCheck(rig, timer.rotation, init, shuffler, new_data=new_data)
                        owned.callback(check.close)
                    if (verdict := check.verdict(timer)).status != Status.OK:
                        outcome.status, outcome.detail, _, outcome.wrong_map = verdict
    rig.drop_rotation()
