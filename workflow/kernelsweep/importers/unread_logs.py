"""Logs that are known by name but not read, each with the way to one that is."""

import re
from typing import NamedTuple

from kernelsweep.importers.base import LineFormat, SkipError

_CAPTURE = "run the application under `kernelsweep capture`, or import a PyTorch profiler trace"


class _Log(NamedTuple):
    hints: tuple[str, ...]
    pattern: str
    name: str
    advice: str


_LOGS = (
    # ROCBLAS_LAYER=3 writes each call as a command too, so reading this would count it twice.
    _Log(
        ("rocblas_",),
        r"\brocblas_\w+(,[^\s,]+){2}|\brocblas_(create|destroy)_handle(,\w+)?$",
        "a rocBLAS trace (ROCBLAS_LAYER=1)",
        "record with ROCBLAS_LAYER=2",
    ),
    _Log(
        ("! cublas (v", "type=cublas"),
        r"! cublas \(v|i!\s+\w+: type=cublas",
        "cuBLAS's API log (CUBLAS_LOGINFO_DBG=1)",
        "record cuBLASLt's with CUBLASLT_LOG_LEVEL=2",
    ),
    _Log(
        ("cudnn",),
        r"! cudnn \(v|i!\s+\w+: type=cudnn",
        "cuDNN's log (CUDNN_LOGLEVEL_DBG)",
        _CAPTURE,
    ),
    _Log(
        ("[cudnn_frontend]",),
        r"\[cudnn_frontend\]",
        "the log of cuDNN's frontend (CUDNN_FRONTEND_LOG_INFO=1)",
        _CAPTURE,
    ),
    _Log(("mkl_verbose ",), r"mkl_verbose \w", "MKL's log (MKL_VERBOSE=1)", _CAPTURE),
    _Log(
        ("shape is m:",),
        r"shape is m:\d",
        "aiter's log of lookups",
        "record its table of shapes with AITER_TUNE_GEMM=1",
    ),
)


def _reason(line: str) -> str:
    """Empty for a line that only mentions a library."""
    found = (x for x in _LOGS if any(y in line for y in x.hints) and re.search(x.pattern, line))
    return next((f"{log.name}, which is not read; {log.advice}" for log in found), "")


def _parse(reason: str) -> None:
    if reason:
        raise SkipError(reason)


FORMAT = LineFormat("other logs", _parse, hints=sum((x.hints for x in _LOGS), ()), steady=_reason)
