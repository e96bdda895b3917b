"""The registry of export formats. Planning imports this, so each is loaded only when asked for."""

import re
from pathlib import PurePath
from typing import NamedTuple

from kernelsweep.base.errors import BadInputError, unknown


class Format(NamedTuple):
    """Its module has `export(source)`, which raises `BadInputError` if it does not fit the run."""

    file_name: str
    """Under reports/<run>/."""
    reader: str
    libraries: tuple[str, ...] = ()
    """A report tries it for a run with one of these. Empty means for every run."""
    for_builds: bool = True
    """Whether a target is asked which builds of the vendor's libraries it loads."""


FORMATS = {
    "table": Format("table.json", "kernelsweep exec and kernelsweep select"),
    "rocblas": Format("rocblas_override.csv", "rocBLAS", ("rocblas",)),
    "hipblaslt": Format("hipblaslt_override.txt", "hipBLASLt", ("hipblaslt",)),
    "tunableop": Format(
        "tunableop_results.csv", "PyTorch's TunableOp", ("rocblas", "hipblaslt", "cublaslt")
    ),
    "aiter": Format("aiter_bf16_tuned_gemm.csv", "AITER", ("hipblaslt",)),
    "miopen": Format("miopen_find_db.txt", "MIOpen", ("miopen",)),
    "triton": Format("triton_pins.py", "Triton's autotuner", ("python",), for_builds=False),
}
TUNING_FILES = {
    # A format with a file for each device puts its number before the suffix.
    rf"{re.escape(name.stem)}\d*{re.escape(name.suffix)}": form
    for form, each in FORMATS.items()
    for name in [PurePath(each.file_name)]
}
"""By the pattern of its names in a report's folder, the format."""
TUNING_FORMATS = {x: x for x in ("rocblas", "hipblaslt", "miopen")} | {"python": "triton"}
"""By library, the file that a table carries for `exec`."""


def format_named(given: str) -> str:
    if given.lower() not in FORMATS:
        raise BadInputError(unknown("format", given, FORMATS))
    return given.lower()
