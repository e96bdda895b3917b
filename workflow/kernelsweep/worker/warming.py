"""Loading a device until its clocks are steady."""

import time

from kernelsweep.devices.base import Device
from kernelsweep.ops.base import Problem
from kernelsweep.worker.timing import Timer

# Launches this short, or with this few operations per element that they move, leave a GPU below
# its power limit, so no throttling has to set in. An H100 holds its top clock at 32 in bf16.
_LIGHT_US, _LIGHT_OPERATIONS = 15, 40
_STAYS_WARM_S = 0.5


def for_screen(device: Device, timer: Timer) -> None:
    """The screen itself is the load from here on, and its times only pick candidates."""
    _load(timer, min(device.warm_up_s, device.rewarm_s))


def is_light(problem: Problem, launch_us: float) -> bool:
    elements = problem.bytes_moved / problem.tensors[0].dtype.size
    return launch_us < _LIGHT_US or problem.flops < _LIGHT_OPERATIONS * elements


def is_warm(device: Device) -> bool:
    return time.monotonic() - device.loaded_at < _STAYS_WARM_S


def for_round(device: Device, timer: Timer, began: float, *, short: bool) -> None:
    """A `short` one only lets the clocks recover from a heavier load, as they have since the
    round's launches `began`."""
    left_s = device.rewarm_s - (time.monotonic() - began)
    _load(timer, min(device.warm_up_s, left_s) if short else device.warm_up_s)


def _load(timer: Timer, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        timer.sample()
