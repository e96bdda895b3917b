"""Inside a worker: timing several solutions in turns, for a confirming round or a heat."""

import random
import statistics
import time
from collections.abc import Sequence

from kernelsweep.driver import warming
from kernelsweep.driver.messages import Outcome, Step
from kernelsweep.driver.rig import Rig
from kernelsweep.libraries.base import Solution
from kernelsweep.store.words import Protocol, Stage, Status

_MOST_SAMPLES = {Stage.CONFIRM: 11, Stage.SCREEN: 5}
_LEAST_SAMPLES, _ROUND_US = 3, 50_000


def time_in_turns(rig: Rig, step: Step, outcomes: Sequence[Outcome]) -> None:
    shuffler = random.Random(f"{rig.setup.seed} {step.problem} {step.round}")
    if rig.setup.protocol != Protocol.BENCH:
        _interleave(rig, step, outcomes, shuffler)
        return
    for index in shuffler.sample(range(len(outcomes)), len(outcomes)):
        with rig.recording(outcomes[index]):
            solution = rig.solution(outcomes[index], index)
            time_as_bench(rig, solution, outcomes[index], str(step.init), index)


def time_as_bench(rig: Rig, solution: Solution, outcome: Outcome, init: str, index: int) -> None:
    timer = rig.timer(rig.rotation(init, solution.workspace), solution, index)
    timer.bench()
    rig.note_times(outcome, timer.samples, rig.problem.bytes_moved)


def _interleave(rig: Rig, step: Step, outcomes: Sequence[Outcome], shuffler: random.Random) -> None:
    solutions = {}
    for index, outcome in enumerate(outcomes):
        with rig.recording(outcome):
            solutions[index] = rig.solution(outcome, index)
    timers, wanted = {}, {}
    for index, solution in solutions.items():
        with rig.recording(outcomes[index]):
            rotation = rig.rotation(str(step.init), max(s.workspace for s in solutions.values()))
            timer = rig.timer(rotation, solution, index)
            sample_us = timer.plan(graphs=rig.setup.graphs)
            affordable = int(_ROUND_US / max(1, sample_us))
            if index == max(solutions):
                warming.for_round(rig.device, timer, rig.problem, sample_us)
            timers[index] = timer
            wanted[index] = max(_LEAST_SAMPLES, min(_MOST_SAMPLES[step.stage], affordable))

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
        if outcomes[index].status == Status.OK:
            rig.note_times(outcomes[index], timer.samples, rotation.nbytes)
            outcomes[index].calibration_us = statistics.median(known) if known else None
