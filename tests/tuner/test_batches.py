"""Solutions that a GPU runs behind each other are judged as if each had run alone."""

import time

import pytest

from harness import GPUS, gemm, measure, planted, where
from kernelsweep import devices
from kernelsweep.base.errors import LibraryError
from kernelsweep.base.status import Stage
from kernelsweep.libraries.base import WORKSPACE, Catalogue, Library, LibrarySpec, Solution
from kernelsweep.ops import problem_from_key
from kernelsweep.tuner.discovery import find_libraries
from kernelsweep.tuner.process import WorkerDiedError, WorkerProcess
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.batches import Batcher
from kernelsweep.worker.check import Checker
from kernelsweep.worker.messages import SCREEN_BOUNDS, Listing, Setup, Step
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.runner import ProblemRunner
from kernelsweep.worker.watchdog import Watchdog

PROBLEM = problem_from_key("gemm 5x4x3 NN f32")


def screen_step(name, key=PROBLEM.key):
    return Step(key, Stage.SCREEN, (name,), "exact", None, SCREEN_BOUNDS)


def uploaded_answer(device, data):
    [expected] = PROBLEM.expected(data, loose=False, blas=True).values()
    address = device.allocate(80).address
    device.upload(address, expected.reference.copy())
    return address


class Copiers(Library, Catalogue):
    """Each solution copies the right answer into place, and is named FAULT-WORKSPACE."""

    def __init__(self, device):
        self.device, self.launched = device, []
        self.answer = uploaded_answer(device, PROBLEM.probe("exact", 0))

    def open(self, problem):
        return self

    def heuristic(self):
        return ["sound-0"]

    def prepare(self, name):
        fault, workspace = name.split("-")[0], int(name.split("-")[1])
        device = self.device

        def launch(at):
            self.launched.append(name)
            if fault == "refuses":
                raise LibraryError("no")
            if fault == "stale":  # Counts on what another left in the workspace.
                device.copy(at["d"], at[WORKSPACE], 80)
            elif fault != "idle" and not (fault == "once" and self.launched.count(name) == 1):
                device.copy(at["d"], self.answer, 80)
            device.copy(at[WORKSPACE], self.answer, min(80, workspace) * (fault != "stale"))
            first = self.launched.count(name) == 1
            device.fill(at[WORKSPACE] + workspace, 0, fault == "overruns")
            device.fill(at["d"] + 80, 0, fault == "strays" and first)
            device.fill(at["b"], 1, fault == "scribbles" or (fault == "scribbled" and first))

        return Solution(lambda at, _: lambda: launch(at), workspace)


def screen(kind, *names):
    device = devices.open_device(devices.discover(kind)[0])
    device.warm_up_s = 0
    runner = ProblemRunner(
        Resources(
            device, Copiers(device), PROBLEM, Setup(device.info, None), Watchdog(timeout_s=10)
        )
    )
    return {x.solution: x for [x] in runner.screen_together(list(map(screen_step, names)))}


@pytest.mark.parametrize("kind", GPUS)
def test_a_fault_behind_another_is_seen(kind):
    outcomes = screen(kind, "overruns-32", "overruns-16", "once-8", "sound-0")
    assert [x.status for x in outcomes.values()] == [*["out_of_bounds"] * 2, "wrong", "ok"]


@pytest.mark.parametrize("kind", GPUS)
@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [
        ("idle-80", "wrong", "poison: left unwritten"),
        ("stale-80", "wrong", "got nan"),
        ("once-0", "wrong", "had 20 wrong elements when queued"),
        ("strays-80", "out_of_bounds", "byte 1 past the end of d"),
        ("scribbled-80", "wrong", "changed its input b"),
        ("overruns-16", "out_of_bounds", "byte 1 past the end of the workspace"),
        ("scribbles-0", "wrong", "changed its input b"),
        ("refuses-0", "error", "no"),
    ],
)
def test_neighbours_neither_hide_a_fault_nor_share_its_blame(kind, name, status, detail):
    outcomes = screen(kind, "sound-0", "sound-80", name, "sound-512", "sound-8")
    faulty = outcomes.pop(name)
    assert (faulty.status, detail in faulty.detail) == (status, True), faulty
    assert {(x.status, x.time_us is None) for x in outcomes.values()} == {("ok", False)}


def with_the_answer_of_the_repeats(kind):
    device = devices.open_device(devices.discover(kind)[0])
    data = PROBLEM.narrow_probe(PROBLEM.narrow_scalars(PROBLEM.scalars(0)), 0)
    return device, uploaded_answer(device, data)


@pytest.mark.rocm_double
def test_queued_repeats_are_held_back_and_may_take_as_long_as_their_bindings_need(monkeypatch):
    (device, answer), now, queued, waits = with_the_answer_of_the_repeats("hip"), [0], [], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    watchdog = Watchdog(timeout_s=10)
    device._spin = lambda _: lambda: queued.append(0)

    def wait(*_):
        now[0] += sum(queued)
        waits.append((queued.copy(), watchdog.exceeded_limit()))
        queued.clear()
        return 1000

    def bind(at, _):
        queued.append(3)  # As a forward pass that a backward one needs.
        return lambda: device.copy(at["d"], answer, 80)

    device._elapsed_us = wait
    checker = Checker(device, PROBLEM, watchdog, seed=0, blas=True)
    assert checker.check(Solution(bind), "repeat", None, SCREEN_BOUNDS, 0).status == "ok"
    assert ([0, *[3] * 17], None) in waits


@pytest.mark.parametrize("kind", GPUS)
@pytest.mark.parametrize("launch", [4, 12, 20, 150])
@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("none", "ok", ""),
        ("d", "wrong", "had 1 wrong elements when queued"),
        ("b", "wrong", "changed its input b"),
        ("past_d", "out_of_bounds", "byte 1 past the end of d"),
        ("past_workspace", "out_of_bounds", "byte 1 past the end of the workspace"),
    ],
)
def test_a_fault_in_a_single_queued_repeat_is_seen(kind, launch, fault, status, detail):
    (device, answer), calls = with_the_answer_of_the_repeats(kind), []

    def call(at):
        calls.append(at)
        device.copy(at["d"], answer, 80)
        places = {"d": at["d"] + 3, "b": at["b"], "past_d": at["d"] + 80}
        if len(calls) == launch and fault != "none":
            device.fill(places.get(fault, at[WORKSPACE] + 16), 0x71, 1)

    checker = Checker(device, PROBLEM, Watchdog(timeout_s=10), seed=0, blas=True)
    solution = Solution(lambda at, _: lambda: call(at), 16)
    result = checker.check(solution, "repeat", None, SCREEN_BOUNDS, repeat_s=60)
    assert (result.status, detail in result.detail) == (status, True), result
    assert len(calls) >= (200 if fault == "none" else launch)


@pytest.mark.slow
@pytest.mark.parametrize("kind", GPUS)
def test_the_culprit_of_a_batch_that_ends_its_worker_is_found(kind):
    library = planted("sound", "far_read", "sound_backwards", device=kind)
    records = measure(device=kind, problems=[gemm()], libraries=[library])
    screened = [(r["solution"], r["status"], r["detail"]) for r in where(records, stage="screen")]
    assert sorted(each[:2] for each in screened) == [
        ("FAULT=far_read", "out_of_bounds"),
        ("FAULT=sound", "ok"),
        ("FAULT=sound_backwards", "ok"),
    ]
    assert not any(detail for _, status, detail in screened if status == "ok")


@pytest.mark.slow
@pytest.mark.parametrize("kind", GPUS)
def test_a_queued_launch_is_judged_by_its_own_errors_and_changes(kind):
    expected = {
        "sound": "ok",
        "changes_a": "wrong",
        "sound_backwards": "ok",
        "changes_a_too": "wrong",
    }
    rounding = {"sound": "ok", "first_rounds": "less_precise", "rounds_first_wrong": "wrong"}
    for faults in (expected, rounding):
        problem, library = gemm(4, 3, 4096, dtype="bf16"), planted(*faults, device=kind)
        records = measure(0, device=kind, problems=[problem], libraries=[library])
        screened = {r["solution"]: r["status"] for r in where(records, stage="screen")}
        assert screened == {f"FAULT={fault}": status for fault, status in faults.items()}


@pytest.mark.rocm_double
def test_a_batchs_fault_that_does_not_repeat_is_blamed_the_second_time(monkeypatch):
    device = devices.discover("hip")[0]
    [library] = find_libraries(device, [("", LibrarySpec("rocblas", "rocblas"))])
    steps = [screen_step("default"), screen_step("index_0")]
    ask, deaths = (
        WorkerProcess.ask,
        [WorkerDiedError("crashed", "X", 0, from_outside=False, together=2)],
    )

    def dying_once(self, requests):
        if deaths:
            raise deaths.pop()
        return ask(self, requests)

    monkeypatch.setattr(WorkerProcess, "ask", dying_once)
    with Supervisor(Setup(device, library.spec), library.identity) as supervisor:
        [first, _] = [outcome for _, [outcome] in supervisor.run(steps)]
        deaths.append(WorkerDiedError("crashed", "Y", 0, from_outside=False))
        [(_, [second])] = supervisor.run(steps[:1])
    assert (first.status, "X, which did not repeat" in first.detail) == ("ok", True)
    assert (second.status, "Y, for the second time" in second.detail) == ("crashed", True)


def test_only_a_gpus_screens_of_one_problem_are_served_together():
    steps = [screen_step(str(number)) for number in range(50)]
    others = [Listing("x", "all"), *[steps[0]._replace(stage=Stage.ADMIT)] * 2]
    requests = [*steps, screen_step("0", "another"), *others]
    groups = list(Batcher(queues=True).groups(requests))
    assert [request for group in groups for request in group] == requests
    assert len(groups[0]) > 1
    assert [len(group) for group in groups[-4:]] == [1] * 4
    assert {len(group) for group in Batcher(queues=False).groups(requests)} == {1}
