"""Every device's comparison and scan against values worked out by hand."""

import numpy as np
import pytest

from harness import GPUS, gemm, kernelsweep, write_sweep
from kernelsweep import devices
from kernelsweep.base.errors import RunError
from kernelsweep.data.dtypes import DTYPES
from kernelsweep.data.expected import Claim
from kernelsweep.devices.base import Comparison, Unchanged
from kernelsweep.tuner.discovery import require_guard_pages


@pytest.fixture(params=["cpu", *GPUS])
def device(request):
    return devices.open_device(devices.discover(request.param)[0])


def upload(device, array):
    address = device.allocate(array.nbytes).address
    device.upload(address, np.ascontiguousarray(array))
    return address


@pytest.mark.parametrize("name", DTYPES)
def test_comparison(device, name):
    dtype = DTYPES[name]
    #        got, reference, low, high, claim, broken
    rows = [
        (2, 2, 2, 2, Claim.BETWEEN, 0),
        (-3, -2, -3, -1, Claim.BETWEEN, 0),
        (4, 2, 1, 3, Claim.BETWEEN, 1),
        (1, 1, 0, 0, Claim.GAP, 0),
        (96, 1, 0, 0, Claim.GAP, 1),
        (96, 1, 1, 1, Claim.NOTHING, 0),
        (96, 0, 0, 0, Claim.NOT_FINITE, 1),
    ]
    if dtype.kind != "int":
        tiny = dtype.smallest_subnormal
        rows += [
            (np.nan, 2, 1, 3, Claim.BETWEEN, 1),
            (np.inf, 2, 1, 3, Claim.BETWEEN, 1),
            (np.nan, 0, 0, 0, Claim.NOT_FINITE, 0),
            (-0.0, 0, 0, 0, Claim.BETWEEN, 0),
            (tiny, 0, 0, 0, Claim.BETWEEN, 1),
            (2 * tiny, tiny, tiny, 3 * tiny, Claim.BETWEEN, 0),
        ]
    repeats = 40_001  # More than one pass of a GPU's grid.
    *values, claims, broken = (np.tile(column, repeats) for column in np.array(rows, float).T)
    images = [dtype.round_parts(np.repeat(each, dtype.parts)) for each in values]
    got, *expected = (upload(device, each) for each in (*images, claims.astype(np.uint8)))
    mask = device.allocate(len(claims)).address

    [tally], _ = device.inspect([Comparison(got, dtype, len(claims), *expected, mask)], [])
    assert tally == (broken.sum() - repeats, repeats, 2)
    assert (device.download(mask, len(claims)) == broken).all()


def test_scan_finds_the_first_changed_byte(device):
    size = 3_000_001
    original = np.full(size, 7, np.uint8)
    changed = original.copy()
    changed[[1000, 1001, 2_500_000, size - 1]] = 9
    now, before = upload(device, changed), upload(device, original)
    cases = [(0, size, 1000), (0, 1000, None), (1001, 5, 0), (1002, size - 1002, 2_500_000 - 1002)]
    cases += [(2_500_016, size - 2_500_016, size - 2_500_017), (5, 0, None)] * 4
    ranges = [
        Unchanged(now + start, count, before + start if copy else 0, 7)
        for start, count, _ in cases
        for copy in (True, False)
    ]
    assert device.inspect([], ranges)[1] == [first for *_, first in cases for _ in range(2)]


@pytest.mark.parametrize(("comparisons", "ranges"), [(2, 3), (9, 3), (1, 40), (6, 20)])
def test_each_of_many_jobs_gets_its_own_result(device, comparisons, ranges):
    """Job number n has n wrong elements, or its first change at byte n."""
    size, jobs = 50, []
    claims = upload(device, np.full(size, Claim.BETWEEN, np.uint8))
    for number, dtype in zip(range(comparisons), DTYPES.values(), strict=False):
        got, zeros = (
            upload(device, dtype.round_parts(np.repeat(np.arange(size) < n, dtype.parts) * 1.0))
            for n in (number, 0)
        )
        jobs.append(Comparison(got, dtype, size, zeros, zeros, zeros, claims))
    scans = [Unchanged(upload(device, np.arange(size) >= n), size) for n in range(ranges)]
    tallies, offsets = device.inspect(jobs, scans)
    assert [tally.wrong for tally in tallies] == list(range(comparisons))
    assert offsets == list(range(ranges))


def test_guard_pages_pass_their_self_test(device):
    assert require_guard_pages(device.info) is None


def test_the_self_test_fails_without_guard_pages(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from kernelsweep.devices.base import Buffer\n"
        "from kernelsweep.devices.cpu import CpuDevice\n"
        "CpuDevice.allocate_guarded = lambda s, n: Buffer(s.allocate(8192).address + 64, n, id)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with pytest.raises(RunError, match="a read outside the buffer did not fault"):
        require_guard_pages(devices.discover("cpu")[0])


@pytest.mark.gpu
def test_hidden_gpus_are_left_alone(monkeypatch):
    write_sweep(device="auto", problems=[gemm()])
    for visible, on_gpu in (("0", True), ("", False)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert ("NVIDIA" in kernelsweep("plan", "sweep.yaml").stdout) == on_gpu
