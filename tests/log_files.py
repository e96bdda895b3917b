"""Logs written as the libraries write them, from the descriptions of their formats."""

import json
import struct

from typer import Typer
from typer.testing import CliRunner

from kernelsweep.cli.imports import import_file

_LT_TYPES = {"f16": "R_16F", "bf16": "R_16BF", "f32": "R_32F", "tf32": "R_32F", "f64": "R_64F"}
_LT_TYPES |= {"c64": "C_32F", "i8": "R_8I", "i32": "R_32I", "f8_e4m3": "R_8F_E4M3"}
_COMPUTE = {"f16": "16F", "f32": "32F", "c64": "32F", "f64": "64F", "i32": "32I"}


def rocblas_line(m=96, n=40, k=200, more=""):
    return (
        f"./rocblas-bench -f gemm -r f32_r --transposeA T --transposeB N -m {m} -n {n} -k {k} "
        f"--alpha 1 --lda {k} --ldb {k} --beta 0 {more}--ldc {m}"
    )


def _as_float(gemm, scalar):
    """hipBLASLt reads a float at the scalar's address, whatever its type."""
    stored = gemm.types.compute.scalar(scalar).tobytes()
    return f"{struct.unpack_from('f', stored)[0]:g}" if len(stored) >= 4 else scalar


def trace_line(gemm, library="cublasLt"):
    words = [f"[2025-01-02 03:04:05][{library}][7][Trace][{library}Matmul]"]
    for number, (x, at) in enumerate(gemm.layouts.items(), 1):
        desc = f"type={_LT_TYPES[getattr(gemm.types, x).name]} rows={at.rows} cols={at.columns}"
        desc = desc if library == "cublasLt" else desc.replace("R_32I", "Invalid")
        desc += f" ld={at.ld}"
        if gemm.batch > 1:
            names = ("batchCount", "stridedBatchOffset")
            count, stride = names if library == "cublasLt" else ("batch_count", "batch_stride")
            desc += f" {count}={gemm.batch}" + f" {stride}={at.stride}" * bool(at.stride)
        address = 3 if x == "d" and gemm.c_equals_d else number
        words.append(f"{x.upper()}=0X7F{address}00 {x.upper()}desc=[{desc}]")
    compute = "32F_FAST_TF32" if gemm.types.a.name == "tf32" else _COMPUTE[gemm.types.compute.name]
    desc = f"computeType=COMPUTE_{compute} transa=OP_{gemm.trans[0]} transb=OP_{gemm.trans[1]}"
    fused = gemm.epilogue
    parts = [fused.activation.upper()] * (fused.activation != "none")
    if fused.bias != "none":
        parts.append("BIAS")
        desc += f" biasPointer=0x7f500 biasDataType={_LT_TYPES[fused.bias]}"
    desc += f" epilogue=EPILOGUE_{'_'.join(parts) or 'DEFAULT'}"
    for x in "abd":
        mode = getattr(fused, f"scale_{x}")
        desc += f" {x}ScalePointer=0x7f600" * (mode != "none")
        desc += f" {x}ScaleMode=OUTER_VEC_32F" * (mode == "vector")
    words.append(f"computeDesc=[{desc}] workSpace=0X0 workSpaceSizeInBytes=0")
    if library == "cublasLt":
        words.append(f"beta={gemm.beta} outOfPlace={int(not gemm.c_equals_d)}")
    else:
        words.append(f"alpha={_as_float(gemm, gemm.alpha)} beta={_as_float(gemm, gemm.beta)}")
    return " ".join([*words, "stream=0X0"])


def run_import(*arguments, piped=None):
    app = Typer()
    app.command()(import_file)
    return CliRunner().invoke(app, list(arguments), input=piped, catch_exceptions=False)


def objects(*arguments, piped=None):
    return list(map(json.loads, run_import(*arguments, "--json", piped=piped).stdout.splitlines()))
