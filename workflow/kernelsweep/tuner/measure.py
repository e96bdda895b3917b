"""The way in to measuring: lease a device, prove its guard pages, and measure problems on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass, replace

from kernelsweep.base import terminal
from kernelsweep.base.status import Record
from kernelsweep.base.text import printable
from kernelsweep.devices import device_class
from kernelsweep.devices.base import DeviceInfo, Source
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.base import Problem
from kernelsweep.store.coverage import Explored
from kernelsweep.store.shard import Kept, Method, Share, Task
from kernelsweep.tuner.blame import BlamingSupervisor
from kernelsweep.tuner.budget import Budget
from kernelsweep.tuner.discovery import FoundLibrary, with_proved_guard
from kernelsweep.tuner.early_workers import EarlyWorkers
from kernelsweep.tuner.lease import holders, lease
from kernelsweep.tuner.progress import Progress
from kernelsweep.tuner.recorder import Recorder
from kernelsweep.tuner.scheduler import BudgetScheduler
from kernelsweep.tuner.stages import Earlier, Stages
from kernelsweep.tuner.summary import ProblemSummary
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.tuner.worker_starts import first_workers
from kernelsweep.worker.messages import Setup


@dataclass(frozen=True)
class Measurement:
    run: str
    device: DeviceInfo
    lease: int
    method: Method
    write: Callable[[list[Record]], None]
    """The records of one call must be stored together or not at all."""
    progress: Progress
    _: KW_ONLY
    budget: Budget | None = None
    echo: bool = False
    """Whether what a worker prints is passed on."""
    graphs: bool | None = None
    early: EarlyWorkers | None = None

    def setup(self, library: LibrarySpec | None) -> Setup:
        method = self.method
        settings = method.seed, method.timeout_s, method.protocol, self.graphs
        return Setup(self.device, library, *settings)

    def supervisor(self, library: FoundLibrary) -> Supervisor:
        """For single steps, which leave no record."""
        setup = self.setup(library.spec)
        return BlamingSupervisor(
            setup, library.identity, lease=self.lease, echo=self.echo, early=self.early
        )

    def measure(
        self,
        tasks: Sequence[Task],
        libraries: Sequence[FoundLibrary],
        earlier: Earlier = lambda *_: (),
        kept: Kept | None = None,
    ) -> list[Explored]:
        for problem in _one_per_op(tasks):
            problem.start_reference(self.device)
        recorder = Recorder(self.run, self.device, self.method, self.write)
        stages = Stages(
            libraries, tasks, earlier, kept or {}, self.supervisor, recorder, self.progress
        )
        if self.budget:
            BudgetScheduler(stages, self.budget).run()
        else:
            stages.run_in_order()
        return stages.explored()

    def summarise(
        self, tasks: Sequence[Task], libraries: Sequence[FoundLibrary]
    ) -> dict[tuple[str, str], ProblemSummary]:
        """Measure, and store nothing. The answer is by problem and label, in the tasks' order."""
        summaries = {
            (x.problem, label): ProblemSummary(self.method) for x in tasks for label in x.libraries
        }

        def write(records: list[Record]) -> None:
            for record in records:
                summaries[record["problem"], record["library"]].records.append(record)

        for each in replace(self, write=write).measure(tasks, libraries):
            summaries[each[:2]].unseen = max(0, (each.listed or 0) - each.screened)
        return summaries


@contextmanager
def measuring(
    devices: Sequence[DeviceInfo],
    method: Method,
    *,
    run: str = "",
    say: Callable[[str], None] = terminal.say,
    waiting: str = "Waiting for a free device",
    purpose: str = "",
    exclusive: bool = True,
    prove_guard: bool = True,
    share: Share | None = None,
    echo: bool = False,
    tasks: Sequence[Task] = (),
    specs: Sequence[LibrarySpec] = (),
) -> Iterator[Measurement]:
    """On the first of `devices` that is free. The time of a `share` of a budget runs from then.

    Workers start at once for the `tasks` and `specs` that are known to be coming.
    Its records go nowhere until `write` is replaced. Others who wait are told its `purpose`.
    """

    def on_wait() -> None:
        say(f"{waiting}: {holders(devices)}.")

    purpose = purpose or (run and f"run {run}")
    with lease(devices, on_wait, exclusive=exclusive, purpose=purpose) as (device, held):
        budget = Budget(share.seconds, share.calls) if share else None
        progress = Progress(lambda text, _: say(printable(text)))
        leased = Measurement(
            run, device, held, method, lambda _: None, progress, budget=budget, echo=echo
        )
        with closing(EarlyWorkers(leased.setup(None), held, echo=echo)) as early:
            with device_class(device.kind).compiling(device, _reference_sources(tasks)):
                for spec in first_workers(device, method, tasks, specs):
                    early.launch(spec)
                device = with_proved_guard(device, held, say) if prove_guard else device
            if device != leased.device:
                early.close()  # They were started with another kind of guard.
            yield replace(leased, device=device, early=early)


def _reference_sources(tasks: Sequence[Task]) -> Iterator[Source]:
    problems = _one_per_op(tasks)
    yield from {source for x in problems for source in x.reference_sources if x.is_checked_on_gpu}


def _one_per_op(tasks: Sequence[Task]) -> Iterator[Problem]:
    keys = {task.problem.partition(" ")[0]: task.problem for task in tasks}
    return map(problem_from_key, keys.values())
