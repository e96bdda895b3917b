"""hipBLASLt's override file."""

import functools
import re

from kernelsweep.exports import load_check
from kernelsweep.exports.base import Export
from kernelsweep.exports.choice import Option, tune
from kernelsweep.exports.revisions import revision_of
from kernelsweep.exports.source import Entrant, Source, only
from kernelsweep.formats.amd_types import name_of
from kernelsweep.formats.base import SkipError
from kernelsweep.ops.base import Problem
from kernelsweep.ops.gemm import Gemm
from kernelsweep.ops.gemm.epilogue import NONE

_HEADER = (
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,"
    "ldc,stride_c,ldd,stride_d,a_type,b_type,c_type,d_type,compute_type,"
    "scaleA,scaleB,scaleC,scaleD,amaxD,activation_type,bias_vector,bias_type,rotating_buffer,"
    "hipblaslt-Gflops,hipblaslt-GB/s,us,solution_index,gcnArchName,CUs"
)
"""Older builds read by position, and drop a row that does not have exactly these 37."""
_SCALE_MODES = {NONE: 0, "scalar": 1, "vector": 2}
_FIRST_WITH_FNUZ_NAMES = (0, 12)


def key_of(problem: Problem) -> tuple[object, ...]:
    """Leading dimensions, scalars and the epilogue are not matched, and tf32 is taken for f32."""
    if not isinstance(problem, Gemm):
        raise SkipError("the file takes only GEMMs")
    a, b, c, _, _ = (x.name.replace("tf32", "f32") for x in problem.types)
    if None in map(name_of, (a, b, c)):
        raise SkipError("the file has no name for its types")
    # The compute type is in the key too, but follows from these: f16 is taken for f32.
    sizes = problem.batch, problem.m, problem.n, problem.k
    return problem.trans.replace("C", "T"), *sizes, a, b, c


def export(source: Source) -> Export:
    label = only(source.labels("hipblaslt")["hipblaslt"])
    lines = [f"Git Version: {revision_of(source.run, label)}"]
    target = source.target

    def spell(entrant: Entrant, _gemm: Gemm) -> str:
        if (entrant.solution_index or 0) <= 0:
            raise SkipError("the winner has index 0 or none, and the file needs a positive one")
        if target:
            target.require_room("hipblaslt", entrant.workspace_bytes)
        return str(entrant.solution_index)

    tuning = tune(source.rows(label), key_of, spell)
    version = re.findall(r"\d+", source.environment.libraries[label]["version"])
    fnuz_names = tuple(map(int, version)) >= _FIRST_WITH_FNUZ_NAMES
    for key, pick in tuning.picks.items():
        cells = _cells(tuning.first(key), pick, source.environment.device["model"], fnuz_names)
        # Newer builds read a header and one row, over and over.
        lines += [_HEADER, ",".join(map(str, cells))]
    return Export(
        "\n".join(lines) + "\n",
        tuning.notes(label),
        key_of,
        tuning.picks,
        tuning.defaults,
        "HIPBLASLT_TUNING_OVERRIDE_FILE",
        source.variables([label]),
        check=functools.partial(load_check.hipblaslt, target, tuning) if target else None,
    )


def _cells(gemm: Gemm, pick: Option, model: str, fnuz_names: bool) -> list[object]:
    def named(dtype: str) -> str:
        name = str(name_of(dtype.replace("tf32", "f32")))
        return name if fnuz_names else name.replace("_fnuz", "")

    a, b, c, d = (gemm.layouts[x] for x in "abcd")
    fused, types, scalars = gemm.epilogue, gemm.types, gemm.scalars(0)
    compute = "f32" if types.compute.name == "f16" else types.compute.name
    device = re.search(r"\((gfx[^,]*), (\d+) CUs\)", model)
    time_us = max(pick.entrants[0].time_us, 1e-3)
    return [
        *(*gemm.trans, 0, gemm.batch, gemm.m, gemm.n, gemm.k, scalars["alpha"], a.ld, a.stride),
        *(scalars["beta"], b.ld, b.stride, c.ld, c.stride, d.ld, d.stride),
        *(named(dtype.name) for dtype in types[:4]),
        "xf32_r" if "tf32" in (types.a.name, types.b.name) else named(compute),
        *(_SCALE_MODES[mode] for mode in (fused.scale_a, fused.scale_b, NONE, fused.scale_d)),
        *(0, fused.activation, int(fused.bias != NONE), named(fused.bias.replace(NONE, "f32")), 0),
        *(
            f"{x:g}"
            for x in (gemm.flops / time_us / 1e3, gemm.bytes_moved / time_us / 1e3, time_us)
        ),
        *(pick.text, *(device.groups() if device else ("unknown", 0))),
    ]
