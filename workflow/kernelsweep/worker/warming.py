"""Loading a device until its clocks are steady."""

import time

from kernelsweep.devices.base import Device
from kernelsweep.ops.base import Problem
from kernelsweep.worker.timing import Timer

# Launches this short, or with this few operations per element that they move, leave a GPU below
# its power limit, so no throttling has to set in. An H100 holds its top clock at 32 in bf16.
_LIGHT_US, _LIGHT_OPERATIONS = 15, 40
_STAYS_WARM_S = 0.5
_SLOWED, _LAST_SAMPLES = 1.03, 5


def for_screen(device: Device, timer: Timer) -> None:
    """The screen itself is the load from here on, and its times only pick candidates."""
    _load(timer, min(device.warm_up_s, device.rewarm_s))


def is_light(problem: Problem, launch_us: float) -> bool:
    elements = problem.bytes_moved / problem.tensors[0].dtype.size
    return launch_us < _LIGHT_US or problem.flops < _LIGHT_OPERATIONS * elements


def is_warm(device: Device) -> bool:
    return time.monotonic() - device.loaded_at < _STAYS_WARM_S


def for_round(device: Device, timer: Timer, began: float, *, short: bool) -> bool:
    """Returns whether the launches slowed down, which shows throttling that one reading of the
    clock can miss.

    A `short` one only lets the clocks recover from a heavier load, as they have since the
    round's launches `began`.
    """
    left_s = device.rewarm_s - (time.monotonic() - began)
    times_us = _load(timer, min(device.warm_up_s, left_s) if short else device.warm_up_s)
    last_us = times_us[len(times_us) // 2 :][-_LAST_SAMPLES:]
    return bool(times_us) and min(last_us) > _SLOWED * min(times_us)


def _load(timer: Timer, seconds: float) -> list[float]:
    end, times_us = time.monotonic() + seconds, []
    while time.monotonic() < end:
        times_us.append(timer.sample().time_us)
    return times_us
