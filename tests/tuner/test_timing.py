import itertools
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kernelsweep import devices
from kernelsweep.base.status import Stage
from kernelsweep.data.modes import Init
from kernelsweep.devices.base import Clocks
from kernelsweep.libraries.base import Solution
from kernelsweep.ops import problem_from_key
from kernelsweep.worker import interleaved, warming
from kernelsweep.worker.messages import Setup, Step
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.rotation import Rotation
from kernelsweep.worker.runner import ProblemRunner
from kernelsweep.worker.screen_timing import Candidate, ScreenTimer
from kernelsweep.worker.timing import Timer
from kernelsweep.worker.watchdog import Watchdog

SMALL = "gemm 5x4x3 NN f32"


def timer_on(device, solution, key=SMALL):
    problem = problem_from_key(key)
    rotation = Rotation(device, problem, problem.case_data(Init(), 0))
    rotation.reserve_workspace(0)
    return Timer(device, rotation, solution, Watchdog(timeout_s=60), index=0)


@pytest.mark.rocm_double
def test_the_device_is_held_longer_for_a_library_that_is_slow_to_call(monkeypatch):
    device = devices.open_device(devices.discover("hip")[0])
    held_us, now = [], [0]
    spun_at = []
    monkeypatch.setattr(device, "_spin", lambda us: lambda: spin(us))
    monkeypatch.setattr(device, "_has_passed", lambda _: now[0] > spun_at[-1] + 1000 * held_us[-1])
    monkeypatch.setattr(time, "perf_counter_ns", lambda: now[0])

    def spin(us):
        held_us.append(us)
        spun_at.append(now[0])

    def call_of_80_us():
        now[0] += 80_000

    timer = timer_on(device, Solution(lambda *_: call_of_80_us), "gemm 2x2x2 NN f32")
    ScreenTimer(on_host=False).run([Candidate(timer, is_correct=True)])

    assert held_us[0] < 80 < held_us[1]
    assert [sample.device_only for sample in timer.samples] == [True] * 3
    assert held_us[-1] > 80 * timer.launches


@pytest.mark.rocm_double
def test_a_backlog_of_samples_spares_the_spin_unless_it_is_insisted_on(monkeypatch):
    device, spins = devices.open_device(devices.discover("hip")[0]), []
    monkeypatch.setattr(device, "_spin", lambda us: lambda: spins.append(us))
    waits = [device.queue_timed([int]) for _ in range(20)]
    assert len(spins) == 4
    waits.append(device.queue_timed([int], insist=True))
    assert len(spins) == 5
    assert all(wait().device_only for wait in waits)
    device.queue_timed([int])()
    assert len(spins) == 6


def outcomes_of_a_round(device, key, prepare, names, checked=()):
    library = SimpleNamespace(uses_host_blas=False, open=lambda _: SimpleNamespace(prepare=prepare))
    setup, watchdog = Setup(device.info, None), Watchdog(timeout_s=10)
    runner = ProblemRunner(Resources(device, library, problem_from_key(key), setup, watchdog))
    return runner.run(Step(key, Stage.CONFIRM, names, "time", "Uniform", None, 0, checked=checked))


def round_on(device, key=SMALL):
    """The samples of two solutions that launch nothing."""
    solution = Solution(lambda *_: lambda: None)
    outcomes = outcomes_of_a_round(device, key, lambda _: solution, ("one", "other"))
    return [outcome.samples_us for outcome in outcomes]


@pytest.mark.rocm_double
@pytest.mark.parametrize(("spread", "count"), [(0.005, 3), (0.02, 11)])
def test_a_round_ends_early_only_if_every_solutions_samples_agree(spread, count):
    device = devices.open_device(devices.discover("hip")[0])
    times = itertools.cycle([600, 600, 600 * (1 + spread)])
    device.warm_up_s, device._elapsed_us = 0, lambda *_: next(times)
    device.capture = lambda _: None
    assert list(map(len, round_on(device))) == [count] * 2


@pytest.mark.rocm_double
@pytest.mark.parametrize(
    ("core_mhz", "times", "is_spared"),
    [
        (1980, [900, 600, *[605] * 9, 900], True),
        (1980, [600, *[650] * 9], False),
        (1980, [600, 650], False),
        (1650, [600], False),
        (None, [600], False),
    ],
)
def test_a_heavy_load_is_warmed_up_in_full_until_it_is_seen_to_keep_the_clock(
    monkeypatch, core_mhz, times, is_spared
):
    device, seconds = devices.open_device(devices.discover("hip")[0]), []
    monkeypatch.setattr(type(device), "unthrottled_mhz", 1960)
    monkeypatch.setattr(warming, "_STAYS_WARM_S", 600)
    monkeypatch.setattr(warming, "_load", lambda _, duration: seconds.append(duration) or times)
    device.warm_up_s, device.rewarm_s = 0.15, 0.02
    device.clocks, device._elapsed_us = lambda: Clocks(core_mhz), lambda *_: 600
    device.capture = lambda _: None
    for size in (128, 128, 136):
        round_on(device, f"gemm {size}x128x128 NN f32")
    assert [each < 0.02 for each in seconds] == [False, is_spared, False]
    device.clocks = lambda: Clocks(1500)
    for _ in range(2):
        round_on(device, "gemm 128x128x128 NN f32")
    assert seconds[-1] == 0.15


@pytest.mark.rocm_double
@pytest.mark.parametrize("disturbed", range(5))
def test_one_disturbed_sample_does_not_put_a_solution_out_of_the_screen(disturbed):
    device = devices.open_device(devices.discover("hip")[0])
    timer = timer_on(device, Solution(lambda *_: int))
    delays = (260 * (number == disturbed) for number in itertools.count())
    device._elapsed_us = lambda *_: 32 * timer.launches + next(delays)
    device._has_passed = lambda _: False
    screen, checked = ScreenTimer(on_host=False), timer.sample()
    screen.best_us = 33
    assert screen.is_hopeless(checked) == (disturbed == 0)
    screen.is_disturbed = True
    assert not screen.is_hopeless(checked)
    screen.run([Candidate(timer, True, checked.time_us)])
    assert [sample.time_us for sample in timer.samples] == [32] * 3


@pytest.mark.rocm_double
@pytest.mark.parametrize("for_check", [False, True])
def test_only_a_graph_that_gives_a_time_goes_through_every_copy(for_check):
    device = devices.open_device(devices.discover("hip")[0])
    bound = set()
    solution = Solution(lambda at, _: bound.add(at["d"]) or int)
    timer = timer_on(device, solution)
    rotation = timer.rotation
    device._elapsed_us = lambda *_: 200
    timer.plan(for_check=for_check)
    assert timer.launches == (32 if for_check else rotation.copies)
    assert rotation.copies > 32
    assert {rotation.addresses(copy)["d"] for copy in timer.next_copies()} == bound


@pytest.mark.rocm_double
def test_a_graph_for_a_check_ends_on_the_copy_that_is_taken_for_its_last():
    device = devices.open_device(devices.discover("hip")[0])
    launched = []
    solution = Solution(lambda at, _: lambda: launched.append(at["d"]))
    timer = timer_on(device, solution)
    rotation = timer.rotation
    device._elapsed_us = lambda *_: 10
    timer.plan(for_check=True)
    assert timer.launches > rotation.copies
    assert launched[-1] == rotation.addresses(timer.next_copies()[-1])["d"]


def gpu_with_a_large_cache():
    return devices.open_device(replace(devices.discover("hip")[0], cache_bytes=2**20))


@pytest.mark.rocm_double
@pytest.mark.parametrize(("each_us", "lengths"), [(1, {512}), (5, {102, 103}), (300, {32})])
def test_a_long_turn_is_replayed_whole_and_in_order_from_short_graphs(each_us, lengths):
    device, launched, captured = gpu_with_a_large_cache(), [], []
    timer = timer_on(device, Solution(lambda at, _: lambda: launched.append(at["d"])))
    device._elapsed_us = lambda *_: each_us
    device.capture = lambda steps: captured.append(len(steps)) or (lambda: [x() for x in steps])
    timer.plan()
    launched.clear()
    timer.sample()
    assert set(captured) == lengths
    assert launched == [timer.rotation.addresses(copy)["d"] for copy in range(512)]


@pytest.mark.rocm_double
def test_a_turn_is_not_replayed_in_part_if_a_later_capture_fails():
    device, graphs = gpu_with_a_large_cache(), [int, None]
    timer = timer_on(device, Solution(lambda *_: int))
    device._elapsed_us, device.capture = lambda *_: 100, lambda _: graphs.pop(0)
    timer.plan()
    assert not timer.replays
    assert timer.launches == 5


@pytest.mark.rocm_double
@pytest.mark.parametrize(
    ("first_us", "idle_us", "is_busy"),
    [(90, 4, False), (300, 4, True), (130, 95, False), (300, 95, True), (900, 400, False)],
)
def test_a_wait_means_work_only_if_it_is_well_above_the_idle_one(
    monkeypatch, first_us, idle_us, is_busy
):
    device, now = devices.open_device(devices.discover("hip")[0]), [0]
    waits_us = itertools.chain([first_us], itertools.repeat(idle_us))
    device._synchronize_all_streams = lambda: now.append(now[-1] + 1000 * next(waits_us))
    monkeypatch.setattr(time, "perf_counter_ns", lambda: now[-1])
    assert device.drain() == is_busy


def turns_of(monkeypatch, key, times_us, checked, disturbed=None):
    """The solutions in the order of their samples, with "warm" before each warm-up's. The clock is
    low after a sample of `default`, as at a power limit."""
    device, order, last = devices.open_device(devices.discover("hip")[0]), [], [None]
    take = Timer.sample

    def prepare(name):
        return Solution(lambda *_: lambda: last.append(name), capturable=False)

    def sample(timer):
        taken = take(timer)
        order.extend([last[-1]] * bool(timer.planned_us))
        is_disturbed = (last[-1], last.count(last[-1])) == disturbed
        return taken._replace(time_us=times_us[last[-1]] * (3 if is_disturbed else 1))

    monkeypatch.setattr(Timer, "sample", sample)
    monkeypatch.setattr(
        warming, "_load", lambda timer, _: order.append("warm") or [timer.sample().time_us]
    )
    monkeypatch.setattr(interleaved, "_check", lambda *_, **__: None)
    device.clocks = lambda: Clocks(1500 if "default" in order[-4:] else 1980)
    outcomes = outcomes_of_a_round(device, key, prepare, tuple(times_us), checked)
    assert {each.solution: each.time_us for each in outcomes} == times_us
    groups = [each.split() for each in " ".join(order).split("warm")[1:]]
    return [(each[0], set(each)) for each in groups], [each.core_mhz for each in outcomes]


@pytest.mark.rocm_double
@pytest.mark.parametrize("disturbed", [None, ("fast", 1), ("fast", 2)])
def test_a_slow_solution_does_not_share_the_clock_of_a_heavy_load(monkeypatch, disturbed):
    times = {"default": 700, "slow": 9000, "fast": 650}
    groups, clocks = turns_of(
        monkeypatch, "gemm 128x128x128 NN f32", times, tuple(times), disturbed
    )
    assert groups == [("default", {"default", "fast"}), ("slow", {"slow"})]
    assert clocks == [1500, 1980, 1500]


@pytest.mark.rocm_double
def test_a_default_that_failed_neither_sets_the_clock_nor_parts_the_others(monkeypatch):
    times = {"default": 5, "slow": 9000, "fast": 650, "near": 700}
    groups, _ = turns_of(monkeypatch, "gemm 128x128x128 NN f32", times, ("slow", "fast", "near"))
    assert groups == [("fast", {"default", "fast", "near"}), ("slow", {"slow"})]


@pytest.mark.rocm_double
def test_all_solutions_of_a_light_load_take_turns(monkeypatch):
    times = {"default": 700, "slow": 9000}
    groups, _ = turns_of(monkeypatch, SMALL, times, tuple(times))
    assert groups == [("default", {"default", "slow"})]
