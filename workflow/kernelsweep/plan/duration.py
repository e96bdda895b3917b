"""How long a new run of a sweep will measure on this machine, for `plan`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelsweep.devices import host
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.libraries import VENDOR, left_out, named_libraries, vendor_libraries
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.shard import Task
from kernelsweep.sweep.sweep import Sweep, Wanted
from kernelsweep.tuner.cost import Estimator

_COSTED = 1000
"""So many of the largest problems are costed one by one, and so many stand for all the others."""
_UNLIMITED_BYTES = 2**62


def estimated_seconds(
    sweep: Sweep, wanted: Mapping[str, Wanted], found: Sequence[DeviceInfo], shards: int
) -> float:
    """With no device `found`, for one of the sweep's kind."""
    kind = found[0].kind if found else sweep.device
    memory = (found[0].memory_bytes, host.physical_bytes()) if found else (_UNLIMITED_BYTES,) * 2
    estimator = Estimator(sweep.method, _libraries(sweep, kind), kind == "cpu", *memory)
    keys = sorted(wanted, key=lambda key: wanted[key].flops, reverse=True)
    rest = keys[_COSTED:]
    sample = rest[len(rest) // _COSTED // 2 :: max(1, len(rest) // _COSTED)]
    weights = dict.fromkeys(keys[:_COSTED], 1.0) | {key: len(rest) / len(sample) for key in sample}
    labels = tuple(spec.label for spec in estimator.libraries)

    def seconds(estimator: Estimator) -> float:
        work = math.fsum(
            weight * estimator.task(Task(key, wanted[key].cases, labels)).seconds
            for key, weight in weights.items()
        )
        return (work + shards * estimator.start_s) / max(1, min(shards, len(found)))

    whole = seconds(estimator)
    if not sweep.budget_s:
        return whole
    defaults = seconds(replace(estimator, method=replace(sweep.method, solutions="default")))
    return min(whole, max(sweep.budget_s, defaults))


def _libraries(sweep: Sweep, kind: str) -> list[LibrarySpec]:
    """Finding out which vendors' libraries are present would start workers, so all count."""
    listed = [x for _, x in sweep.libraries if not sweep.log or x.name in named_libraries(kind)]
    listed = listed or [LibrarySpec(VENDOR, VENDOR)]
    specs = {spec.label: spec for spec in listed}
    if specs.pop(VENDOR, None):
        names = [x for x in vendor_libraries(kind, sweep.ops) if x not in left_out(listed)]
        specs = {name: LibrarySpec(name, name) for name in names} | specs
    return list(specs.values())
