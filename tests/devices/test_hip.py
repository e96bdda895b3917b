import subprocess
import sys
from pathlib import Path

import pytest

from harness import kernelsweep
from kernelsweep import devices
from kernelsweep.base.errors import BadInputError
from kernelsweep.devices import amdgpu
from kernelsweep.tuner.discovery import with_proved_guard

pytestmark = pytest.mark.rocm_double


def test_a_device_keeps_its_id_whatever_its_index(monkeypatch):
    ids = ["AMD-ffff:c1:00.0-00000000000000a0", "AMD-ffff:c2:00.0-00000000000000b1"]
    assert [each.id for each in devices.discover("auto")] == ids
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert [(each.index, each.id) for each in devices.discover("hip")] == [(0, ids[1])]


def test_a_slurm_job_sees_its_gpu_although_both_lists_name_it(monkeypatch):
    monkeypatch.delenv("HIP_VISIBLE_DEVICES")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    for name in ("ROCR", "CUDA"):
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", "1")
    told = kernelsweep("driver", "gemm 1x1x1 NN f32", "--device", "hip", expect=2)
    assert "sees no AMD GPU" in told.stderr

    monkeypatch.setenv("SLURM_JOB_ID", "7")
    code = """
import os
from kernelsweep.devices import discover
from kernelsweep.tuner.discovery import LibrarySpec, identify
[device] = discover("hip")
identify(device, LibrarySpec("rocblas", "rocblas"))
print(device.id[-2:], os.environ["CUDA_VISIBLE_DEVICES"])
"""
    # The list is left for `auto`, which goes on to CUDA on an NVIDIA node.
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "b1 1\n"


@pytest.mark.parametrize(("quirk", "count"), [("", 1), ("lost_streams", 3)])
def test_a_failed_capture_costs_a_stream_only_if_it_must(quirk, count, monkeypatch):
    monkeypatch.setenv("DOUBLE", quirk)
    device = devices.open_device(devices.discover("hip")[0])
    buffer, streams = device.allocate(1), {device.stream}
    for byte in (1, 2):
        assert device.capture([device.synchronize]) is None
        streams.add(device.stream)
        device.fill(buffer.address, byte, 1)
        assert device.download(buffer.address, 1).tolist() == [byte]
    assert len(streams) == count


def test_an_old_runtime_is_refused(monkeypatch):
    monkeypatch.setenv("DOUBLE", "hip5")
    with pytest.raises(BadInputError, match=r"HIP 5\.7\.31921 is too old; ROCm 6"):
        devices.discover("hip")


def test_guard_pages_that_do_not_fault_give_way_to_rounding(monkeypatch):
    monkeypatch.setenv("DOUBLE", "leaky_vmm")
    warnings = []
    info = with_proved_guard(devices.discover("hip")[0], None, warnings.append)
    assert "a read outside the buffer did not fault; going on with rounded" in warnings[0]
    assert devices.open_device(info).allocate_guarded(1).nbytes == 2 * 2**20


def test_running_out_of_memory_leaves_the_device_usable():
    device = devices.open_device(devices.discover("hip")[1])
    for allocate in (device.allocate, device.allocate_guarded):
        with pytest.raises(MemoryError, match="hipErrorOutOfMemory"):
            allocate(2**33)
        buffer = allocate(10)
        device.fill(buffer.address, 7, 10)
        assert device.download(buffer.address, 10).tolist() == [7] * 10
        buffer.free()


def test_clocks_and_the_last_cache_come_from_sysfs(monkeypatch):
    card, nodes = "bus/pci/devices/ffff:c1:00.0", "class/kfd/kfd/topology/nodes"
    files = {
        "module/amdgpu/version": "6.10.5\n",
        f"{card}/hwmon/hwmon3/freq1_input": "2100000000\n",
        f"{card}/pp_dpm_mclk": "0: 900Mhz \n1: 1300Mhz *\n",
        f"{nodes}/0/properties": "simd_count 0\nlocation_id 49408\ndomain 65535\n",
        f"{nodes}/0/caches/0/properties": "level 3\nsize 999999\n",
        f"{nodes}/2/properties": "simd_count 1216\nlocation_id 49408\ndomain 65535\n",
        f"{nodes}/2/caches/0/properties": "level 2\nsize 4096\ncache_line_size 128\n",
        f"{nodes}/2/caches/1/properties": "level 3\nsize 262144\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(amdgpu, "SYSFS", Path())
    first, second = devices.discover("hip")
    assert (first.driver, first.cache_bytes) == ("6.10.5, HIP 6.3.0", 256 * 2**20)
    assert second.cache_bytes == 4096
    assert devices.open_device(first).clocks() == (2100, 1300)
    assert devices.open_device(second).clocks() == (None, None)
