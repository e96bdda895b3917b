"""Turning outcomes into records."""

import time
from collections.abc import Sequence

from kernelsweep.base.status import TIME, Record, Stage, Status
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.store.shard import Method
from kernelsweep.tuner.command import command, library_options, with_variables
from kernelsweep.tuner.discovery import FoundLibrary
from kernelsweep.tuner.problem_tuner import ProblemTuner
from kernelsweep.worker.messages import Outcome, Step

_LONGEST_DETAIL = 2000


class Recorder:
    def __init__(
        self,
        run: str,
        device: DeviceInfo,
        library: FoundLibrary,
        method: Method,
        tuner: ProblemTuner,
    ) -> None:
        self._tuner, problem = tuner, tuner.problem
        self.label = library.spec.label
        options = library_options(device.kind, library.spec, method)
        self._options = with_variables(options, library.identity)
        self._constant = {
            "run": run,
            "op": problem.op,
            "problem": problem.key,
            "library": library.spec.label,
            "seed": method.seed,
            "flops": float(problem.flops),
            "bytes_moved": float(problem.bytes_moved),
            "device": device.model,
            "device_id": device.id,
            "driver": device.driver,
            "guard": device.guard,
            "library_version": library.identity["version"],
            "library_build": library.identity["build"],
        }

    def records(self, step: Step, outcomes: Sequence[Outcome]) -> list[Record]:
        return [self._record(step, outcome) for outcome in outcomes]

    def _record(self, step: Step, outcome: Outcome) -> Record:
        tuner, name = self._tuner, outcome.solution
        record = {
            **self._constant,
            **vars(outcome),
            "detail": outcome.detail[:_LONGEST_DETAIL],
            "is_default": name is not None and name == tuner.default,
            "stage": step.stage,
            "probe": step.probe,
            "init": step.init,
            "bounds_check": step.bounds_check,
            "round": step.round,
            "admitted": None,
            "measured_at": time.time_ns() // 1000,
            "command": command(
                step.problem,
                self._options,
                solution=name,
                probe=step.probe if name else None,
                init=step.init,
                bounds_check=step.bounds_check,
            ),
        }
        if step.stage == Stage.CONFIRM and name in tuner.evidence.screened:
            record["admitted"] = tuner.is_admitted(name)
            # A time checks nothing, so it must not read as a pass for a solution that failed.
            if outcome.status == Status.OK:
                record["status"] = tuner.evidence.standing(name)
            elif outcome.status.failed:
                record |= {"time_us": None, "samples_us": None, "admitted": False}
        elif step.probe == TIME and outcome.status == Status.OK and step.stage == Stage.SCREEN:
            record["status"] = tuner.evidence.screened[str(name)][0]
        return record
