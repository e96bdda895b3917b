"""A rocBLAS call, as its bench's flags, its profile's keys and its results' columns name it."""

import re
from collections.abc import Mapping

from kernelsweep.base.errors import shown
from kernelsweep.importers import bench_keys
from kernelsweep.importers.amd_types import dtype_of
from kernelsweep.importers.base import Call, SkipError
from kernelsweep.importers.fields import Fields
from kernelsweep.ops.base import Problem
from kernelsweep.ops.contraction.layout import stored_axes
from kernelsweep.ops.parameters import WORKSPACE

PROGRAM = "rocblas-bench"
ALIASES = bench_keys.ALIASES | {"c_noalias_d": "outofplace", "t": "timing"}
SWITCHES = bench_keys.SWITCHES | {"atomics_allowed", "atomics_not_allowed", "outofplace", "fortran"}
VALUED = bench_keys.VALUED | {"flags", "math_mode"}
HARMLESS = bench_keys.HARMLESS | {
    *("algo", "api", "fortran", "atomics_allowed", "parallel_devices", "streams", "threads"),
    *("flush_batch_count", "flush_memory_size", "workspace_size", "pointer_mode_host"),
    *("pointer_mode_device", "rocblas-gflops", "rocblas-gb/s"),
}

_FUNCTION = re.compile(r"(?:rocblas_)?([hsdcz])?gemm(_batched|_strided_batched)?(_ex)?(?:_64)?")
_BENCH_LD = 128
_PACKED_INT8 = 1


def call_from(fields: Mapping[str, str], *, command: bool = False) -> Call:
    """With `command`, what is left out has the bench's default. Raises `SkipError`."""
    given = Fields(fields, ALIASES)
    profiled = "call_count" in given
    letter, batching, extended = _function(given, command)
    # The library gives every _ex command an index. Its other commands look like anyone's.
    logged = profiled or (command and ("solution_index" in given or not extended))
    shows_math_mode = "math_mode" in given
    sizes = {name: given.size(name) for name in "mnk"}
    trans, dtype = bench_keys.transposes(given), _types(given, letter, extended, command)
    if profiled and "beta" not in given:
        given.notes.append("this profile has no alpha or beta: taken as 1 and 0")
    alpha, beta = given.scalar("alpha", 1), given.scalar("beta", 0)
    if profiled and 2 in (alpha, beta):
        given.notes.append("a profile writes 2 for any alpha or beta other than 0, 1 and -1")

    apart = given.switch("outofplace") and extended
    batch = given.whole("batch_count")
    strided = batching == "_strided_batched" and batch not in (None, 0, 1)
    layout: dict[str, int | None] = {}
    for x, axes in stored_axes(trans).items():
        rows, ld, stride = sizes[axes[0]], given.whole(f"ld{x}"), given.whole(f"stride_{x}")
        if x == "d" and not apart:
            ld = ld if extended and ld is not None else layout["ldc"]
            stride = stride if extended and stride is not None else layout["stride_c"]
        if ld is None and command and rows < _BENCH_LD:
            given.notes.append(f"a leading dimension is not given: {PROGRAM} takes {_BENCH_LD}")
            ld = _BENCH_LD
        if ld is not None and ld < rows and not extended:
            given.notes.append(f"a leading dimension is too small: raised, as {PROGRAM} does")
            ld = rows
        if strided and stride is None:
            given.notes.append("a batch stride is not given: taken as packed")
        layout |= {f"ld{x}": rows if ld is None else ld, f"stride_{x}": stride if strided else None}
    alike = all(layout[f"{key}c"] == layout[f"{key}d"] for key in ("ld", "stride_"))

    _note_modes(given)
    problem = bench_keys.gemm_from(
        given,
        **sizes,
        trans=trans,
        dtype=dtype,
        alpha=alpha,
        beta=beta,
        **layout,
        batch=batch if batching else None,
        batch_mode="pointers" if batching == "_batched" else None,
        c_equals_d=beta != 0 and not apart and alike and dtype["c"] == dtype["d"],
        workspace=given.whole("workspace") or None,
    )
    if logged:
        bench_keys.note_what_logs_lack(given, problem, shows_c_at_d=apart or not extended)
    if logged and dtype["a"] == "f32" and not shows_math_mode:
        given.notes.append("rocBLAS does not log its math mode: taken as f32, and not tf32")
    calls = bench_keys.call_count(given)
    return Call(problem, calls, "rocblas", notes=given.finish(HARMLESS))


def _function(given: Fields, command: bool) -> tuple[str, str, bool]:
    name = given.text("function")
    if not name and command:
        raise SkipError(f"a {PROGRAM} command without a function (-f)")
    if not name:
        # Results name it only on request.
        extended = "ldd" in given or "compute_type" in given or "d_type" in given
        return "", "_strided_batched" * ("batch_count" in given), extended
    found = _FUNCTION.fullmatch(name)
    if found is None:
        verdict = "is not supported" if "gemm" in name else "is not a GEMM"
        raise SkipError(f"the rocBLAS function {shown(name)} {verdict}")
    return found[1] or "", found[2] or "", bool(found[3])


def _types(given: Fields, letter: str, extended: bool, command: bool) -> dict[str, str]:
    precision = letter or given.text("precision") or ("" if command else given.text("a_type"))
    given.text("precision")
    if not precision and not command:
        given.notes.append("no type is given: taken as f32")
    names = {x: given.text(f"{x}_type", precision or "s") for x in ("a", "b", "c", "d", "compute")}
    if not extended:
        # Only the _ex functions mix types: rocblas_hgemm computes in f16.
        names = dict.fromkeys(names, precision or names["a"])
    types = {x: dtype_of(name) for x, name in names.items()}
    mode = given.text("math_mode", "0")
    if mode in ("1", "xf32_xdl_math_op", "rocblas_xf32_xdl_math_op"):
        return types | ({"compute": "tf32"} if types["a"] == types["b"] == "f32" else {})
    if mode not in ("0", "default_math", "rocblas_default_math"):
        raise SkipError(f"the math mode {shown(mode)} is not supported")
    return types


def _note_modes(given: Fields) -> None:
    flags = given.text("flags", "0")
    if "int8x4" in flags or flags == str(_PACKED_INT8):
        raise SkipError("rocBLAS's packed int8 layout (flags 1) is not supported")
    if flags not in ("0", "none"):
        given.notes.append(f"rocBLAS's flags {shown(flags)} are left out of the problem")
    if given.switch("atomics_not_allowed") | given.text("atomics_mode").endswith("not_allowed"):
        given.notes.append("the call forbids atomics; that is left out of the problem")


def bench_command(problem: Problem) -> str:
    """Raises `SkipError` for a problem that the bench cannot run."""
    gemm = bench_keys.as_gemm(problem, PROGRAM)
    if gemm.epilogue:
        raise SkipError(f"rocBLAS has no epilogue ({gemm.epilogue})")
    if any(dtype.name.startswith(("f8", "f4")) for dtype in gemm.types):
        raise SkipError("rocBLAS's gemm_ex has no fp8 types, and no fp4")
    if gemm.workspace == 0:
        raise SkipError(f"{PROGRAM} takes a workspace of 0 for no limit")
    pointers = gemm.batch_mode == "pointers"
    strided = not pointers and gemm.batch != 1
    return " ".join(
        [
            f"{PROGRAM} -f gemm{'_strided' * strided}{'_batched' * (strided or pointers)}_ex",
            f"--transposeA {gemm.trans[0]} --transposeB {gemm.trans[1]}",
            *bench_keys.common_flags(gemm, PROGRAM, strides=strided),
            f"--compute_type {bench_keys.type_name(gemm.types.compute.name, PROGRAM)}",
            *[f"--batch_count {gemm.batch}"] * (strided or pointers),
            *["--math_mode 1"] * bench_keys.uses_tf32(gemm, PROGRAM),
            *["--outofplace"] * (not gemm.c_equals_d),
            *[f"--workspace {gemm.workspace}"] * (gemm.workspace != WORKSPACE.default),
        ]
    )
