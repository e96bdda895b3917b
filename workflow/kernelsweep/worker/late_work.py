"""Work that goes on after its launch has ended: on another stream, or in another thread."""

from collections.abc import Callable, Mapping

from kernelsweep.devices.base import Device, Unchanged
from kernelsweep.store.checks import OUTLIVES
from kernelsweep.worker.watchdog import Watchdog

# One wait can be a library's threads starting, or the host being busy.
_WAITS_IN_A_ROW = 4
_DRAIN_S = 2.0
"""More than a device itself waits for threads."""


def drain(device: Device, watchdog: Watchdog, *, patient: bool = False) -> bool:
    with watchdog.allow(watchdog.timeout_s + _DRAIN_S):
        return device.drain(patient=patient)


def late_work(
    device: Device,
    watchdog: Watchdog,
    launch: Callable[[], object],
    written: Mapping[str, Unchanged],
    *,
    patient: bool = False,
    replayed: Callable[[], bool] = lambda: False,
) -> str | None:
    """What is at fault, if anything. `written` is overwritten, so that even a right value shows.

    `replayed` says whether the launch just made was of graphs. They leave no stream running, since
    their capture would have failed. A long wait after them is the driver's own work, which grows
    with their branches.
    """
    for _ in range(_WAITS_IN_A_ROW):
        launch()
        for each in written.values():
            device.fill(each.address, each.byte, each.nbytes)
        was_busy = drain(device, watchdog, patient=patient)
        _, offsets = device.inspect([], list(written.values()))
        for name, offset in zip(written, offsets, strict=True):
            if offset is not None:
                return f"{OUTLIVES}: it wrote to {name} afterwards, at byte {offset:,}"
        if replayed() or not was_busy:
            return None
    return f"{OUTLIVES}: {'a thread' if device.is_host else 'another stream'} was still running"
