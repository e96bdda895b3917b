"""Several workers on one pretend GPU."""

import functools
import time
from pathlib import Path

import pytest

from harness import gemm, measure, planted, where, write_sweep
from kernelsweep import devices
from kernelsweep.base.status import Stage
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.sweep.sweep import Sweep
from kernelsweep.tuner import stages, worker_pool
from kernelsweep.tuner.discovery import find_libraries
from kernelsweep.tuner.process import WorkerProcess
from kernelsweep.tuner.supervisor import Supervisor
from kernelsweep.worker.messages import Codes, Listing, Load, Release, Setup, Step, screen_step

pytestmark = pytest.mark.rocm_double


@pytest.fixture
def pool_of_two(monkeypatch):
    """Returns the problems that its leader has listed alone."""
    monkeypatch.setattr(worker_pool, "LEAST_SHARED", 2)
    monkeypatch.setattr(stages, "affordable_workers", lambda _: 2)
    monkeypatch.setattr(stages, "affordable_spares", lambda *_: 2)
    listing, alone = Supervisor.list_solutions, []

    def with_codes(self, asked):
        alone.extend([asked.problem] * (asked.solutions == "all"))
        return list(asked.solutions) if isinstance(asked, Codes) else listing(self, asked)

    monkeypatch.setattr(Supervisor, "list_solutions", with_codes)
    return alone


@pytest.mark.slow
def test_later_problems_are_listed_side_by_side_and_a_death_there_loses_none(
    pool_of_two, monkeypatch
):
    keys, ask = [f"gemm {m}x{m}x{m} NN f32" for m in range(2, 7)], WorkerProcess.ask

    def killing_at_the_third(self, requests):
        if Listing(keys[2], "all") in requests and len(requests) > 1:
            self.kill()
        return ask(self, requests)

    monkeypatch.setattr(WorkerProcess, "ask", killing_at_the_third)
    library = planted("sound", "sound_backwards", device="hip")
    problems = [gemm(m, m, m) for m in range(2, 7)]
    records = measure(0, device="hip", problems=problems, libraries=[library], solutions="all")
    assert [(r["problem"], r["status"]) for r in where(records, stage="screen")] == [
        (key, "ok") for key in keys for _ in range(2)
    ]
    assert pool_of_two == [keys[0], keys[2]]


@pytest.mark.slow
@pytest.mark.usefixtures("pool_of_two")
def test_each_solution_is_screened_once_by_the_worker_that_loaded_it(monkeypatch):
    begin, loaded = Supervisor.begin, []

    def noting(self, *requests):
        loaded.extend({*x.new} for x in requests if isinstance(x, Load) and x.new)
        return begin(self, *requests)

    monkeypatch.setattr(Supervisor, "begin", noting)
    faults = ["sound", "k_tail", "sound_backwards", "no_alpha"]
    library = planted(*faults, device="hip")
    records = measure(device="hip", problems=[gemm([3, 4])], libraries=[library], rounds=3)

    assert sorted(name for share in loaded for name in share) == sorted(
        f"FAULT={x}" for x in faults
    )
    assert len(loaded) == 2
    screens = where(records, stage="screen")
    assert len(screens) == len({(r["problem"], r["solution"]) for r in screens}) == 8
    for share in loaded:
        assert len({r["process"] for r in screens if r["solution"] in share}) == 1
    assert {r["solution"] for r in where(screens, status="wrong")} == {"FAULT=k_tail"}
    rounds = {r["process"] for r in where(records, stage="confirm")}
    assert len(rounds - {r["process"] for r in screens}) == 3


def test_loading_runs_nothing():
    device = devices.discover("hip")[0]
    path = write_sweep(problems=[gemm()], libraries=[planted("aborts", device="hip")])
    [library] = find_libraries(device, Sweep.load(path).libraries)
    key, names = "gemm 3x3x3 NN f32", ("FAULT=aborts",)
    with Supervisor(Setup(device, library.spec), library.identity) as supervisor:
        assert list(supervisor._ask([Load(key, names, names)])) == [None]
        [(_, [outcome])] = supervisor.run([Step(key, Stage.ADMIT, names, "exact", None, "NaN")])
    assert outcome.status == "crashed"


def test_workers_that_start_together_end_together_and_one_that_dies_is_passed_over(monkeypatch):
    device = devices.discover("hip")[0]
    [library] = find_libraries(device, [("", LibrarySpec("rocblas", "rocblas"))])
    key, ask, prepared = "gemm 3x3x3 NN f32", WorkerProcess.ask, []

    def killing_the_second(self, requests):
        if Listing(key, "default") in requests:
            prepared.append(self.pid)
            if len(prepared) == 2:
                self.kill()
        return ask(self, requests)

    monkeypatch.setattr(WorkerProcess, "ask", killing_the_second)
    served, alive = [], []
    with Supervisor(Setup(device, library.spec), library.identity) as supervisor:
        supervisor.start(3)
        supervisor.set_up([Listing(key, "default")])
        for _ in range(2):
            with supervisor.fresh_worker():
                step = Step(key, Stage.CONFIRM, ("default",), "time", "Uniform", None, 0)
                [(_, [outcome])] = supervisor.run([step])
            served.append((outcome.status, outcome.process))
            alive.append([Path(f"/proc/{pid}").exists() for pid in prepared])
    assert served == [("ok", prepared[0]), ("ok", prepared[2])]
    assert alive == [[True, False, True], [False, False, False]]


def test_no_two_workers_take_up_a_large_problem_side_by_side(monkeypatch):
    device = devices.discover("hip")[0]
    [library] = find_libraries(device, [("", LibrarySpec("rocblas", "rocblas"))])
    small, large, ask, asked = "gemm 3x3x3 NN f32", "gemm 6000x6000x1 NN f32", WorkerProcess.ask, []

    def noting(self, requests):
        asked.extend(each.problem for each in requests if isinstance(each, Listing))
        return ask(self, requests)

    monkeypatch.setattr(WorkerProcess, "ask", noting)
    monkeypatch.setattr(worker_pool, "LEAST_SHARED", 1)
    supervisor = functools.partial(Supervisor, Setup(device, library.spec), library.identity)
    with supervisor() as rounds:
        rounds.start(2)
        rounds.set_up([Listing(key, "default") for key in (small, large)])
        assert asked == [small] * 2
    with worker_pool.WorkerPool(supervisor, 2, []) as pool:
        for key in (large, small):
            pool._codes([screen_step(key, "default")])
    assert asked == [small] * 3


def test_a_rounds_worker_learns_when_the_one_before_it_last_loaded_the_device():
    device = devices.discover("hip")[0]
    [library] = find_libraries(device, [("", LibrarySpec("rocblas", "rocblas"))])
    step = Step("gemm 3x3x3 NN f32", Stage.CONFIRM, ("default",), "time", "Uniform", None, 0)
    with Supervisor(Setup(device, library.spec), library.identity) as supervisor:
        supervisor.start(2)
        with supervisor.fresh_worker():
            [first], start = supervisor.begin(Release())(), time.monotonic()
            list(supervisor.run([step]))
        [second] = supervisor.begin(Release())()
    assert first.loaded_at < 0 < start < second.loaded_at < time.monotonic()
