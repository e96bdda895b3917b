"""The driver as a Snakemake job: measure one shard, going on from whatever was recorded."""

import socket
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from kernelsweep import devices
from kernelsweep.base.errors import RunError
from kernelsweep.base.status import Record
from kernelsweep.base.text import counted
from kernelsweep.devices import host
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.exports.revisions import note_revisions
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.plan.choose import device_changes, require_unedited
from kernelsweep.store import locks
from kernelsweep.store.coverage import Coverage
from kernelsweep.store.environment import Description, Environment
from kernelsweep.store.journal import Journal
from kernelsweep.store.plan import PlanWatch
from kernelsweep.store.records import compact, read_records
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Needs, Shard
from kernelsweep.tuner.discovery import FoundLibrary
from kernelsweep.tuner.measure import measuring
from kernelsweep.tuner.peaks import note_peaks
from kernelsweep.tuner.progress import Progress, time_left
from kernelsweep.tuner.results import COLUMNS
from kernelsweep.tuner.stages import Earlier


def measure_shard(run: Run, name: str, say: Callable[[str], None]) -> None:
    with (
        locks.take(locks.drivers_lock(run), lambda: None, shared=True),
        locks.take(
            f"shard-{run.name}-{name}", lambda: say(f"shard {name}: waiting for its driver")
        ),
    ):
        watch = PlanWatch(run, name)
        if not run.is_finished(name):
            _measure(run, Shard.read(run.shard_file(name)), watch, say)
        compact(run, name)


def _measure(run: Run, shard: Shard, watch: PlanWatch, say: Callable[[str], None]) -> None:
    description = Description.read(run)
    environment = description.environment
    found = _devices_of_run(run, shard, environment)
    require_unedited(environment.ops, (task.problem for task in shard.tasks))
    if shard.needs:
        _require_memory(shard.needs)
    libraries = [
        FoundLibrary(LibrarySpec(**spec), dict(environment.libraries[spec["label"]]))
        for spec in shard.libraries
    ]
    started = datetime.fromisoformat(description.started).timestamp()

    def tell(text: str) -> None:
        say(f"shard {shard.name}: {text}")

    def report(text: str, fraction: float) -> None:
        if budget := leased.budget:
            tell(f"{text} | {budget.spent_s:,.0f} s of {budget.seconds:,.0f} s")
            return
        # Other running shards are taken to be as far as this one.
        planned = watch.shards
        finished = sum(map(run.is_finished, planned))
        running = min(len(found), len(planned) - finished)
        whole = (finished + running * fraction) / len(planned)
        # Until a shard is finished, the time before the lease was only a wait.
        tell(f"{text} | run {time_left(time.time() - (started if finished else leased_at), whole)}")

    def write(records: list[Record]) -> None:
        watch.check_now_and_then()
        journal.write(records)

    # It is read while the workers start.
    reading = ThreadPoolExecutor(1).submit(_earlier_records, run, shard)
    with measuring(
        found,
        shard.method,
        run=run.name,
        say=tell,
        waiting="waiting for a free device",
        exclusive=not (shard.needs and found[0].kind == "cpu"),
        share=shard.share,
        tasks=shard.tasks,
        specs=[each.spec for each in libraries],
    ) as leased:
        leased_at = time.time()
        tell(f"{counted(len(shard.tasks), 'problem')} on {leased.device.id}")
        note_revisions(run)
        earlier = reading.result()
        with Journal(run.next_journal(shard.name)) as journal:
            measurement = replace(leased, write=write, progress=Progress(report))
            explored = measurement.measure(shard.tasks, libraries, earlier, shard.kept)
        Coverage(explored, leased.budget.overrun_s if leased.budget else 0).write(run, shard.name)
        problems, specs = (x.problem for x in shard.tasks), [x.spec for x in libraries]
        note_peaks(run, leased.setup(None), leased.lease, problems, specs)


def _devices_of_run(run: Run, shard: Shard, environment: Environment) -> list[DeviceInfo]:
    found = devices.discover(environment.device["kind"])
    if changes := device_changes(found[0], shard.method, environment.device):
        cause = f"this is not the device that run {run.name} started on: {'; '.join(changes)}"
        if shard.needs:
            cause += f" (on node {socket.gethostname()}); ask the scheduler for one kind of node"
        raise RunError(cause)
    return found


def _require_memory(needs: Needs) -> None:
    if (present := host.memory_bytes()) < needs.least_memory_bytes:
        raise RunError(
            f"this job has {present // 2**20:,} MB of memory, too little for its largest problem; "
            f"it needs mem_mb={needs.memory_bytes // 2**20 + 1}"
        )


def _earlier_records(run: Run, shard: Shard) -> Earlier:
    keys = pa.array([task.problem for task in shard.tasks])
    groups: dict[tuple[str, str], list[pa.Table]] = defaultdict(list)
    for name in (*shard.earlier, shard.name):
        table = read_records(run, [name], COLUMNS)
        wanted = pc.field("problem").isin(keys) & (pc.field("seed") == shard.method.seed)
        table = table.filter(wanted)
        rows = table.append_column("row", pa.arange(0, len(table)))
        index = rows.group_by(["problem", "library"], use_threads=False).aggregate(
            [("row", "list")]
        )
        for group in index.to_pylist():
            groups[group["problem"], group["library"]].append(table.take(group["row_list"]))
    return lambda *key: (record for table in groups.pop(key, []) for record in table.to_pylist())
