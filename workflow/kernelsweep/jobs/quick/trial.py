"""Screening and admitting a sweep's kernel files on one device, without Snakemake."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

from kernelsweep.base.errors import BadInputError
from kernelsweep.base.status import Record
from kernelsweep.base.terminal import say
from kernelsweep.base.text import counted, printable
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.jobs.quick.figures import Figure, Figures
from kernelsweep.jobs.quick.standing import Standing
from kernelsweep.libraries import KERNEL, TABLE
from kernelsweep.plan.choose import device_identity
from kernelsweep.plan.site import sweep_devices
from kernelsweep.store.shard import Method, Task
from kernelsweep.sweep.sweep import Sweep, Wanted
from kernelsweep.tuner.discovery import FoundLibrary, find_libraries, with_proved_guard
from kernelsweep.tuner.lease import lease
from kernelsweep.tuner.measure import Measurement
from kernelsweep.tuner.progress import Progress

Standings = dict[tuple[str, str], Standing]
"""By problem and label."""


@dataclass(frozen=True)
class Trial:
    device: DeviceInfo
    kernels: Standings
    vendors: dict[str, dict[str, Figure]]
    """By label and problem. At most for the problems on which a kernel has a time to compare."""

    @classmethod
    def hold(cls, sweep: Sweep) -> Self:
        if not any(spec.name == KERNEL for _, spec in sweep.listed_libraries):
            advice = "add {kernel: FILE} to its libraries, or run it without --quick"
            raise BadInputError(f"--quick: {sweep.name} has no kernel file to check; {advice}")
        found = sweep_devices(sweep)
        wanted = sweep.expand(found[0].model)
        entries = [(place, spec) for place, spec in sweep.libraries if spec.name != TABLE]
        with (
            lease(found, lambda: say("Waiting for a free device.")) as (device, held),
            ThreadPoolExecutor(1) as pool,
        ):
            # Both only wait for workers to start.
            finding = pool.submit(find_libraries, device, entries, sweep.ops)
            device = with_proved_guard(device, held, say)
            libraries = finding.result()
            screen = _Screen(device, held, sweep.method)
            kernels = screen.admit(wanted, [x for x in libraries if x.spec.name == KERNEL])
            timed = {key: wanted[key] for (key, _), each in kernels.items() if each.best()}
            # Word of a failure must not wait for a vendor's search.
            sound = not any(each.failures for each in kernels.values())
            vendors = {
                x.spec.label: screen.figures(sweep.name, timed, x, may_measure=sound)
                for x in libraries
                if x.spec.name != KERNEL
            }
        return cls(device, kernels, vendors)


@dataclass(frozen=True)
class _Screen:
    device: DeviceInfo
    lease: int
    method: Method

    def admit(self, wanted: Mapping[str, Wanted], libraries: Sequence[FoundLibrary]) -> Standings:
        labels = tuple(library.spec.label for library in libraries)
        allow = self.method.allow_less_precise
        standings = {(key, x): Standing(allow_less_precise=allow) for key in wanted for x in labels}

        def write(records: list[Record]) -> None:
            for record in records:
                standings[record["problem"], record["library"]].add(record)

        method, progress = replace(self.method, rounds=0), Progress(lambda text, _: say(text))
        tasks = [Task(key, each.cases, labels) for key, each in wanted.items()]
        measurement = Measurement("", self.device, self.lease, method, write, progress)
        for problem, label, looks, listed, _ in measurement.measure(
            tasks, libraries, lambda *_: []
        ):
            standings[problem, label].unseen = max(0, (listed or 0) - looks)
        return standings

    def figures(
        self, sweep: str, wanted: Mapping[str, Wanted], library: FoundLibrary, *, may_measure: bool
    ) -> dict[str, Figure]:
        known = Figures(sweep, device_identity(self.device, self.method), library, self.method)
        figures = known.recall(wanted) if wanted else {}
        missing = {key: each for key, each in wanted.items() if key not in figures}
        if missing and may_measure:
            count = counted(len(missing), "problem")
            say(printable(f"Measuring {library.spec.label} on {count}, for later quick runs too."))
            for (key, _), standing in self.admit(missing, [library]).items():
                best = standing.best()
                figures[key] = Figure(best.time_us if best else None, "this quick run")
                # A failure may pass, as a timeout under load does.
                if best or not standing.failures:
                    known.keep(key, figures[key].time_us)
        return figures
