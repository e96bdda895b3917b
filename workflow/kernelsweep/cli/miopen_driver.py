"""`kernelsweep driver` with MIOpenDriver's command line: one library, in each direction."""

import functools
import operator
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelsweep import devices
from kernelsweep.cli.driver import read_case, wanted_library
from kernelsweep.cli.miopen_options import Running
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.driver.contest import FINALISTS
from kernelsweep.driver.lease import lease
from kernelsweep.driver.measure import Measurement
from kernelsweep.driver.messages import Listing, Outcome, Step
from kernelsweep.driver.progress import Progress
from kernelsweep.driver.supervisor import Supervisor
from kernelsweep.driver.survey import FoundLibrary, find_libraries, identify, with_proved_guard
from kernelsweep.errors import BadInputError, RunError, UnsupportedError, shown
from kernelsweep.formats.miopen_flags import Base
from kernelsweep.libraries import LIBRARIES, PYTORCH, vendor_libraries
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops.base import Problem
from kernelsweep.store.shard import Case, Method, Task
from kernelsweep.store.words import CASE, TIME, Protocol, Record, Stage, Status
from kernelsweep.terminal import say
from kernelsweep.text import duration, printable, text_table

_MASKS = {"fwd": 0x100, "bwd": 0x200, "bwd_data": 0x200, "bwd_weights": 0x400, "bwd_bias": 0x800}
_MOST_ROWS = 30
_UNCHECKED = "not checked"


@dataclass
class _Result:
    solution: str | None
    status: Status
    detail: str = ""
    time_us: float | None = None

    @property
    def ran(self) -> bool:
        return self.status != Status.UNSUPPORTED and not self.status.failed


def drive_base(
    base: Base,
    words: Sequence[str],
    device: str,
    library: str | None,
    method: Method,
    *,
    init: str,
    bounds: str,
) -> bool:
    """Whether no solution failed."""
    try:
        given = base.read(words)
        running, problems = Running.read(base, given), base.problems(given)
    except ValueError as error:
        raise BadInputError(f"{base.name}: {error}") from None
    case, device = read_case(base.op, init, running.bounds or bounds, device)
    protocol = Protocol.BENCH.value if running.wall else method.protocol
    method = replace(method, solutions=running.solutions, rounds=0, protocol=protocol)
    found = devices.discover(device)
    if running.graphs and (found[0].kind == "cpu" or protocol == Protocol.BENCH):
        cause = "a CPU has no graphs" if found[0].kind == "cpu" else "--protocol bench uses none"
        raise BadInputError(f"{base.name}: --use_hip_graph 1 cannot be honoured: {cause}")

    results: dict[str, tuple[str, list[_Result]]] = {}
    reasons: list[str] = []
    with lease(found, lambda: say("Waiting for a free device.")) as (info, held):
        if running.verify or case[1].startswith("GuardPage"):
            info = with_proved_guard(info, held, say)
        for name in [library] if library else _libraries_for(base.op, info):
            left = [x for x in problems if x.key not in results or _declined(results[x.key][1])]
            if left and (chosen := _load(name, info, held, reasons, named=bool(library))):
                session = _Session(chosen, info, held, method, running, case)
                results |= {key: (chosen.spec.label, x) for key, x in session.run(left).items()}
    if not results:
        raise BadInputError("\n  ".join([f"no library here has {base.op.op}:", *reasons]))
    for problem in problems:
        print(f"{problem.key} on {info.model}")
        _print_results(problem, *results[problem.key], checked=running.verify)
    return _conclude(problems, {key: own for key, (_, own) in results.items()}, running)


def _libraries_for(op: type[Problem], device: DeviceInfo) -> list[str]:
    """Each gets the directions that those before it declined."""
    return list(dict.fromkeys([*vendor_libraries(device.kind, [op.op]), PYTORCH]))


def _load(
    name: str, device: DeviceInfo, held: int, reasons: list[str], *, named: bool
) -> FoundLibrary | None:
    if named:
        return find_libraries(device, wanted_library(name))[0]
    try:
        return identify(device, LibrarySpec(name, name), held)
    except UnsupportedError as error:
        how = LIBRARIES[name].how_to_get
        reasons.append(f"{name}: {error}" + f"; {how}" * (how not in str(error)))
        return None


def _declined(results: Sequence[_Result]) -> bool:
    return all(each.status == Status.UNSUPPORTED for each in results)


class _Session:
    def __init__(
        self,
        library: FoundLibrary,
        device: DeviceInfo,
        held: int,
        method: Method,
        running: Running,
        case: Case,
    ) -> None:
        self._library, self._running, self._case = library, running, case
        self._records: list[Record] = []
        progress = Progress(lambda text, _: say(text))
        self._measurement = Measurement(
            "", device, held, method, self._records.extend, progress, True, running.graphs
        )

    def run(self, problems: Sequence[Problem]) -> dict[str, list[_Result]]:
        running, keys = self._running, [problem.key for problem in problems]
        results = self._checked(keys) if running.verify else {}
        with self._measurement.supervisor(self._library) as supervisor:
            for key in keys:
                if not running.verify:
                    results[key] = self._unchecked(supervisor, key)
                if isinstance(named := self._measurement.method.solutions, tuple):
                    results[key] = [x for x in results[key] if x.solution in (None, *named)]
                if running.timed or not running.verify:
                    launched = [x for x in results[key] if x.ran]
                    self._time(supervisor, key, launched[: FINALISTS if running.verify else None])
        return results

    def _checked(self, keys: Sequence[str]) -> dict[str, list[_Result]]:
        """The failures first, then the fastest in the screen."""
        tasks = [Task(key, (self._case,), (self._library.spec.label,)) for key in keys]
        self._measurement.measure(tasks, [self._library], lambda *_: [])
        records: dict[tuple[str, str | None], list[Record]] = defaultdict(list)
        for record in self._records:
            records[record["problem"], record["solution"]].append(record)
        ranked: dict[str, list[tuple[tuple[bool, bool, float], _Result]]] = defaultdict(list)
        for (key, name), own in records.items():
            worst = max(own, key=lambda r: (r["status"].failed, r["status"] == Status.LESS_PRECISE))
            result = _Result(name, worst["status"], worst["detail"])
            only_screened = all(record["stage"] == Stage.SCREEN for record in own)
            if not (only_screened and result.ran):
                rank = not result.status.failed, not result.ran, own[0]["time_us"] or 0
                ranked[key].append((rank, result))
        return {key: [x for _, x in sorted(ranked[key], key=lambda x: x[0])] for key in keys}

    def _unchecked(self, supervisor: Supervisor, key: str) -> list[_Result]:
        """A search needs checks, so the library's own short list stands in for it."""
        wanted = self._measurement.method.solutions
        names = supervisor.list_solutions(
            Listing(key, "heuristic" if wanted == "search" else wanted)
        )
        if isinstance(names, Outcome):
            return [_Result(None, names.status, names.detail)]
        results = [_Result(name, Status.OK) for name in names]
        if self._case[1] != "Disable":
            steps = [Step(key, Stage.ADMIT, (name,), CASE, *self._case) for name in names]
            for result, (_, [outcome]) in zip(results, supervisor.run(steps), strict=True):
                if outcome.status.failed and outcome.status != Status.WRONG:
                    result.status, result.detail = outcome.status, outcome.detail
        return results

    def _time(self, supervisor: Supervisor, key: str, results: Sequence[_Result]) -> None:
        """In turns, until each has its samples. Without -t, that is just to launch them."""
        wanted = self._running.samples if self._running.timed else 1
        by_name = {str(result.solution): result for result in results}
        samples: dict[str, list[float]] = {name: [] for name in by_name}
        while names := tuple(x for x in samples if by_name[x].ran and len(samples[x]) < wanted):
            [(_, outcomes)] = supervisor.run([Step(key, Stage.CONFIRM, names, TIME, self._case[0])])
            for outcome in outcomes:
                result = by_name[name := str(outcome.solution)]
                if outcome.status == Status.OK and outcome.samples_us:
                    samples[name] += outcome.samples_us
                else:
                    result.status, result.detail = outcome.status, outcome.detail
                    del samples[name]
        for name, times in samples.items() if self._running.timed else ():
            by_name[name].time_us = statistics.median(times[:wanted])


def _print_results(problem: Problem, label: str, results: list[_Result], *, checked: bool) -> None:
    rows = []
    for each in sorted(results, key=lambda x: (not x.status.failed, not x.time_us, x.time_us or 0)):
        work = problem.flops, problem.bytes_moved
        rates = [f"{x / each.time_us / 1000:,.2f}" if each.time_us and x else "" for x in work]
        status = each.status if checked or not each.ran else _UNCHECKED
        cells = [label, each.solution or "-", status, duration(each.time_us), *rates]
        rows.append([*cells, printable(each.detail[:300])])
    header = ["library", "solution", "status", "time", "GFLOP/s", "GB/s", "detail"]
    print(text_table(header, rows[:_MOST_ROWS], (3, 4, 5)))
    if len(rows) > _MOST_ROWS:
        print(f"... and {len(rows) - _MOST_ROWS:,} more")


def _conclude(
    problems: Sequence[Problem], results: dict[str, list[_Result]], running: Running
) -> bool:
    failed = [x for x in problems if any(each.status.failed for each in results[x.key])]
    if failed:
        directions = [getattr(problem, "direction", "fwd") for problem in failed]
        mask = functools.reduce(operator.or_, (_MASKS.get(x, 0x100) for x in directions))
        print(f"FAILED: {mask:#x} ({', '.join(directions)})")
    elif declined := [x.key for x in problems if _declined(results[x.key])]:
        cause = f"nothing could run {'; '.join(declined)}"
        if isinstance(running.solutions, tuple):
            raise BadInputError(f"-S/--solution {shown(running.solutions[0])}: {cause}")
        raise RunError(cause + " with --use_hip_graph 1" * bool(running.graphs))
    return not failed
