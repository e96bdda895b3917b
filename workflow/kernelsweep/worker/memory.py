"""The memory that checking and timing a problem takes."""

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices import host
from kernelsweep.devices.base import Device
from kernelsweep.ops.base import Problem


def memory_needs(problem: Problem, *, on_cpu: bool) -> tuple[int, int]:
    """Bytes on the device and on the host. A worker with less declines the problem."""
    on_device = on_host = 0
    for tensor in problem.tensors:
        wide = 8 * tensor.dtype.parts
        # Two arenas with their originals and two rotating copies; outputs have their bounds too.
        on_device += tensor.nbytes * (6 if tensor.role == "in" else 12)
        # The data twice, and the reference's temporaries in f64.
        on_host += tensor.nbytes * 3 + tensor.elements * wide * (3 if tensor.role == "in" else 9)
    if on_cpu:
        return 0, on_device + on_host
    # The reference's sums: one set in f32 and two in f64.
    return on_device + 20 * sum(t.elements for t in problem.tensors if t.role != "in"), on_host


def require_memory(problem: Problem, device: Device) -> None:
    """Refuse ahead of time: Linux would grant the memory, and kill some process later."""
    on_device, on_host = memory_needs(problem, on_cpu=device.is_host)
    needs = [
        ("the device", on_device, device.info.memory_bytes),
        ("the host", on_host, host.memory_bytes()),
    ]
    if device.is_host:
        needs = [("the device", on_host, device.info.memory_bytes)]
    for place, needed, present in needs:
        if needed > present:
            sizes = f"about {needed / 2**30:,.1f} GiB of memory, and it has {present / 2**30:,.1f}"
            raise UnsupportedError(f"too big for {place}: checking and timing need {sizes}")
