"""Screens of several problems at once, and workers that start ahead, on a pretend GPU."""

import itertools
import threading
from dataclasses import replace

import pytest

from harness import admitted, gemm, measure, planted, where, write_sweep
from kernelsweep import devices, libraries
from kernelsweep.base.errors import RunError
from kernelsweep.base.status import Stage
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.shard import Method, Share, Task
from kernelsweep.sweep.sweep import Sweep
from kernelsweep.tuner import capacity, side_by_side, stages, worker_starts
from kernelsweep.tuner.discovery import find_libraries
from kernelsweep.tuner.measure import measuring
from kernelsweep.tuner.process import WorkerProcess
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import FirstCalls, Step

H100 = DeviceInfo("cuda", 0, "0", "H100", "1", 80 * 2**30, 50 * 2**20)
CASES = (("Uniform", "Disable"),)


@pytest.fixture
def room_for_three(monkeypatch):
    def kind_of(name):
        return replace(libraries.kind_of(name), host_bound_settings=["search"])

    monkeypatch.setattr(side_by_side, "kind_of", kind_of)
    for module in (stages, worker_starts):
        monkeypatch.setattr(module, "affordable_workers", lambda _: 3)
        monkeypatch.setattr(module, "affordable_spares", lambda *_: 5)


@pytest.fixture
def overlaps(monkeypatch):
    """The steps that were asked for while another worker had one."""
    ask, busy, found = WorkerProcess.ask, set(), []

    def watching(self, requests):
        if isinstance(requests[0], Step):
            found.extend(requests[:1] if busy - {self} else [])
            busy.add(self)
            assert all(x.beside_others for x in requests if x.stage == Stage.SCREEN)
        try:
            for left, answer in zip(range(len(requests), 0, -1), ask(self, requests), strict=True):
                if left == 1:
                    busy.discard(self)
                yield answer
        finally:
            busy.discard(self)

    monkeypatch.setattr(WorkerProcess, "ask", watching)
    return found


@pytest.mark.slow
@pytest.mark.rocm_double
@pytest.mark.usefixtures("room_for_three")
def test_verdicts_are_those_of_one_worker_and_no_two_solutions_run_at_once(overlaps):
    library = planted("sound", "k_tail", "aborts", "sound_backwards", device="hip")
    records = measure(device="hip", problems=[gemm([3, 4, 5, 6])], libraries=[library], rounds=2)

    assert overlaps == []
    for key in {record["problem"] for record in records}:
        screen = {x["solution"]: x["status"] for x in where(records, problem=key, stage="screen")}
        assert screen == {
            "FAULT=sound": "ok",
            "FAULT=k_tail": "wrong",
            "FAULT=aborts": "crashed",
            "FAULT=sound_backwards": "ok",
        }
        assert admitted(records, problem=key) == {"FAULT=sound", "FAULT=sound_backwards"}
    # Four problems make two groups of two, and a group is screened before any of it is admitted.
    order = [stage for stage, _ in itertools.groupby(x["stage"] for x in records)]
    assert order == [Stage.SCREEN, Stage.ADMIT] * 2 + [Stage.CONFIRM]


@pytest.mark.rocm_double
@pytest.mark.usefixtures("room_for_three")
def test_an_error_in_one_screen_ends_them_all(monkeypatch):
    load, threads = Supervisor.load, threading.active_count()

    def failing(self, request):
        if request.problem.startswith("gemm 4x"):
            raise RunError("the disk is full")
        load(self, request)

    monkeypatch.setattr(Supervisor, "load", failing)
    with pytest.raises(RunError, match="the disk is full"):
        measure(device="hip", problems=[gemm([3, 4])], libraries=[planted("sound", device="hip")])
    assert threading.active_count() == threads


@pytest.mark.slow
@pytest.mark.rocm_double
@pytest.mark.usefixtures("room_for_three")
@pytest.mark.parametrize("seconds", [None, 600])
def test_the_first_workers_serve_the_screens_and_each_round_has_a_fresh_one(monkeypatch, seconds):
    sweep = Sweep.load(write_sweep(device="hip", problems=[gemm([3, 4])], libraries=["rocblas"]))
    found, records, first_calls, ask = devices.discover("hip"), [], [], WorkerProcess.ask
    [library] = find_libraries(found[0], sweep.libraries)
    tasks = [Task(key, CASES, ("rocblas",)) for key in sweep.expand()]
    share = seconds and Share(seconds, seconds, {task.problem: 1 for task in tasks})

    def noting(self, requests):
        first_calls.extend((self.pid, x.problem) for x in requests if isinstance(x, FirstCalls))
        return ask(self, requests)

    monkeypatch.setattr(WorkerProcess, "ask", noting)
    options = {"tasks": tasks, "specs": [library.spec], "share": share, "prove_guard": False}
    with measuring(found, Method(rounds=3), say=lambda _: None, **options) as measurement:
        started = {worker.pid for worker in measurement.early._workers}
        explored = replace(measurement, write=records.extend).measure(tasks, [library])

    assert not any(each.cut_short for each in explored)
    assert len(started) == 5
    last = max(record["round"] for record in where(records, stage="confirm"))
    rounds = {x["process"] for x in where(records, stage="confirm") if x["round"] > last - 3}
    others = {x["process"] for x in records if x["stage"] != "confirm"}
    assert (len(rounds), rounds & others) == (3, set())
    assert set(first_calls) == {(pid, task.problem) for pid in rounds for task in tasks}
    assert started <= {x["process"] for x in records}
    searches = [x for x in where(records, stage="screen", probe="exact") if not x["is_default"]]
    assert len({x["process"] for x in searches if x["status"] == "ok"}) >= 2


@pytest.fixture
def large_host(monkeypatch):
    monkeypatch.setattr(capacity.os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(capacity.host, "memory_bytes", lambda: 128 * 2**30)


@pytest.mark.usefixtures("large_host")
def test_spare_workers_leave_room_for_the_largest_problem_that_fits():
    pytest.importorskip("cuda.bindings")
    small, large, too_large = (f"gemm {m}x32768x48 NN bf16" for m in (8, 80001, 400001))
    assert capacity.affordable_spares(H100, [small, too_large]) == 15
    assert (
        capacity.affordable_spares(H100, [small, large]) == 7
    )  # 80 GiB, less 58 and a quarter of that.


@pytest.mark.rocm_double
@pytest.mark.usefixtures("large_host")
def test_an_amd_gpu_gets_no_more_first_workers_than_it_has_address_spaces():
    specs = [LibrarySpec(x, x) for x in ("rocblas", "miopen", "hipblaslt")]
    tasks = [Task("gemm 8x8x8 NN f32", CASES, tuple(x.label for x in specs))]
    first = worker_starts.first_workers(replace(H100, kind="hip"), Method(), tasks, specs)
    names = ["rocblas", "miopen", "hipblaslt", "rocblas", "hipblaslt", "rocblas"]
    assert [spec.name for spec in first] == names
