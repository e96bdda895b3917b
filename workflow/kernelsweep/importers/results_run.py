"""Another tool's results, stored as a run that is marked unverified."""

import re
import shutil
from datetime import UTC, datetime

import pyarrow as pa

from kernelsweep.base.errors import BadInputError
from kernelsweep.base.files import replacing
from kernelsweep.base.status import TIME, Record, Stage, Status
from kernelsweep.data.modes import BOUNDS_MODES, DEFAULT_INIT_MODE
from kernelsweep.importers import tensile_results
from kernelsweep.importers.base import Call
from kernelsweep.importers.imported import Imported
from kernelsweep.importers.speed_limits import impossibility
from kernelsweep.store.environment import UNVERIFIED, Description, Environment
from kernelsweep.store.inspection import Inspection
from kernelsweep.store.plan import Plan, Request
from kernelsweep.store.records import write_records
from kernelsweep.store.repair import write_manifest
from kernelsweep.store.run import LATEST, Run
from kernelsweep.store.schema import SCHEMA, with_columns
from kernelsweep.store.shard import Method

_SHARD = "0001"
_UNKNOWN = "unknown"


def store_results(imported: Imported, name: str) -> Run:
    """It does not become `latest`, which the commands that expect a measured run may be given."""
    run = Run(name)
    if name == LATEST:
        raise BadInputError(f"{LATEST} stands for the newest run; give another name")
    timed = [call for call in imported.results if call.time_us is not None]
    if not timed:
        raise BadInputError(f"{imported.name}: holds no times, so it cannot be stored as a run")
    try:
        run.folder.mkdir(parents=True)
    except FileExistsError:
        raise BadInputError(f"run {name} exists already; give another name") from None
    except OSError as error:
        raise BadInputError(f"{run.folder}: cannot be made: {error.strerror}") from None
    try:
        _write(run, imported, timed)
    except BaseException:
        shutil.rmtree(run.folder, ignore_errors=True)
        raise
    return run


def _write(run: Run, imported: Imported, timed: list[Call]) -> None:
    now = datetime.now(UTC)
    records = [_record(run, imported, call) for call in timed]
    filled = pa.schema([SCHEMA.field(column) for column in records[0]])
    with replacing(run.parquet(_SHARD)) as scratch:
        write_records(with_columns(pa.Table.from_pylist(records, filled)), scratch)

    labels = list(dict.fromkeys(record["library"] for record in records))
    keys = dict.fromkeys(record["problem"] for record in records)
    problems = [[key, imported.calls[key], 0] for key in keys]
    ours = imported.libraries
    commands = {label: f"--library {label}" if label in ours else "" for label in labels}
    cases = [[DEFAULT_INIT_MODE, BOUNDS_MODES[0]]]
    request = Request(Method(), labels, [cases], problems, commands)
    Plan(1, [_SHARD], request, has_manifest=True).write(run)

    model = imported.machine.get("model", _UNKNOWN)
    device = {"kind": "hip" if "gfx" in model else _UNKNOWN, "model": model}
    device |= {"driver": imported.machine.get("driver", ""), "method": UNVERIFIED}
    identity = {"version": imported.machine.get("version", _UNKNOWN)}
    environment = Environment(device, dict.fromkeys(labels, identity))
    Description(imported.name, now.isoformat(), environment).write(run)
    write_manifest(Inspection(run), 1, [run.parquet(_SHARD)])


def _record(run: Run, imported: Imported, call: Call) -> Record:
    assert call.time_us is not None
    problem, machine = call.problem, imported.machine
    flag = impossibility(problem, call.time_us, machine.get("model", ""))
    index = re.fullmatch(r"index_(-?[0-9]{1,18})", call.solution or "")
    from_tensile = not set(tensile_results.NAMES).isdisjoint(imported.formats)
    return {
        "run": run.name,
        "op": problem.op,
        "problem": problem.key,
        # The files do not say which data they ran on. The default lets their rows join a sweep's.
        "init": DEFAULT_INIT_MODE,
        "library": call.library or ("tensile" if from_tensile else "pytorch"),
        "solution": call.solution or "default",
        "solution_index": int(index[1]) if index else None,
        "is_default": call.solution is None,
        "stage": Stage.SCREEN.value,
        "probe": TIME,
        "status": Status.INCONCLUSIVE.value,
        "unverified": True,
        "detail": flag or f"unverified: as {imported.name} reports it",
        "time_us": None if flag else call.time_us,
        "seed": Method.seed,
        "flops": float(problem.flops),
        "bytes_moved": float(problem.bytes_moved),
        "device": machine.get("model"),
        "driver": machine.get("driver"),
        "library_version": machine.get("version"),
    }
