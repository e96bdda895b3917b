"""Kernel files on a GPU: a real NVIDIA one, or the double, which runs their source on the host."""

from pathlib import Path

import pytest

from harness import (
    GPUS,
    admitted,
    existing_kernel,
    failures,
    gemm,
    measure,
    statuses,
    tile_kernel,
    where,
)
from kernelsweep import devices
from kernelsweep.base.errors import BadInputError

pytestmark = pytest.mark.parametrize("device", GPUS)

READY = """
extern "C" __global__ void ready(float *d, const float *a, const float *b, int m, int k) {
    float sum = 0;
    for (int l = 0; l < k; l++) sum += a[l * m + threadIdx.x] * b[blockIdx.x * k + l];
    d[blockIdx.x * m + threadIdx.x] = sum;
}
"""


def test_an_existing_kernel_loads_unedited(device):
    problems = [gemm(c_equals_d=[True, False], alpha=2, beta=3)]
    records = measure(device=device, problems=problems, libraries=[existing_kernel()])
    in_place = where(records, problem="gemm 13x9x21 NN f32 alpha=2 beta=3 c_equals_d=true")
    assert statuses(in_place) == {"ok"}
    assert {(r["solution"], r["tile_m"]) for r in in_place} == {("SIZE=4", 4), ("SIZE=8", 8)}
    assert admitted(in_place) == {"SIZE=4", "SIZE=8"}
    assert "set c_equals_d: true" in where(records, solution=None)[0]["detail"]


def test_arguments_that_do_not_fit_the_kernel_are_a_compile_error(device):
    library = existing_kernel(arguments=list("nmkbac"), parameters={"SIZE": 4})
    [record] = measure(device=device, problems=[gemm(c_equals_d=True)], libraries=[library])
    assert record["status"] == "error"
    assert "mine::sgemm<4> does not take the arguments n, m, k, b, a, c" in record["detail"]


def test_a_ready_code_object(device):
    gpu = devices.open_device(devices.discover(device)[0])
    name, foreign = ("k.hsaco", "k.cubin") if device == "hip" else ("k.cubin", "k.co")
    image = gpu.compiler.compile(READY).image
    Path(name).write_bytes(image)
    Path(foreign).write_bytes(image)
    Path(f"text-{name}").write_text(READY)

    def run(*files, **entries):
        call = {"arguments": list("dabmk"), "grid": "n", "block": "m", "entry": "ready"}
        libraries = [{"kernel": file, **call} for file in files]
        libraries += [{"kernel": name, **call, "label": k, "entry": v} for k, v in entries.items()]
        return measure(device=device, problems=[gemm()], libraries=libraries)

    records = run(name, mistyped="redy")
    assert admitted(records, library="k") == {"default"}
    assert "has no kernel named redy" in where(records, library="mistyped")[0]["detail"]
    with pytest.raises(BadInputError, match=f"device {device} loads"):
        run(foreign)
    with pytest.raises(BadInputError, match="is not a code object"):
        run(f"text-{name}")


def test_dynamic_shared_memory_reaches_the_kernel(device):
    Path("k.cu").write_text(
        READY.replace("float sum = 0;", "float sum = bytes() == SHARED ? 0 : 1;").replace(
            "\n",
            "#ifdef __HIP__\n#define bytes dynamic_shared_bytes\n#else\n"
            "__device__ unsigned bytes() { unsigned n;"
            'asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(n)); return n; }\n#endif\n',
            1,
        )
    )
    library = {"kernel": "k.cu", "entry": "ready", "arguments": list("dabmk"), "grid": "n"}
    library |= {"block": "m", "shared_bytes": "SHARED", "parameters": {"SHARED": [60000, 10**7]}}
    records = measure(device=device, problems=[gemm()], libraries=[library])
    assert admitted(records) == {"SHARED=60000"}
    assert statuses(records, solution="SHARED=10000000") == {"error"}


@pytest.mark.slow
def test_the_tile_kernel_on_every_transpose_type_and_edge(device):
    # Sizes in fours take the vector loads in whole tiles; the others, and gaps, the guarded ones.
    problems = [
        gemm(36, 20, 28, trans="NN", dtype="f32", batch=2, beta=1.5),
        gemm(37, 19, 29, trans="NN", dtype="f32", lda=41, ldd=40),
        gemm(33, 17, 0, trans="NN", dtype="f32", beta=2),
        gemm(36, 20, 28, trans="NT", dtype="f16", batch=2, stride_b=0),
        gemm(36, 20, 28, trans="TN", dtype="bf16", beta=1, c_equals_d=True),
        gemm(35, 18, 7, trans="TT", dtype={"a": "bf16", "d": "f32"}, ldb=20, lda=8),
    ]
    library = tile_kernel(MT_M=32, MT_N=16, DEPTH=8, TT_M=4, TT_N=4, SPLIT=[1, 3])
    records = measure(device=device, problems=problems, libraries=[library])
    assert failures(records) == set()
    assert statuses(records) == {"ok"}
    assert len({(r["problem"], r["solution"]) for r in where(records, admitted=True)}) == 12
    assert {(r["tile_m"], r["tile_n"], r["split_k"]) for r in records} == {(32, 16, 1), (32, 16, 3)}
