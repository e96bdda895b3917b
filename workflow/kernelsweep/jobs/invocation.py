"""One start of Snakemake: all is checked and planned first, and written only when jobs start."""

import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from kernelsweep.base.bundle import COMMAND
from kernelsweep.base.cache import digest
from kernelsweep.base.gc_pause import uncollected
from kernelsweep.base.terminal import CANNOT_JUDGE, plain_errors, say
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.exports import FORMATS, format_named
from kernelsweep.exports.target import aim, probe
from kernelsweep.plan import survey_job
from kernelsweep.plan.baseline import choose_pairing
from kernelsweep.plan.choose import choose_run, continued_environment, device_identity, new_run
from kernelsweep.plan.cluster import Cluster
from kernelsweep.plan.keep import kept_run, kept_solutions
from kernelsweep.plan.settings import Settings
from kernelsweep.plan.shards import plan_shards
from kernelsweep.plan.site import Site
from kernelsweep.store import locks
from kernelsweep.store.environment import Description, Environment
from kernelsweep.store.gate_ending import GateEnding
from kernelsweep.store.pairing import Pairing
from kernelsweep.store.plan import Plan, Request
from kernelsweep.store.repair import set_aside, unusable, write_manifest
from kernelsweep.store.run import RESULTS, Run
from kernelsweep.store.shard import Kept
from kernelsweep.store.verify import verify
from kernelsweep.sweep.sweep import Sweep, Wanted
from kernelsweep.tuner.command import library_options
from kernelsweep.tuner.discovery import FoundLibrary


def start(
    config: Mapping[str, object], arguments: Sequence[str], *, dry: bool, cluster: Cluster | None
) -> "Invocation":
    with plain_errors(), uncollected():
        dry = dry or bool(cluster and cluster.only_looking)
        return Invocation(Settings.read(config, arguments), dry=dry, cluster=cluster)


class Invocation:
    def __init__(self, settings: Settings, *, dry: bool, cluster: Cluster | None = None) -> None:
        named, new = None if settings.run is None else Run.named(settings.run), settings.new
        against = None if settings.baseline is None else Run.existing(settings.baseline)
        sweep = Sweep.load(settings.sweep)
        budget_s = settings.budget_s(sweep.budget_s)
        wanted = sweep.expand()
        self._export = settings.export and format_named(settings.export)
        self._target = probe(settings.target) if settings.target else None
        if settings.target:
            sweep, wanted = aim(sweep, wanted, settings.target)
        if self._target:
            # Jobs inherit it.
            os.environ |= self._target.runtime_among(spec.env for _, spec in sweep.libraries)
        site: Site | None
        if cluster is None:
            site = Site.here(sweep)
        else:
            site = survey_job.recall(sweep) if dry else survey_job.ask(cluster, sweep)
        if site is None:
            say("No job has surveyed the cluster for this sweep, so this shows a new run.")
            site, new = survey_job.suppose(sweep), True
            named = None if named and named.exists else named
        if site.note:
            say(site.note)
        found, libraries = site.devices, site.libraries
        model = found[0].model
        if sweep.has_open_fp8 and not self._target:
            wanted = sweep.problems_on(model)
        identities = {library.spec.label: library.identity for library in libraries}
        environment = Environment(device_identity(found[0], sweep.method), identities)

        specs = [library.spec for library in libraries]
        kept = kept_solutions(settings.keep, wanted, specs, model) if settings.keep else {}

        self._dry, self._gate, self._against = dry, settings.gate, against
        self.measures_again = against is not None and cluster is None
        self._locks: dict[str, IO[bytes]] = {}
        self._lock(f"sweep-{digest(sweep.name)}", "another kernelsweep is running this sweep")
        self.run = named or (new_run(sweep.name) if new else choose_run(sweep.name, environment))
        if not named and self.run in (against, kept_run(settings.keep)):
            self.run = new_run(sweep.name)
        self._lock(f"run-{self.run.name}", f"another kernelsweep is at work on run {self.run.name}")
        self._lock(locks.drivers_lock(self.run), "drivers of an earlier start are still measuring")
        self._found, self._committed = verify(self.run), False
        self._sweep = sweep.name
        self._environment = continued_environment(self.run, environment, self._found.damage)
        if self._found.damage:
            say(f"Run {self.run.name} is not whole: {self._found.causes}.")
        self._pairing = choose_pairing(self.run, self._description(), against)

        self.devices = len(found)
        self._cluster, self._kind = cluster, found[0].kind
        estimator = site.estimator(sweep.method) if cluster else None
        self._shards = plan_shards(
            self.run,
            wanted,
            specs,
            sweep.method,
            self.devices,
            estimator,
            kept,
            budget_s,
            unusable(self._found),
        )
        self._needs = {shard.name: shard.needs for shard in self._shards if shard.needs}
        self._plan = self._next_plan(_request(sweep, wanted, libraries, found[0], kept))
        left = sum(len(shard.tasks) for shard in self._shards)
        where = f"{self.devices} x {model}"
        if cluster:
            minutes = math.ceil(sum(needs.seconds for needs in self._needs.values()) / 60)
            where = f"{model}; jobs: {len(self._shards):,}, about {minutes:,} min in all"
        say(
            f"Run {self.run.name}: {len(wanted):,} problems ({left:,} left to measure), "
            f"{self._plan.request.cases:,} cases; {', '.join(identities)} on {where}"
        )

    def _lock(self, name: str, holder: str) -> None:
        if not self._dry:
            self._locks[name] = locks.take(name, lambda: say(f"Waiting: {holder}."))

    def _next_plan(self, request: Request) -> Plan:
        damage = self._found.damage
        old = (
            Plan.read(self.run) if self.run.plan.exists() and self.run.plan not in damage else None
        )
        if old and old.request.method.timeout_s < request.method.timeout_s:
            say("timeout_s was raised, but recorded timeouts stand; --new tries them again.")
        # A new plan also has the report built again, which another baseline or a repair calls for.
        same = (
            old
            and not damage
            and old.request == request
            and self._pairing == (Pairing.read(self.run) or Pairing(None))
        )
        if old and same and not self._shards and old.is_complete(self.run):
            return replace(old, has_manifest=True)
        last = max(old.number if old else 0, self._found.listed_plan, self.run.last_marked_plan())
        return Plan(last + 1, self.shards, request, has_manifest=True)

    @property
    def shards(self) -> list[str]:
        return [shard.name for shard in self._shards]

    @property
    def requests(self) -> dict[str, object]:
        """The driver rule's resources."""
        if self._cluster is None:
            return {"devices": 1}
        return self._cluster.requests(self._kind, lambda wildcards: self._needs[wildcards.shard])

    @property
    def measured(self) -> Path:
        return self._plan.marker(self.run)

    def _description(self) -> Description:
        return Description(self._sweep, datetime.now(UTC).isoformat(), self._environment)

    def commit(self) -> None:
        with plain_errors():
            GateEnding.forget(self.run)
            self._committed = True
            if folder := set_aside(self._found):
                say(f"What cannot be used is kept in {folder}.")
            self._description().write(self.run)
            self._pairing.write(self.run)
            if self._target:
                self._target.write(self.run)
            for shard in self._shards:
                shard.write(self.run.shard_file(shard.name))
            self._plan.write(self.run)
            write_manifest(self._found, self._plan.number, [*map(self.run.shard_file, self.shards)])
            self.run.mark_latest(RESULTS)
        if held := self._locks.pop(locks.drivers_lock(self.run), None):
            held.close()

    def finish(self, *, executed: bool) -> None:
        """At Snakemake's exit. Its status is settled by then, so another must end the process."""
        if self._dry or not (executed or self._gate):
            return
        if not self.measured.exists():
            if self.run.plan.exists():
                say(f"Run {self.run.name} is not finished. The same command goes on from here.")
            if self._gate:
                say("Cannot judge: the run was not measured to its end.")
                os._exit(CANNOT_JUDGE)
            return
        summary, status = self.run.summary, 0
        if not (summary.exists() and summary.stat().st_mtime >= self.measured.stat().st_mtime):
            print(f"Measured into {self.run.folder}. Next: kernelsweep report {self.run.name}")
        else:
            if not self._gate:
                print(summary.read_text(), end="")
            status = self._write_export()
        sys.stdout.flush()
        # An ending from an earlier start may be of other files or another gate file.
        if self._gate and self._committed and (ending := GateEnding.read(self.run)):
            print(ending.text, flush=True)
            status = ending.status or status
        elif self._gate:
            baseline = [self._against.name] if self._against else []
            gate = subprocess.run([*COMMAND, "compare", *baseline, self.run.name], check=False)
            status = gate.returncode or status
        if status or self._gate:
            os._exit(status)

    def _write_export(self) -> int:
        if not self._export:
            return 0
        sys.stdout.flush()
        words = [
            "--format",
            self._export,
            "-o",
            str(self.run.report / FORMATS[self._export].file_name),
        ]
        words += ["--target", self._target.python] if self._target else []
        return subprocess.run([*COMMAND, "export", self.run.name, *words], check=False).returncode


def _request(
    sweep: Sweep,
    wanted: Mapping[str, Wanted],
    libraries: Sequence[FoundLibrary],
    device: DeviceInfo,
    kept: Kept,
) -> Request:
    lists = {cases: i for i, cases in enumerate(dict.fromkeys(w.cases for w in wanted.values()))}
    return Request(
        sweep.method,
        [library.spec.label for library in libraries],
        [[list(case) for case in cases] for cases in lists],
        [[key, each.calls, lists[each.cases]] for key, each in wanted.items()],
        {x.spec.label: library_options(device.kind, x.spec, sweep.method) for x in libraries},
        [[*key, name] for key, name in kept.items()],
    )
