"""What is found out before anything is measured: the libraries' identities, and the guard pages."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from kernelsweep.devices.base import DeviceInfo
from kernelsweep.driver.messages import Setup, Touch
from kernelsweep.driver.process import WorkerDiedError, WorkerProcess
from kernelsweep.errors import BadInputError, RunError, UnsupportedError
from kernelsweep.libraries import vendor_libraries
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.words import Status

_ATTEMPTS = 3
"""For a worker that is killed from outside."""


@dataclass(frozen=True)
class FoundLibrary:
    spec: LibrarySpec
    identity: dict[str, str]


def identify(device: DeviceInfo, spec: LibrarySpec, lease: int | None = None) -> FoundLibrary:
    """In a worker, since a library can take a process down by being loaded."""
    for _ in range(_ATTEMPTS):
        with closing(WorkerProcess(Setup(device, spec), lease=lease)) as worker:
            try:
                return FoundLibrary(spec, worker.wait_until_ready())
            except WorkerDiedError as death:
                reason = death.detail
                if not death.from_outside:
                    break
    raise UnsupportedError(f"loading it ended with {reason}")


def find_libraries(
    device: DeviceInfo, wanted: Sequence[tuple[str, LibrarySpec]] | None
) -> list[FoundLibrary]:
    """Each of `wanted`, which is paired with its place for errors; or all that are present."""
    found, missing = [], []
    present = [("libraries", LibrarySpec(name, name)) for name in vendor_libraries(device.kind)]
    for place, spec in wanted or present:
        try:
            found.append(identify(device, spec))
        except UnsupportedError as error:
            missing.append(f"{place}: library {spec.label} cannot be used: {error}")
    if missing and (wanted or not found):
        raise BadInputError(missing[0])
    return found


def require_guard_pages(device: DeviceInfo, lease: int | None = None) -> None:
    """Read a buffer's end byte, which must work, and the next one, which must fault."""
    untested = [False, True]
    for _ in range(_ATTEMPTS):
        with ExitStack() as stack:
            workers = {
                back: stack.enter_context(closing(WorkerProcess(Setup(device, None), lease=lease)))
                for back in untested
            }
            untested = [back for back, worker in workers.items() if not _guard_holds(worker, back)]
        if not untested:
            return
    raise RunError("the guard pages cannot be tested: their workers keep being killed")


def _guard_holds(worker: WorkerProcess, back: bool) -> bool:
    """False if the worker was killed from outside."""
    answered = 0
    try:
        for _ in worker.ask([Touch(back, outside=False), Touch(back, outside=True)]):
            answered += 1
        cause = "a read outside the buffer did not fault"
    except WorkerDiedError as death:
        if death.from_outside or (answered == 1 and death.status == Status.OUT_OF_BOUNDS):
            return not death.from_outside
        cause = death.detail
    raise RunError(f"the {'back' if back else 'front'} guard page failed its self-test: {cause}")
