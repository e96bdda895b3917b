"""What a worker holds at once, against what it says that it needs."""

import functools
import tracemalloc
import weakref
from contextlib import closing
from dataclasses import replace

import pytest

from harness import GPUS, admitted, failures, gemm, measure, statuses, where
from kernelsweep import devices
from kernelsweep.base.errors import UnsupportedError
from kernelsweep.base.status import CASE, REPEAT, REUSE, TIME, TIMED, Protocol, Stage
from kernelsweep.data.recipes import Given
from kernelsweep.devices import host
from kernelsweep.devices.base import Buffer, DeviceInfo
from kernelsweep.libraries import open_library
from kernelsweep.libraries.base import (
    WORKSPACE,
    Catalogue,
    Collected,
    Library,
    LibrarySpec,
    Solution,
)
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.base import Data
from kernelsweep.ops.conv import device_reference
from kernelsweep.store.shard import Method, Task
from kernelsweep.tuner.cost import PROCESS_BYTES, Estimator
from kernelsweep.worker import locate, memory, timing
from kernelsweep.worker.messages import Setup, Step, screen_step
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.runner import ProblemRunner
from kernelsweep.worker.watchdog import Watchdog

H100 = DeviceInfo("cuda", 0, "", "H100", "", 78 * 2**30, 50 * 2**20)
CONV = "conv 1x1x16x16 64x1x1 fwd f64"
SMALL_BYTES = 140_000
"""The margins of two arenas, the workspaces, and a table."""


@pytest.fixture(autouse=True)
def _short_samples(monkeypatch):
    """On the pretend GPU's clock these solutions take no time, so a sample would be 512 of them."""
    monkeypatch.setattr(timing, "MOST_COPIES", 2)


class ByReference(Library, Catalogue):
    """Any op, by its own reference on the host. `wrong` spoils the last element, and `late` does
    so only in ordinary allocations, where it is timed."""

    def open(self, problem):
        self.problem = problem
        return self

    def heuristic(self):
        return ["right", "wrong", "late"]

    def prepare(self, name):
        return Solution(functools.partial(self.bind, name), capturable=False)

    def bind(self, name, at, scalars):
        return lambda: self.store(name, at, self.compute(at, scalars))

    def compute(self, at, scalars):
        inputs = {
            t.name: Given(t.view(self.device.download(at[t.name], t.nbytes).view(t.dtype.storage)))
            for t in self.problem.tensors
            if t.role != "out"
        }
        return self.problem.expected(Data(inputs, scalars), loose=False, blas=True)

    def store(self, name, at, expected):
        for t in (each for each in self.problem.tensors if each.role != "in"):
            image = t.image(expected[t.name].reference, t.dtype.poison).copy()
            if name == "wrong" or (name == "late" and not self.device.is_guarded(at[t.name])):
                image[-1] += 1000
            self.device.upload(at[t.name], image)


def counting(kind, memory_bytes=None):
    """A device that knows the most that was allocated at once."""
    info = replace(devices.discover(kind)[0], cache_bytes=4096)
    device = devices.open_device(replace(info, memory_bytes=memory_bytes or info.memory_bytes))
    device.peak, live = 0, {}

    def counted(allocate, guarded):
        def take(nbytes):
            buffer = allocate(nbytes)
            live[buffer.address] = nbytes, guarded
            device.peak = max(device.peak, sum(size for size, _ in live.values()))
            return Buffer(
                buffer.address, buffer.nbytes, lambda: (live.pop(buffer.address), buffer.free())
            )

        return take

    device.allocate = counted(device.allocate, guarded=False)
    device.allocate_guarded = counted(device.allocate_guarded, guarded=True)
    device.is_guarded = lambda at: live[max(x for x in live if x <= at)][1]
    device.warm_up_s, device.live = 0, live
    return device


def runner_for(device, key, library=ByReference):
    opened, setup = library(LibrarySpec("own", "own"), device), Setup(device.info, None)
    problem, watchdog = problem_from_key(key), Watchdog(timeout_s=60)
    return ProblemRunner(Resources(device, opened, problem, setup, watchdog))


def every_phase(device, key):
    """What a screen, an admission and two rounds say."""
    runner, names = runner_for(device, key), ("right", "wrong", "late")
    timed = "right", "late"
    steps = [
        Step(key, Stage.ADMIT, ("right",), REPEAT, None, "NaN", repeat_s=0),
        *(Step(key, Stage.ADMIT, (x,), CASE, "Uniform", "GuardPageAll") for x in names[:2]),
        Step(key, Stage.ADMIT, timed, TIMED, checked=timed),
        Step(key, Stage.ADMIT, ("right",), REUSE, None, "NaN"),
        Step(key, Stage.CONFIRM, timed, TIME, "Uniform", None, 0, checked=timed),
    ]
    screen = [screen_step(key, name) for name in names]
    with closing(runner.resources):
        found = runner.screen_together(screen) if device.can_batch else [*map(runner.run, screen)]
        found += map(runner.run, steps)
    assert not device.live
    return [(x.solution, x.status, x.detail, x.wrong_map) for each in found for x in each]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("cpu", "gemm 192x192x1 NN f32"),
        ("cpu", "gemm 192x192x2 NT f32 beta=1 c_equals_d=true"),
        ("cpu", "reduce 2x32768 f32"),
        pytest.param("hip", CONV, marks=pytest.mark.rocm_double),
        pytest.param("cuda", CONV, marks=pytest.mark.gpu),
    ],
)
def test_a_large_problem_gets_the_same_verdicts_in_the_memory_that_it_needs(kind, key, monkeypatch):
    monkeypatch.setattr(memory, "SMALL_BYTES", SMALL_BYTES)
    monkeypatch.setattr(memory, "SCRATCH_BYTES", 2**16 * (kind != "cpu"))
    monkeypatch.setattr(memory, "host_reference_bytes", lambda _: 0)
    monkeypatch.setattr(device_reference, "_MOST_SUMS", 2**12)
    monkeypatch.setattr(locate, "_PIECE", 2**13)
    problem = problem_from_key(key)
    needed = max(memory.memory_needs(problem, on_cpu=kind == "cpu", cache_bytes=4096))
    roomy, cramped = counting(kind), counting(kind, needed)
    assert memory.is_large(problem, cramped.info)

    found = every_phase(cramped, key)
    assert found == every_phase(roomy, key)
    failed = [name for name, status, *_ in found if status != "ok"]
    assert failed == ["wrong", "wrong", "late", "late"]
    assert 0.9 * needed < cramped.peak <= needed < roomy.peak
    assert roomy.peak <= memory.held_bytes(problem, 4096, large=False) + SMALL_BYTES + 2**17


@pytest.mark.parametrize(
    "key",
    ["gemm 300x300x8 NN bf16 beta=1", "gemm 8x8x20000 TN c64", "conv 2x8x60x60 8x3x3 fwd f16"],
)
def test_a_reference_on_the_host_stays_within_its_need(key):
    problem = problem_from_key(key)
    data = problem.probe("exact", 0).with_scalars(problem.scalars(0))
    tracemalloc.start()
    problem.expected(data, loose=True, blas=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert problem.bytes_moved < peak <= memory.host_reference_bytes(problem)


@pytest.mark.parametrize(
    "key",
    [
        "gemm 70001x32768x48 NN bf16",
        "gemm 16x16x16 NN bf16 lda=289000000",
        "conv 64x136x512x512 136x3x3 fwd bf16 pad=1",
    ],
)
def test_real_sizes_leave_a_library_a_quarter_of_an_h100(key):
    problem = problem_from_key(key)
    assert max(tensor.span for tensor in problem.tensors) > 2**31
    on_device, on_host = memory.memory_needs(problem, on_cpu=False)
    assert on_device < 0.75 * H100.memory_bytes
    assert on_host <= 2 * 2**30
    assert memory.is_large(problem, H100)
    assert not memory.fits_side_by_side(problem, H100, 5)


@pytest.mark.parametrize("kind", GPUS)
def test_data_that_is_left_to_a_small_host_is_declined_alone(kind, monkeypatch):
    key = "conv 1x2x4x4 2x1x1 fwd f32"
    monkeypatch.setattr(memory, "SCRATCH_BYTES", 100)
    monkeypatch.setattr(host, "memory_bytes", lambda: 100)
    runner = runner_for(counting(kind), key)
    with closing(runner.resources):
        [nan], [uniform] = (
            runner.run(Step(key, Stage.ADMIT, ("right",), CASE, init, "NaN"))
            for init in ("NaN", "Uniform")
        )
    assert (nan.status, uniform.status) == ("unsupported", "ok")
    assert nan.detail.startswith("too big for the host: a GPU cannot make this data's reference")


def test_a_job_asks_for_a_hosts_reference_only_if_a_case_needs_it_and_a_node_has_it():
    def needs(init, node_gib):
        task = Task("conv 64x64x256x256 64x3x3 fwd f16", ((init, "NaN"),), ("cudnn",))
        specs = [LibrarySpec("cudnn", "cudnn")]
        return Estimator(Method(), specs, False, H100.memory_bytes, node_gib * 2**30).task(task)

    usual = needs("Uniform", 256)
    assert usual.memory_bytes < PROCESS_BYTES + 3 * 2**30
    assert needs("NaN", 16) == usual
    assert needs("w=Inf", 256).memory_bytes > 30 * 2**30
    assert needs("w=Inf", 256).least_memory_bytes == usual.least_memory_bytes


def test_a_job_asks_for_the_memory_of_a_mode_that_has_no_sample():
    def memory_bytes(init):
        task = Task("softmax 65536x4096 fwd bf16", ((init, "NaN"),), ("pytorch",))
        specs = [LibrarySpec("pytorch", "pytorch")]
        return Estimator(Method(), specs, False, H100.memory_bytes, 2**38).task(task).memory_bytes

    assert (
        memory_bytes("Uniform") < PROCESS_BYTES + 3 * 2**30 < 25 * 2**30 < memory_bytes("TrigSin")
    )


def test_data_that_a_small_host_cannot_make_is_declined_before_it_is_made(monkeypatch):
    problem = problem_from_key("t5layernorm 1100x1000 bwd bf16")
    monkeypatch.setattr(host, "memory_bytes", lambda: 2**20)
    assert memory.case_data(problem, "Uniform", 0).recipes
    with pytest.raises(UnsupportedError, match="too big for the host"):
        memory.case_data(problem, "x=TrigSin", 0)


class KeepsOutputs(ByReference):
    """As PyTorch's backward passes: each bound launch has its own saved inputs and its own outputs,
    and a graph of them goes on using those."""

    def prepare(self, name):
        return Solution(self.bind_saving, capture=lambda steps: lambda: [x() for x in steps])

    def bind_saving(self, at, scalars):
        saved, results = self.compute(at, scalars), {}
        return Collected(lambda: results.update(saved), lambda: self.store("right", at, results))


@pytest.mark.parametrize("kind", GPUS)
def test_a_librarys_own_graph_is_captured_again_when_the_inputs_change(kind):
    key, names = "conv 1x2x4x4 2x1x1 fwd f32", ("right",)
    runner = runner_for(counting(kind), key, KeepsOutputs)
    runner.resources.setup = replace(runner.resources.setup, graphs=True)
    with closing(runner.resources):
        [outcome] = runner.run(Step(key, Stage.ADMIT, names, TIMED, checked=names))
    assert (outcome.status, outcome.detail) == ("ok", "")


class CapturesOnce(KeepsOutputs):
    def prepare(self, name):
        solution = super().prepare(name)
        captures = iter([solution.capture])
        return replace(solution, capture=lambda steps: next(captures, lambda _: None)(steps))


@pytest.mark.rocm_double
@pytest.mark.parametrize(
    ("library", "graphs", "status"),
    [(KeepsOutputs, True, "ok"), (KeepsOutputs, False, "wrong"), (CapturesOnce, True, "wrong")],
)
def test_a_long_wait_for_the_device_counts_only_after_plain_launches(library, graphs, status):
    """As on an H200 after a large graph of cuDNN's grouped convolutions."""
    key, names, device = "conv 1x2x4x4 2x1x1 fwd f32", ("right",), counting("hip")
    device.drain = lambda **_: True
    runner = runner_for(device, key, library)
    runner.resources.setup = replace(runner.resources.setup, graphs=graphs)
    with closing(runner.resources):
        [outcome] = runner.run(
            Step(key, Stage.CONFIRM, names, TIME, "Uniform", None, 1, checked=names)
        )
    assert outcome.status == status
    assert ("another stream was still running" in outcome.detail) == (status == "wrong")


class OwnsOutputs(ByReference):
    """Counts its bound launches, as each of PyTorch's holds outputs. `greedy` finds no memory."""

    def open(self, problem):
        self.bound, self.counts = weakref.WeakSet(), []
        return super().open(problem)

    def prepare(self, name):
        return replace(super().prepare(name), capture=lambda _: None)

    def bind(self, name, at, scalars):
        def launch():
            self.counts.append(len(self.bound))
            if name == "greedy":
                raise MemoryError("none is left")
            self.store(name, at, self.compute(at, scalars))

        self.bound.add(launch)
        return launch


def repeated(kind, library):
    """The outcome of the least number of repeats, and the library that made them."""
    key = "conv 1x2x4x4 2x1x1 fwd f32"
    runner = runner_for(counting(kind), key, library)
    with closing(runner.resources):
        [outcome] = runner.run(Step(key, Stage.ADMIT, ("right",), REPEAT, None, "NaN", repeat_s=0))
        return outcome, runner.resources.catalogue()


@pytest.mark.parametrize("kind", GPUS)
def test_repeated_launches_share_one_set_of_a_librarys_outputs(kind):
    outcome, library = repeated(kind, OwnsOutputs)
    counts = library.counts
    assert (outcome.status, len(counts) >= 20, max(counts)) == ("ok", True, 2)


class RunsAhead(ByReference):
    """As MIOpen's backward passes: a launch reads what its binding left in the workspace."""

    def prepare(self, name):
        return replace(super().prepare(name), workspace=1)

    def bind(self, name, at, scalars):
        self.device.fill(at[WORKSPACE], 1, 1)

        def launch():
            [saved] = self.device.download(at[WORKSPACE], 1)
            self.store(name if saved == 1 else "wrong", at, self.compute(at, scalars))

        return launch


@pytest.mark.parametrize("kind", GPUS)
def test_each_repeated_launch_finds_what_its_binding_put_in_the_workspace(kind):
    outcome, _ = repeated(kind, RunsAhead)
    assert (outcome.status, outcome.detail) == ("ok", "")


@pytest.mark.parametrize(("is_large", "held"), [(False, 6), (True, 2)])
def test_the_timed_check_of_a_large_problem_holds_one_solutions_outputs(is_large, held):
    key, names = "gemm 32x32x32 NN f32", ("right", "second", "late")
    runner = runner_for(counting("cpu"), key, OwnsOutputs)
    runner.resources.is_large = is_large
    with closing(runner.resources):
        outcomes = runner.run(Step(key, Stage.ADMIT, names, TIMED, checked=names))
        assert runner.resources.catalogue().counts[-1] == held
    assert [each.status for each in outcomes] == ["ok", "ok", "wrong"]


@pytest.mark.parametrize("kind", GPUS)
@pytest.mark.parametrize("protocol", list(Protocol))
@pytest.mark.parametrize("stage", list(Stage))
@pytest.mark.parametrize("is_large", [False, True])
def test_many_solutions_with_large_outputs_hold_them_in_turn(kind, protocol, stage, is_large):
    key, names = "conv 1x2x16x16 2x1x1 fwd f32", tuple("abcde")
    runner = runner_for(counting(kind), key, OwnsOutputs)
    resources = runner.resources
    resources.catalogue()
    resources.setup, resources.is_large = replace(resources.setup, protocol=protocol), is_large
    with closing(resources), pytest.MonkeyPatch.context() as patch:
        if not is_large:
            patch.setattr("kernelsweep.worker.resources.LIBRARY_SHARE", 0)
        if stage == Stage.SCREEN:
            patch.setattr(resources.checker, "_is_large", True)
            found = [x for [x] in runner.screen_together([screen_step(key, x) for x in names])]
        else:
            found = runner.run(Step(key, stage, names, TIME, checked=names[1:]))
        # The checker keeps its last launch.
        assert max(resources.catalogue().counts) <= 2 + (stage == Stage.SCREEN)
    assert [each.status for each in found] == ["ok"] * 5
    assert stage == Stage.ADMIT or all(each.samples_us for each in found)


def test_a_wrong_solution_stays_wrong_if_its_timing_finds_no_memory(monkeypatch):
    def full(_init, _workspace):
        raise MemoryError("none is left")

    key = "gemm 32x32x32 NN f32"
    runner = runner_for(counting("cpu"), key)
    runner.resources.is_large = True
    monkeypatch.setattr(runner.resources, "rotation", full)
    with closing(runner.resources):
        [right], [wrong] = (runner.run(screen_step(key, name)) for name in ("right", "wrong"))
    assert (right.status, wrong.status, wrong.time_us) == ("unsupported", "wrong", None)
    assert "elements of d are wrong" in wrong.detail


@pytest.mark.rocm_double
def test_a_full_gpu_takes_back_what_a_python_function_has_freed(monkeypatch):
    torch = pytest.importorskip("torch")
    from kernelsweep.libraries.python_function.gpu_allocator import GpuAllocator

    for name in ("_cuda_changeCurrentAllocator", "_cuda_customAllocator"):
        monkeypatch.setattr(torch._C, name, lambda *_: None, raising=False)
    device = counting("hip")
    allocate, free = GpuAllocator(device)._callbacks
    free(allocate(512, 0, None), 512, 0, None)
    assert len(device.live) == 1
    with pytest.raises(MemoryError):
        device.allocate(2 * device.info.memory_bytes)
    assert not device.live


@pytest.mark.parametrize("kind", ["cpu", *GPUS])
@pytest.mark.parametrize(("is_large", "in_screen"), [(False, "error"), (True, "unsupported")])
def test_running_out_of_memory_is_no_fault_in_a_large_problems_screen(kind, is_large, in_screen):
    key = "conv 1x2x4x4 2x1x1 fwd f32"
    runner = runner_for(counting(kind), key, OwnsOutputs)
    runner.resources.is_large, step = is_large, screen_step(key, "greedy")
    with closing(runner.resources):
        found = runner.run(step) + runner.run(step._replace(stage=Stage.ADMIT))
        assert [each.status for each in found] == [in_screen, "error"]
        if kind != "cpu":
            found += runner.screen_together([step])[0]
            assert found[-1].status == in_screen
    assert {each.detail for each in found} == {"out of memory: none is left"}


@pytest.mark.parametrize("kind", GPUS)
@pytest.mark.parametrize("method", ["allocate", "allocate_guarded"])
def test_a_full_gpu_has_the_library_empty_its_cache_once(kind, method):
    device, calls = devices.open_device(devices.discover(kind)[0]), []
    device.empty_library_cache = lambda: calls.append(method)
    getattr(device, method)(1).free()
    assert calls == []
    with pytest.raises(MemoryError):
        getattr(device, method)(2 * device.info.memory_bytes)
    assert calls == [method]


@pytest.mark.gpu
def test_pytorchs_cache_does_not_crowd_out_the_checks():
    torch = pytest.importorskip("torch")
    device = devices.open_device(devices.discover("cuda")[0])
    open_library(LibrarySpec("pytorch", "pytorch"), device)
    nbytes = int(0.6 * torch.cuda.mem_get_info()[0])
    torch.empty(nbytes, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_reserved() >= nbytes
    device.allocate(nbytes).free()
    assert torch.cuda.memory_reserved() < nbytes


def empty_graph():
    pass


class LosesCalls(ByReference):
    """Its graphs hold none of its calls, as if those worked on the host."""

    def prepare(self, name):
        return Solution(functools.partial(self.bind, name), capture=lambda _: empty_graph)


@pytest.mark.parametrize("kind", GPUS)
def test_a_library_is_not_blamed_or_timed_by_a_graph_that_misses_its_calls(kind):
    key, names = "conv 1x2x4x4 2x1x1 fwd f32", ("right", "wrong")
    device = counting(kind)
    queue_timed = device.queue_timed

    def planted(launches, *rest, **options):
        wait = queue_timed(launches, *rest, **options)
        return lambda: wait()._replace(
            time_us=1 if empty_graph in launches else 100 * len(launches)
        )

    device.queue_timed = planted
    runner = runner_for(device, key, LosesCalls)
    with closing(runner.resources):
        step = Step(key, Stage.CONFIRM, names, TIME, "Uniform", None, 1, checked=names)
        runner.resources.setup = replace(runner.resources.setup, graphs=True)
        right, wrong = runner.run(step)
    assert (right.status, wrong.status) == ("ok", "wrong")
    assert set(right.samples_us) == {right.time_us} == {100}


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "library"),
    [
        (gemm(70001, 32768, 48, dtype="bf16"), "cublaslt"),
        (
            {"op": "conv", "n": 64, "c": 136, "k": 136, "input": "512x512", "filter": 1}
            | {"dtype": "bf16", "layout": "NHWC"},
            "pytorch",
        ),
    ],
)
def test_outputs_past_two_to_the_31_are_checked_and_timed(problem, library):
    if devices.discover("cuda")[0].memory_bytes < H100.memory_bytes:
        pytest.skip("it needs a GPU of 78 GiB")
    records = measure(device="cuda", problems=[problem], libraries=[library], solutions="default")
    assert failures(records) == set()
    assert statuses(records) == {"ok"}
    assert admitted(records)
    assert where(records, stage="confirm")[0]["time_us"] > 0
