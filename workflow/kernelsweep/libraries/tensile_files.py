"""The kernels and selection logic that rocBLAS and hipBLASLt read from files beside themselves."""

import os
import re
from pathlib import Path

from kernelsweep.cache import digest, files_digest
from kernelsweep.devices.gpu import Gpu


def tensile_digest(library: str, shared_object: Path, device: Gpu) -> str:
    """A tuning update changes these files, and renumbers solutions, but leaves the .so alone."""
    beside = shared_object.resolve().parent / library / "library"
    folder = Path(os.environ.get(f"{library.upper()}_TENSILE_LIBPATH") or beside)

    def applies(path: Path) -> bool:
        named = re.findall("gfx[0-9a-f]+", str(path.relative_to(folder)))
        return path.is_file() and (not named or device.compiler.chip in named)

    files = sorted(filter(applies, folder.rglob("*")))
    return digest([file.name for file in files], files_digest(files))
