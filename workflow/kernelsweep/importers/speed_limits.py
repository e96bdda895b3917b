"""Speeds that no device reaches. A kernel that does no work reports them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from kernelsweep.importers.base import Call
from kernelsweep.ops.base import Problem
from kernelsweep.ops.gemm import Gemm

# Dense 16-bit TFLOP/s of each architecture's fastest product, rounded up, by its name's start.
_PEAKS = {"gfx900": 30, "gfx906": 30, "gfx908": 190, "gfx90a": 390, "gfx94": 1310, "gfx950": 2520}
_PEAKS |= {"gfx101": 25, "gfx103": 50, "gfx110": 125, "gfx115": 60, "gfx120": 200}
_ANY_DEVICE_TFLOPS = 10_000
_MARGIN = 1.5
"""For raised clocks."""
_TERABYTES_PER_S = 200
"""Far above any memory, since a benchmark's operands can stay in the caches."""


def flagged(call: Call, machine: Mapping[str, str]) -> Call:
    """With a note if its time is impossible."""
    if call.time_us is None:
        return call
    flag = impossibility(call.problem, call.time_us, machine.get("model", ""))
    return replace(call, notes=(*call.notes, flag)) if flag else call


def impossibility(problem: Problem, time_us: float, model: str) -> str | None:
    """Why no device of this model can have done the work in that time."""
    if not problem.flops:
        return None
    start = f"impossible speed: {time_us:g} us"
    if time_us <= 0:
        return f"{start} is no time at all"
    found = re.search(r"gfx\w+", model)
    known = [peak for name, peak in _PEAKS.items() if found and found[0].startswith(name)]
    limit = (known[0] if known else _ANY_DEVICE_TFLOPS) * _rate(problem) * _MARGIN
    if (tflops := problem.flops / time_us / 1e6) > limit:
        device = found[0] if found and known else "any device"
        return f"{start} is {tflops:,.0f} TFLOP/s, and the limit for {device} is {limit:,.0f}"
    if (rate := problem.bytes_moved / time_us / 1e6) > _TERABYTES_PER_S:
        return f"{start} is {rate:,.0f} TB/s, and the limit for any device is {_TERABYTES_PER_S}"
    return None


def _rate(problem: Problem) -> float:
    """The most that any of these devices gains or keeps, against 16-bit inputs."""
    if not isinstance(problem, Gemm):
        return 2
    width = min(dtype.size // dtype.lanes for dtype in problem.types[:2])
    return {1: 2, 2: 1}.get(width, 0.5)
