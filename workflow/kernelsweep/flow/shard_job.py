"""The driver as a Snakemake job: measure one shard, going on from whatever was recorded."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from kernelsweep import devices
from kernelsweep.driver import evidence
from kernelsweep.driver.lease import lease
from kernelsweep.driver.measure import Measurement
from kernelsweep.driver.progress import Progress, time_left
from kernelsweep.driver.survey import FoundLibrary, with_proved_guard
from kernelsweep.errors import RunError
from kernelsweep.flow.invocation import device_identity
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store import locks
from kernelsweep.store.environment import Description, Environment
from kernelsweep.store.journal import Journal
from kernelsweep.store.plan import Plan
from kernelsweep.store.records import compact, read_records
from kernelsweep.store.run import Run
from kernelsweep.store.shard import Shard
from kernelsweep.store.words import Record


def measure_shard(run: Run, name: str, say: Callable[[str], None]) -> None:
    with (
        locks.take(locks.drivers_lock(run), lambda: None, shared=True),
        locks.take(
            f"shard-{run.name}-{name}", lambda: say(f"shard {name}: waiting for its driver")
        ),
    ):
        planned = Plan.read(run).shards
        if name not in planned:
            raise RunError(f"shard {name} was replaced by a later plan")
        if not run.is_finished(name):
            _measure(run, Shard.read(run.shard_file(name)), planned, say)
        compact(run, name)


def _measure(run: Run, shard: Shard, planned: list[str], say: Callable[[str], None]) -> None:
    description = Description.read(run)
    environment = description.environment
    found = devices.discover(environment.device["kind"])
    here = Environment(device_identity(found[0], shard.method), {})
    if changes := here.changes_from(environment):
        raise RunError(
            f"this is not the device that run {run.name} started on: {'; '.join(changes)}"
        )
    libraries = [
        FoundLibrary(LibrarySpec(**spec), dict(environment.libraries[spec["label"]]))
        for spec in shard.libraries
    ]
    started = datetime.fromisoformat(description.started).timestamp()

    def report(text: str, fraction: float) -> None:
        # Other running shards are taken to be as far as this one.
        finished = sum(map(run.is_finished, planned))
        running = min(len(found), len(planned) - finished)
        whole = (finished + running * fraction) / len(planned)
        say(f"shard {shard.name}: {text} | run {time_left(time.time() - started, whole)}")

    with lease(found, lambda: say(f"shard {shard.name}: waiting for a free device")) as (
        device,
        held,
    ):
        say(f"shard {shard.name}: {len(shard.tasks):,} problems on {device.id}")
        device = with_proved_guard(device, held, lambda text: say(f"shard {shard.name}: {text}"))
        earlier = _earlier_records(run, shard)
        with Journal(run.next_journal(shard.name)) as journal:
            measurement = Measurement(
                run.name, device, held, shard.method, journal.write, Progress(report)
            )
            measurement.measure(shard.tasks, libraries, earlier)


def _earlier_records(run: Run, shard: Shard) -> Callable[[str, str], Iterable[Record]]:
    keys = pa.array([task.problem for task in shard.tasks])
    groups: dict[tuple[str, str], list[pa.Table]] = defaultdict(list)
    for name in (*shard.earlier, shard.name):
        table = read_records(run, [name], evidence.COLUMNS)
        wanted = pc.field("problem").isin(keys) & (pc.field("seed") == shard.method.seed)
        table = table.filter(wanted)
        rows = table.append_column("row", pa.arange(0, len(table)))
        index = rows.group_by(["problem", "library"], use_threads=False).aggregate(
            [("row", "list")]
        )
        for group in index.to_pylist():
            groups[group["problem"], group["library"]].append(table.take(group["row_list"]))
    return lambda *key: (record for table in groups.pop(key, []) for record in table.to_pylist())
