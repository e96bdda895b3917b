"""rocBLAS's override file, which Tensile reads by position."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from kernelsweep.errors import BadInputError
from kernelsweep.exports import load_check
from kernelsweep.exports.base import Export
from kernelsweep.exports.choice import tune
from kernelsweep.exports.source import Entrant, Source, only
from kernelsweep.formats.amd_types import name_of
from kernelsweep.formats.base import SkipError
from kernelsweep.libraries.builds import chip_in
from kernelsweep.ops.base import Problem
from kernelsweep.ops.gemm import Gemm

_BACKEND = "ROCBLAS_USE_HIPBLASLT"
_START = "transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc"
_END = "input_type,output_type,compute_type,solution_index"
_FIRST_TENSILE = -11
"""Newer releases count Tensile's solutions down from here. The file counts them up from 1."""


class Key(NamedTuple):
    start: tuple[object, ...]
    strides: tuple[int, ...]
    types: tuple[str | None, ...]


def key_of(problem: Problem) -> Key:
    if not isinstance(problem, Gemm) or problem.epilogue:
        raise SkipError("the file takes only plain GEMMs")
    a, b, c, d, compute = (x.name.replace("tf32", "f32") for x in problem.types)
    types = name_of(a), name_of(d), name_of(compute)
    if a != b or c != d or None in types or a.startswith("f8") or d.startswith("f8"):
        raise SkipError("the file has no name for its types")
    if 0 in (problem.m, problem.n, problem.k, problem.batch, problem.alpha):
        raise SkipError("rocBLAS looks up no GEMM that is empty or has an alpha of 0")
    layouts = [problem.layouts[x] for x in "abc"]
    # Alpha is ignored, and beta is looked up by its class.
    beta = problem.beta if problem.beta in (0, 1, -1) else 2
    sizes = problem.m, problem.n, problem.batch, problem.k
    start = *problem.trans.replace("C", "T"), *sizes, 1, beta, *(at.ld for at in layouts)
    return Key(start, tuple(at.stride for at in layouts) if problem.batch > 1 else (), types)


def export(source: Source) -> Export:
    identities = source.environment.libraries
    labels = source.labels("rocblas")["rocblas"]
    if not (labels := [x for x in labels if identities[x].get(_BACKEND) != "1"]):
        raise BadInputError("the file has no effect on rocBLAS's hipblaslt backend; use tensile")
    label = only(labels)
    counts_up = source.least_index(label) >= 0 and _is_tensile(
        identities[label], chip_in(source.environment.device["model"])
    )
    target = source.target

    def spell(entrant: Entrant, _gemm: Gemm) -> str:
        index = entrant.solution_index or 0
        if target:
            target.require_room("rocblas", entrant.workspace_bytes)
        if index <= _FIRST_TENSILE:
            return str(_FIRST_TENSILE - index + 1)
        if index > 0 and counts_up:
            return str(index)
        if index > 0:
            raise SkipError("the winner may be hipBLASLt's; measure with `backend: tensile`")
        raise SkipError("the winner is not a Tensile solution, and the file can name no other")

    tuning = tune(source.rows(label), key_of, spell)
    plain, strided = [], []
    for key, pick in tuning.picks.items():
        start, strides, types = key_of(tuning.first(key))
        if not strides:
            plain.append((*start, *types, pick.text))
        # A short row has strides of 1, as gemm_ex passes them. sgemm and its kin pass 0.
        if strides or (len(set(types)) == 1 and types[0] != "bf16_r"):
            strided.append((*start, *(strides or (0, 0, 0)), *types, pick.text))
    rows = [(_START, _END), *plain]
    rows += [(_START, "stride_a,stride_b,stride_c", _END), *strided] if strided else []
    return Export(
        "".join(",".join(map(str, row)) + "\n" for row in rows),
        tuning.notes(label),
        key_of,
        tuning.picks,
        tuning.defaults,
        "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH",
        source.variables([label]),
        check=functools.partial(load_check.rocblas, target, tuning) if target else None,
    )


def _is_tensile(identity: Mapping[str, str], chip: str) -> bool:
    """Whether rocBLAS is known not to have gone through hipBLASLt, whose indices are positive."""
    if _BACKEND in identity:
        return identity[_BACKEND] == "0"
    version = tuple(map(int, re.findall(r"\d+", identity["version"])[:2]))
    return version <= (4, 3) and not chip.startswith("gfx12")
