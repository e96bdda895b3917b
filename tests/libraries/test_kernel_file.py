import ctypes
from pathlib import Path

import numpy as np
import pytest

from harness import PLANTED, require
from kernelsweep.data.dtypes import DTYPES
from kernelsweep.devices.gpu import inspection_source
from kernelsweep.devices.sources import kernel_source
from kernelsweep.errors import LibraryError
from kernelsweep.libraries.kernel_file import geometry, host_compiler
from kernelsweep.libraries.kernel_file.source import KernelSource
from kernelsweep.ops import problem_from_key


@pytest.mark.parametrize(
    "name", [name for name, t in DTYPES.items() if t.kind == "float" and t.size < 4]
)
def test_the_c_conversions_agree_with_ml_dtypes(name, monkeypatch):
    monkeypatch.setattr(host_compiler, "_ENTRY", "")
    source = kernel_source("types.h") + (
        f"#define F KS_FORMAT_{name}\n"
        "void decode(unsigned *x, float *y, int n) { while (n--) y[n] = ks_decode(x[n], F); }"
        "void encode(float *x, unsigned *y, int n) { while (n--) y[n] = ks_encode(x[n], F); }"
    )
    library, dtype = host_compiler.HostCompiler().build(source, Path()), DTYPES[name]

    def call(function, values, result_type):
        result = np.zeros(len(values), result_type)
        library[function](*(ctypes.c_void_p(x.ctypes.data) for x in (values, result)), len(values))
        return result

    bits = np.arange(256**dtype.size, dtype=np.uint32)
    with np.errstate(all="ignore"):
        values = bits.astype(f"u{dtype.size}").view(dtype.part).astype(np.float32)
        np.testing.assert_array_equal(call("decode", bits, np.float32), values)
        ties = values[:-1] / 2 + values[1:] / 2
        inputs = np.concatenate(
            [values, values * 3, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
        )
        encoded = call("decode", call("encode", inputs, np.uint32), np.float32)
        np.testing.assert_array_equal(encoded, dtype.round_parts(inputs).astype(np.float32))


def test_geometry():
    assert geometry.dimensions(["m / T", "2 * (n // T) - 1"], {"m": 65, "n": 65, "T": 32}) == (
        3,
        3,
        1,
    )


def test_device_kernels_compile_for_nvidia_without_a_gpu():
    try:
        from kernelsweep.devices import nvrtc
    except ImportError:
        require(False, "NVRTC is not installed")
    assert b"compare_bf16" in nvrtc.compile_cubin(inspection_source(), "sm_90")
    problem = problem_from_key("gemm 1x1x1 NN bf16")
    text = KernelSource(PLANTED).translation_unit(problem, {"FAULT": "no_compile"}, host=False)
    with pytest.raises(LibraryError, match=r"planted\.c\(\d+\): error"):
        nvrtc.compile_cubin(text, "sm_90")
