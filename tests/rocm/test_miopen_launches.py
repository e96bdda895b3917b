"""What the real MIOpen lists, and what it launches."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import pytest

from doubles.miopen.application import listed_afresh, run_application
from harness import kernelsweep, query, write_sweep
from kernelsweep.libraries.miopen.solvers import ALGORITHMS, solver_name
from real_rocm import FILES, as_chip, take_launches

pytestmark = pytest.mark.real_rocm

PROBLEM = {"op": "conv", "n": 1, "c": 3, "k": 2, "input": "6x6", "filter": 3, "pad": 1}
KEY = "conv 1x3x6x6 2x3x3 fwd f32 pad=1x1"
EVERYWHERE = {
    "ConvDirectNaiveConvFwd": "naive_conv_ab_nonpacked_fwd_nchw_float",
    "GemmFwdRest": "Cijk_",
}
# Immediate mode offers neither, so they show that Find's failure loses no solver.
ON_GFX90A = {
    "ConvOclDirectFwd": "MIOpenConvUni",
    "ConvHipImplicitGemmForwardV4R4Xdlops_Padded_Gemm": "gridwise_convolution_forward",
}


@pytest.mark.parametrize(
    ("chip", "assembly", "kernels"),
    [("gfx90a", "1", EVERYWHERE | ON_GFX90A), ("gfx942", "0", EVERYWHERE)],
)
def test_a_whole_run_launches_every_solver_that_compiles(monkeypatch, chip, assembly, kernels):
    """Debian's build lists assembly solvers that it cannot compile, and then its Find fails."""
    as_chip(monkeypatch, chip)
    monkeypatch.setenv("MIOPEN_DEBUG_GCN_ASM_KERNELS", assembly)
    # Or each process would compile again, since they are given no cache in common.
    monkeypatch.setenv("AMD_COMGR_CACHE_DIR", str(Path("comgr").absolute()))
    names = listed_afresh(KEY, "all", XDG_CACHE_HOME=str(Path("other").absolute()))
    assert listed_afresh(KEY, "all") == names
    take_launches()

    sweep = write_sweep(device="hip", problems=[PROBLEM], libraries=["miopen"], solutions="all")
    kernelsweep("run", sweep, "--run", "whole")
    assert Path("reports/whole/index.html").exists()
    records = query("SELECT solution, probe, status, detail FROM records")
    assert {each["solution"] for each in records} == set(names)
    broken = {name for name in names if "Asm" in name}
    assert (set(names) - broken, bool(broken)) == (set(kernels), assembly == "1")
    for each in records:
        if each["solution"] in broken:
            assert (each["status"], "cannot compile it" in each["detail"]) == ("error", True)
        else:
            assert each["status"] == "wrong"
            assert each["probe"] == "time" or "left unwritten" in each["detail"]
    launched = {each["kernel"] for each in take_launches()}
    assert all(any(x.startswith(start) for x in launched) for start in kernels.values()), launched


def test_what_this_build_would_fail_at_or_lacks_is_declined(monkeypatch):
    as_chip(monkeypatch, "gfx942")
    f64, tf32 = run_application([KEY.replace("f32", x) for x in ("f64", "tf32")]).values()
    assert "no solver that works in f64" in f64.failure
    assert "has no tf32 convolutions" in tf32.failure
    assert "Attribute" not in tf32.log


def test_a_refused_launch_is_not_blamed_on_the_next_problem():
    """MIOpen transposes in blocks of 16 threads for each compute unit, which is too many here."""
    keys = ["pool 2x4x8x7 fwd f32 window=3x2 layout=NHWC", "conv 1x4x1x1 6x1x1 fwd f32"]
    gemm_only = {"MIOPEN_DEBUG_GCN_ASM_KERNELS": "0", "MIOPEN_DEBUG_CONV_DIRECT": "0"}
    pool, conv = run_application(keys, **gemm_only).values()
    assert "Failed to launch kernel" in pool.log
    assert (conv.offered[0], conv.failure) == ("GemmFwd1x1_0_1", None)
    assert conv.launches


def _names_in_the_library():
    """By MIOpen's own `solver::Id`, which Debian's build exports."""
    library = ctypes.CDLL(FILES["miopen"])
    for number in range(1, 256):
        solver, text = ctypes.create_string_buffer(64), (ctypes.c_char_p * 4)()
        library._ZN6miopen6solver2IdC1Em(solver, ctypes.c_uint64(number))
        library._ZNK6miopen6solver2Id8ToStringB5cxx11Ev(text, solver)
        print(number, text[0].decode())


def test_our_table_has_every_convolution_solver_under_the_library_s_name(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    lines = subprocess.check_output([sys.executable, __file__], text=True).splitlines()
    theirs = {int(x): name for x, name in map(str.split, lines) if "INVALID" not in name}
    solvers = {
        number: name
        for number, name in theirs.items()
        if re.match("(Transposed)?Conv|Gemm|fft", name) and not re.search("Fused|BiasActiv", name)
    }
    assert len(solvers) > 80
    assert {x: solver_name(x) for x in theirs if solver_name(x) in ALGORITHMS} == solvers


def test_kernels_without_a_bounds_test_get_as_many_threads_as_our_buffers_have_room_for():
    """They rely on a partial last block. Were it filled up, they would overrun any exact buffer."""
    lrn, t5 = run_application(["lrn 2x8x6x6 bwd f32", "t5layernorm 4x48 bwd f32"]).values()
    seen = {x["kernel"]: (x["threads"], x["block"]) for x in lrn.launches + t5.launches[1:]}
    assert seen == {
        # A thread takes two neighbouring pixels, or one, through all channels of one image.
        "MIOpenLRNAcrossChannels4": ([6 * 6 // 2, 1, 2], [64, 1, 1]),
        "MIOpenLRNAcrossChannelsBwd1": ([6, 6, 2], [8, 8, 1]),
        # A thread takes one column of all rows.
        "T5LayernormBwdWeightContiguous": ([48, 1, 1], [256, 1, 1]),
    }

    def sizes(ran):
        by_address = dict(ran.buffers.values())
        return [by_address[address] // 4 for address in ran.launches[-1]["buffers"]]

    assert sizes(lrn) == [2 * 8 * 6 * 6] * 5
    assert sizes(t5) == [4 * 48, 4 * 48, 4, 48]


if __name__ == "__main__":
    _names_in_the_library()
