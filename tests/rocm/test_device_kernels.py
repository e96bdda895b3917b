"""Our device kernels under the hiprtc of ROCm 7.2."""

import re
from pathlib import Path

import msgpack
import pytest

from device_kernels import gemm_requests
from kernelsweep.devices.compiler import GpuCompiler
from kernelsweep.ops.conv import device_reference as conv_reference
from real_rocm import LIB

pytestmark = pytest.mark.real_rocm


def kernels_in(image):
    """From the code object's note, whose MessagePack follows the owner's name."""
    reader = msgpack.Unpacker()
    reader.feed(image[re.search(b"AMDGPU\0\0", image).end() :])
    return {kernel[".name"]: kernel for kernel in reader.unpack()["amdhsa.kernels"]}


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_they_compile_and_the_references_spill_nothing(monkeypatch, chip):
    Path("rocm/lib").mkdir(parents=True)
    for name in ("libhiprtc.so", "libamdhip64.so"):
        Path("rocm/lib", name).symlink_to(LIB / name)
    monkeypatch.setenv("ROCM_PATH", str(Path("rocm").absolute()))
    monkeypatch.delenv("LD_LIBRARY_PATH")
    compiler = GpuCompiler("hiprtc", "Debian's hiprtc", chip)
    requests = [(conv_reference.source(),), *gemm_requests()]
    conv, inspection, gemm, *others = (kernels_in(compiler.compile(*x).image) for x in requests)
    assert {"inspect", "write_pattern", "spin"} <= inspection.keys()
    assert [len(each) for each in others] == [1, 2, 2, 2, 2]
    assert {"convolve_4", "convolve_8", "multiply_4", "multiply_8"} <= {*conv, *gemm}
    for kernel in (*conv.values(), *gemm.values()):
        spilt = kernel[".vgpr_spill_count"], kernel[".private_segment_fixed_size"]
        assert spilt == (0, 0), kernel[".name"]
