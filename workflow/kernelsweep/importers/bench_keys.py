"""What rocblas-bench and hipblaslt-bench have in common, for reading and for printing."""

from kernelsweep.base.values import format_bytes
from kernelsweep.data.dtypes import Scalar
from kernelsweep.importers.amd_types import name_of
from kernelsweep.importers.base import SkipError, build
from kernelsweep.importers.fields import Fields
from kernelsweep.ops.base import ParameterError, Problem
from kernelsweep.ops.gemm import Gemm
from kernelsweep.ops.parameters import WORKSPACE

ALIASES = {"f": "function", "r": "precision", "i": "iters", "j": "cold_iters", "v": "verify"}
ALIASES |= {"sizem": "m", "sizen": "n", "sizek": "k", "batch": "batch_count"}
ALIASES |= {"transposea": "transa", "transposeb": "transb", "rocblas_function": "function"}

SWITCHES = {"log_function_name", "log_datatype", "flush", "hmm", "any_stride", "use_gpu_timer"}
"""Flags of both that take no value."""
HARMLESS = {
    *SWITCHES,
    *("iters", "cold_iters", "hot_iters", "initialization", "verify", "device", "timing"),
    *("name", "category", "function_filter", "name_filter", "norm_check", "unit_check"),
    *("solution_index", "solution_name", "kernel_name", "us", "gcnarchname", "cus"),
    *("cpu-gflops", "cpu-us", "norm_error", "norm_error_1", "norm_error_2", "atol", "rtol"),
    *("lowest_avg_freq", "lowest_median_freq", "avg_mclk", "median_mclk", "efficiency"),
}
"""They say how a call is run, or what came of it, and not what it computes."""
VALUED = {
    *("function", "precision", "m", "n", "k", "transa", "transb", "batch_count", "workspace"),
    *("alpha", "alphai", "beta", "betai", "compute_type"),
    *(name for x in "abcd" for name in (f"ld{x}", f"stride_{x}", f"{x}_type")),
}


def transposes(fields: Fields) -> str:
    return (fields.text("transa", "n") + fields.text("transb", "n")).upper()


def gemm_from(fields: Fields, **keys: object) -> Problem:
    """A library may read matrices that overlap. A problem cannot have them, but its shape can."""
    try:
        return build("gemm", **keys)
    except SkipError as error:
        cause = error.__cause__
        if not isinstance(cause, ParameterError) or cause.name not in ("stride_a", "stride_b"):
            raise
    fields.notes.append(f"{cause.name} makes the matrices of an input overlap: taken as packed")
    return gemm_from(fields, **keys | {cause.name: None})


def note_what_logs_lack(fields: Fields, gemm: Problem, *, shows_c_at_d: bool = False) -> None:
    """For a line that the library wrote. A command means what its bench would run."""
    assert isinstance(gemm, Gemm)
    if gemm.workspace == WORKSPACE.default:
        usual = format_bytes(WORKSPACE.default)
        fields.notes.append(f"the log does not show the workspace: taken as {usual}")
    alike = gemm.layouts["c"] == gemm.layouts["d"] and gemm.types.c is gemm.types.d
    if gemm.beta != 0 and alike and not shows_c_at_d:
        taken = "the same" if gemm.c_equals_d else "apart"
        fields.notes.append(f"the log does not show whether C is D: taken as {taken}")
    note_rounding(fields, gemm.alpha, gemm.beta)


def note_rounding(fields: Fields, *scalars: Scalar | str) -> None:
    """The libraries write six digits, or six decimals."""
    parts = [x for each in scalars if not isinstance(each, str) for x in (each.real, each.imag)]
    if any(x != round(x, 5) or x != float(f"{x:.5g}") for x in parts):
        fields.notes.append("the log rounds alpha and beta to about six digits")


def call_count(fields: Fields) -> int:
    count = fields.whole("call_count")
    if count is not None and not 0 <= count < 2**62:
        raise SkipError("call_count is negative or too large")
    return 1 if count is None else count


def as_gemm(problem: Problem, program: str) -> Gemm:
    if not isinstance(problem, Gemm):
        raise SkipError(f"{program} runs only GEMMs")
    packed = all(at.stride == at.ld * at.columns for at in problem.layouts.values())
    if problem.batch_mode == "pointers" and not packed:
        raise SkipError(f"{program} takes no strides with arrays of pointers")
    return problem


def type_name(dtype: str, program: str) -> str:
    """tf32 is stored as f32, and each bench has its own way to ask for it."""
    name = name_of("f32" if dtype == "tf32" else dtype)
    if name is None:
        raise SkipError(f"{program} has no type {dtype}")
    return name


def uses_tf32(gemm: Gemm, program: str) -> bool:
    inputs = {gemm.types.a.name, gemm.types.b.name}
    if "tf32" in inputs and len(inputs) > 1:
        raise SkipError(f"{program} has tf32 only for both inputs")
    return "tf32" in inputs


def common_flags(gemm: Gemm, program: str, *, strides: bool) -> list[str]:
    flags = [f"-m {gemm.m} -n {gemm.n} -k {gemm.k}"]
    for name, value in (("alpha", gemm.alpha), ("beta", gemm.beta)):
        flags += _scalar_flags(name, value, program)
    for x, at in gemm.layouts.items():
        flags.append(f"--{x}_type {type_name(getattr(gemm.types, x).name, program)}")
        flags.append(f"--ld{x} {at.ld}")
        flags += [f"--stride_{x} {at.stride}"] * strides
    return flags


def _scalar_flags(name: str, value: Scalar | str, program: str) -> list[str]:
    if value in ("NaN", "Inf"):
        return [f"--{name} {str(value).lower()}"]
    if isinstance(value, str):
        raise SkipError(f"{program} takes a number for {name}, not the init mode {value}")
    return [f"--{name} {value.real}", *[f"--{name}i {value.imag}"] * bool(value.imag)]
