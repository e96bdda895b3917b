"""On a worker's PYTHONPATH, this launches some variants of kernels/sly.c on a second CUDA stream.

A kernel file is device code, which cannot do so by itself.
"""

import functools
import itertools
from dataclasses import replace

from cuda.bindings import driver

from kernelsweep.libraries.kernel_file.library import _Variants

prepare, calls = _Variants.prepare, itertools.count()


@functools.cache
def stream_and_event():
    _, stream = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
    _, event = driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    return int(stream), event


def order(first, then):
    _, event = stream_and_event()
    driver.cuEventRecord(event, first)
    driver.cuStreamWaitEvent(then, event, 0)


def launch_with(fault, device, launch, output):
    own, (second, _) = device.stream, stream_and_event()
    extra = fault in ("stream_writes_late", "leaves_a_stream")
    if extra:
        launch()
    if fault != "ignores_the_stream":
        order(own, second)
    device.stream = second
    (device._spin(2000) if extra else launch)()
    if fault == "stream_writes_late":
        device.fill(output, 0, 4)
    device.stream = own
    if fault == "joins_its_stream" or (fault == "forks_when_tired" and next(calls) < 400):
        order(second, own)


def on_a_second_stream(self, name):
    solution, fault = prepare(self, name), name.removeprefix("FAULT=")
    if "stream" not in fault and "forks" not in fault:
        return solution

    def bind(addresses, scalars):
        launch = solution.bind(addresses, scalars)
        return functools.partial(launch_with, fault, self._library.device, launch, addresses["d"])

    return replace(solution, bind=bind)


_Variants.prepare = on_a_second_stream
