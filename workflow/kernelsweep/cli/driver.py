"""`kernelsweep driver`: one problem without Snakemake."""

import statistics
from collections import defaultdict
from pathlib import Path

from kernelsweep import devices
from kernelsweep.base.document import Document
from kernelsweep.base.errors import BadInputError
from kernelsweep.base.status import (
    CASE,
    REPEAT,
    REUSE,
    TIME,
    TIMED,
    Record,
    Stage,
    is_failure,
)
from kernelsweep.base.terminal import say
from kernelsweep.base.text import duration, printable, text_table
from kernelsweep.base.values import parse_choice
from kernelsweep.data.modes import Init, parse_bounds_mode
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.base import EXACT, Problem
from kernelsweep.store.shard import Case, Method, Task
from kernelsweep.sweep.library_entries import read_library
from kernelsweep.tuner.discovery import FoundLibrary, find_libraries, with_proved_guard
from kernelsweep.tuner.evidence import deciding_record
from kernelsweep.tuner.lease import lease
from kernelsweep.tuner.measure import Measurement
from kernelsweep.tuner.progress import Progress
from kernelsweep.worker.messages import SCREEN_BOUNDS, Outcome, Step

_MOST_ROWS = 30
_OTHER_CHECKS = REPEAT, REUSE, TIMED, CASE, TIME


def drive(
    key: str,
    device: str,
    library: str | None,
    method: Method,
    *,
    probe: str | None,
    init: str,
    bounds: str,
) -> bool:
    """Whether no solution failed."""
    problem = problem_from_key(key)
    case, device = read_case(type(problem), init, bounds, device)
    try:
        probe = probe and parse_choice(probe, "probe", [*problem.probes, *_OTHER_CHECKS])
    except ValueError as error:
        raise BadInputError(str(error)) from None
    if probe and not (library and isinstance(method.solutions, tuple)):
        raise BadInputError("--probe needs --library and --solution")
    wanted = wanted_library(library) if library else []
    found = devices.discover(device)
    libraries = find_libraries(found[0], wanted, [problem.op])
    with lease(found, lambda: say("Waiting for a free device.")) as (info, held):
        print(f"{problem.key} on {info.model}")
        info = with_proved_guard(info, held, say)
        records: list[Record] = []
        progress = Progress(lambda text, _: say(text))
        measurement = Measurement("", info, held, method, records.extend, progress, echo=True)
        if probe:
            stage = Stage.SCREEN if (probe, case[1]) == (EXACT, SCREEN_BOUNDS) else Stage.ADMIT
            step = Step(problem.key, Stage.CONFIRM if probe == TIME else stage, (), probe, *case)
            return _look(measurement, libraries[0], step)
        labels = tuple(each.spec.label for each in libraries)
        measurement.measure([Task(problem.key, (case,), labels)], libraries, lambda *_: [])
    _print_contest(records)
    return not any(map(is_failure, records))


def read_case(op: type[Problem], init: str, bounds: str, device: str) -> tuple[Case, str]:
    """With the device's kind."""
    try:
        case = str(Init.parse(init, op.operands)), parse_bounds_mode(bounds)
        return case, parse_choice(device, "device", devices.DEVICE_CHOICES)
    except ValueError as error:
        raise BadInputError(str(error)) from None


def wanted_library(entry: str) -> list[tuple[str, LibrarySpec]]:
    document = Document("--library", entry)
    return [("--library", read_library(document, (), document.data, Path()))]


def _look(measurement: Measurement, library: FoundLibrary, step: Step) -> bool:
    steps = [
        step._replace(solutions=(name,), checked=(name,)) for name in measurement.method.solutions
    ]
    with measurement.supervisor(library) as supervisor:
        outcomes = [outcome for _, answers in supervisor.run(steps) for outcome in answers]
    for outcome in outcomes:
        _print_outcome(outcome)
    return not any(outcome.status.failed for outcome in outcomes)


def _print_outcome(outcome: Outcome) -> None:
    facts = [str(outcome.status)]
    if outcome.time_us is not None:
        facts.append(duration(outcome.time_us))
    if outcome.max_error is not None:
        facts.append(f"error {outcome.max_error:.3g}")
    lines = [
        f"{outcome.solution_label or outcome.solution}: {', '.join(facts)}",
        *outcome.detail.splitlines(),
    ]
    lines += [f"only a caveat: {outcome.caveat}"] if outcome.caveat else []
    lines += outcome.wrong_map.split("/") if outcome.wrong_map else []
    print("\n  ".join(map(printable, lines)))


def _print_contest(records: list[Record]) -> None:
    by_solution: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        by_solution[record["library"], record["solution"] or "-"].append(record)
    rows = []
    for (library, name), own in by_solution.items():
        worst = deciding_record(own)
        times = [
            r["time_us"] for r in own if r["stage"] == Stage.CONFIRM and r["time_us"] is not None
        ]
        time_us = statistics.median(times) if times else None
        shown = (worst["solution_label"] or name) + " (default)" * worst["is_default"]
        cells = [library, shown, worst["status"], duration(time_us), worst["detail"][:300]]
        rows.append(((time_us is None, time_us, not worst["status"].failed), cells))
    rows.sort(key=lambda row: row[0])
    header = ["library", "solution", "status", "time", "detail"]
    print(text_table(header, [cells for _, cells in rows[:_MOST_ROWS]], (3,)))
    if len(rows) > _MOST_ROWS:
        print(f"... and {len(rows) - _MOST_ROWS:,} more that were screened")
