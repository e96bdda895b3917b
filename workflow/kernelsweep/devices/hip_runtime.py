"""Which HIP runtime a process uses. It must be one: another knows none of its streams or memory.

Nothing here needs hip-python.
"""

import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelsweep.base.errors import UnsupportedError

VARIABLE = "KERNELSWEEP_HIP_RUNTIME"
"""The runtime's very file. ROCM_PATH names a folder, and gives way to ROCm's wheels."""
_MAPPED = re.compile(r" (/.*/libamdhip64(?:-\w+)?\.so[.\d]*)$", re.MULTILINE)
_CUDA_LIST, _ROCR_LIST = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


def loaded() -> list[str]:
    with suppress(OSError):
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        return list(dict.fromkeys(_MAPPED.findall(maps)))
    return []


def require_only_one() -> None:
    if len(files := loaded()) > 1:
        raise UnsupportedError(
            f"it brings a second HIP runtime ({' and '.join(sorted(files))} are loaded); "
            f"set {VARIABLE} to the one that it needs"
        )


def use_that_of_pytorch() -> None:
    """Before HIP starts. A wheel from pytorch.org loads its own, whichever is there already."""
    spec = importlib.util.find_spec("torch")
    for folder in (spec and spec.submodule_search_locations) or ():
        if files := sorted(Path(folder, "lib").glob("libamdhip64*.so*")):
            os.environ[VARIABLE] = str(files[0])


def slurm_repeats_the_list() -> bool:
    """Unless it is told the GPUs' vendor, Slurm names a job's GPUs in both variables.

    HIP looks up CUDA's list among the GPUs that ROCr's has left, so GPU 3 is the fourth of one.
    """
    return "SLURM_JOB_ID" in os.environ and os.environ.get(_CUDA_LIST) == os.environ.get(_ROCR_LIST)


def drop_repeated_list() -> None:
    """For a process that will use no NVIDIA GPU."""
    if slurm_repeats_the_list():
        os.environ.pop(_CUDA_LIST, None)


@contextmanager
def repeated_list_hidden() -> Iterator[None]:
    """While HIP starts, which is when it reads it. On an NVIDIA node the list is needed next."""
    before = os.environ.get(_CUDA_LIST)
    drop_repeated_list()
    try:
        yield
    finally:
        if before is not None:
            os.environ[_CUDA_LIST] = before
