"""The disposable process in which solutions run. Its start-up time is the price of each fault."""

import ctypes
import gc
import os
import resource
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.base.errors import (
    BadInputError,
    DeviceFaultError,
    LibraryError,
    RunError,
    UnsupportedError,
)
from kernelsweep.base.status import Status
from kernelsweep.devices import hip_runtime, open_device
from kernelsweep.devices.base import Unchanged
from kernelsweep.libraries import kind_of, open_library
from kernelsweep.ops import problem_from_key
from kernelsweep.worker.arena import ALIGNMENT_NOTE, LEAST_ALIGNED
from kernelsweep.worker.batches import Batcher
from kernelsweep.worker.messages import (
    Broken,
    Fault,
    FirstCalls,
    GuardTest,
    Listing,
    Load,
    Release,
    Setup,
    Step,
)
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.runner import ProblemRunner
from kernelsweep.worker.watchdog import Watchdog

_PR_SET_PDEATHSIG = 1


def _prepare_for_hip(setup: Setup) -> None:
    hip_runtime.drop_repeated_list()  # For good, since PyTorch reads it too.
    if (spec := setup.library) and kind_of(spec.options.get("library", spec.name)).uses_pytorch:
        hip_runtime.use_that_of_pytorch()


class Worker:
    def __init__(self, connection: Connection, watchdog: Watchdog, setup: Setup) -> None:
        self._connection, self._watchdog, self._setup = connection, watchdog, setup
        self._runner: ProblemRunner | None = None
        self._touched: int | None = None
        if setup.device.kind == "hip":
            _prepare_for_hip(setup)
        self._device = open_device(setup.device)
        self._batcher = Batcher(queues=self._device.can_batch)
        self._device.on_memory_fault(self._report_address)
        with self._device.starting():
            self._library = open_library(setup.library, self._device) if setup.library else None
        if setup.device.kind == "hip":
            hip_runtime.require_only_one()
        self._device.accept_threads()

    def serve(self) -> None:
        self._connection.send(self._library.identity() if self._library else {})
        gc.freeze()  # Or each full collection would walk through every module.
        try:
            while True:
                for group in self._batcher.groups(self._connection.recv()):
                    self._watchdog.begin(len(group))
                    answers = self._answers(group)
                    self._watchdog.begin(1)
                    self._connection.send(answers)
        except DeviceFaultError as fault:
            self._report(str(fault), out_of_bounds=fault.out_of_bounds)

    def _answers(self, group: Sequence[Any]) -> Sequence[object]:
        request: Listing | Load | FirstCalls | Release | Step | GuardTest = group[0]
        if isinstance(request, GuardTest):
            self._test_guard(request)
            return [None]
        if self._runner and (
            isinstance(request, Release) or self._runner.resources.problem.key != request.problem
        ):
            self._runner.resources.close()
            self._runner = None
        if isinstance(request, Release):
            device = self._device
            device.loaded_at = max(device.loaded_at, request.loaded_at)
            if request.unthrottled is not None:
                device.unthrottled = set(request.unthrottled)
            return [Release(device.loaded_at, frozenset(device.unthrottled))]
        if self._runner is None:
            assert self._library is not None
            problem = problem_from_key(request.problem)
            self._runner = ProblemRunner(
                Resources(self._device, self._library, problem, self._setup, self._watchdog)
            )
        if isinstance(request, Load):
            self._runner.resources.load(request)
            return [None]
        if isinstance(request, FirstCalls):
            self._runner.resources.make_first_calls(request.solutions)
            return [None]
        if isinstance(request, Listing):
            return [self._runner.list_solutions(request)]
        runner = self._runner
        answers = runner.screen_together(group) if len(group) > 1 else [runner.run(request)]
        if self._library and any(x.status == Status.WRONG for each in answers for x in each):
            self._library.forget_state()
        return answers

    def _test_guard(self, test: GuardTest) -> None:
        # Neighbours on both sides: a guard that works only by being alone is no guard.
        buffer = [self._device.allocate_guarded(1) for _ in range(3)][1]
        first, last = (
            buffer.address - test.outside,
            buffer.address + buffer.nbytes - 1 + test.outside,
        )
        self._touched = last if test.back else first
        self._device.inspect([], [Unchanged(self._touched, 1)])

    def _report_address(self, address: int) -> None:
        checker = self._runner.resources.checker if self._runner else None
        place = checker.arena.describe(address) if checker and checker.mode else None
        if self._runner and checker and checker.mode and not place:
            place = self._runner.resources.catalogue().describe(address)
        detail = f"SIGSEGV at {place or f'address {address:#x}'}"
        self._report(detail, out_of_bounds=place is not None or address == self._touched)

    def _report(self, detail: str, *, out_of_bounds: bool) -> None:
        mode = self._runner.resources.checker.mode if self._runner else None
        if mode == LEAST_ALIGNED:
            detail += f" {ALIGNMENT_NOTE}"
        elif mode and mode.startswith("Guard"):
            detail += f" under {mode}"
        self._connection.send(
            Fault(Status.OUT_OF_BOUNDS if out_of_bounds else Status.CRASHED, detail)
        )
        os._exit(1)


def main() -> None:
    # An endless loop would otherwise hold the device for ever.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A handler such as apport ignores that limit, and would read gigabytes at every fault.
    with suppress(OSError):
        Path("/proc/self/coredump_filter").write_text("0")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    np.seterr(all="ignore")
    connection = Connection(int(sys.argv[1]))
    try:
        setup = connection.recv()
        try:
            worker = Worker(connection, Watchdog(int(sys.argv[2]), setup.timeout_s), setup)
        except UnsupportedError as error:
            connection.send(Broken(str(error), library_missing=True))
        else:
            worker.serve()
    except (EOFError, ConnectionError):
        pass  # The supervisor has gone.
    except (BadInputError, RunError) as error:
        connection.send(Broken(str(error)))
    except (OSError, LibraryError, UnsupportedError, MemoryError) as error:
        connection.send(Broken(f"{type(error).__name__}: {error}"))
    except Exception:
        connection.send(Broken(traceback.format_exc()))
