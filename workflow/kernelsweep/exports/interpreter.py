"""Putting a question to the probe, in a fresh process of another interpreter."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from kernelsweep.base.errors import BadInputError, shown
from kernelsweep.base.text import printable
from kernelsweep.tuner import tuning_variables

_LIMIT_S, _LIMIT_PER_GEMM_S = 300, 2
# A tuning that is already in force must not answer for ours, nor a log be written over.
_NOT_INHERITED = (
    *tuning_variables.PREFIXES,
    *("HIPBLASLT_LOG_", "CUBLASLT_LOG_", "ROCBLAS_LOG_", "ROCBLAS_LAYER"),
)


def locate(python: str) -> str:
    found = shutil.which(Path(python).expanduser() if python.startswith("~") else python)
    if found is None:
        raise BadInputError(f"--target takes a Python interpreter, and {shown(python)} is none")
    # Not resolved: a virtual environment is known by the place of the link.
    return str(Path(found).absolute())


def ask(
    python: str, question: Mapping[str, Any], env: Mapping[str, str]
) -> tuple[dict[str, Any], str]:
    """The answer, and all that the process printed."""
    # As a file, it would have this package's modules on its path.
    script = resources.files("kernelsweep.exports").joinpath("probe.py").read_text()
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    limit = _LIMIT_S + _LIMIT_PER_GEMM_S * len(question.get("gemms", ()))
    with tempfile.TemporaryDirectory(prefix="kernelsweep-") as folder:
        Path(folder, "question.json").write_text(json.dumps(question))
        try:
            result = subprocess.run(
                [python, "-c", script],
                cwd=folder,
                env={**inherited, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            raise BadInputError(f"--target {python}: no answer within {limit} s") from None
        except OSError as error:
            raise BadInputError(f"--target {python}: {error.strerror}") from None
        answer = Path(folder, "answer.json")
        if result.returncode or not answer.exists():
            silence = f"it gave no answer, and ended with status {result.returncode}"
            last = [silence, *result.stdout.strip().splitlines()][-1]
            raise BadInputError(f"--target {python}: {printable(last)[:300]}")
        return json.loads(answer.read_text()), result.stdout
