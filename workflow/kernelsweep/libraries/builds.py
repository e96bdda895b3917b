"""A GPU library's build, from its files alone."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from kernelsweep.cache import digest, file_digest, files_digest

# rocBLAS has the files of both backends, since which one serves a problem is its own affair.
_TENSILE_FOLDERS = {"rocblas": ("rocblas", "hipblaslt"), "hipblaslt": ("hipblaslt",)}


def chip_in(text: str) -> str:
    """The AMD architecture that a device model names, such as gfx942; else empty."""
    found = re.search("gfx[0-9a-f]+", text)
    return found[0] if found else ""


def build_of(
    library: str, shared_object: Path, chip: str, environ: Mapping[str, str] = os.environ
) -> str:
    own = file_digest(shared_object)
    if library not in _TENSILE_FOLDERS:
        return own
    folders = _TENSILE_FOLDERS[library]
    return digest(own, *(_tensile_digest(x, shared_object, chip, environ) for x in folders))


def _tensile_digest(
    library: str, shared_object: Path, chip: str, environ: Mapping[str, str]
) -> str:
    """A tuning update changes these files, and renumbers solutions, but leaves the .so alone."""
    beside = shared_object.resolve().parent / library / "library"
    folder = Path(environ.get(f"{library.upper()}_TENSILE_LIBPATH") or beside)

    def applies(path: Path) -> bool:
        named = re.findall("gfx[0-9a-f]+", str(path.relative_to(folder)))
        return path.is_file() and (not named or chip in named)

    files = sorted(filter(applies, folder.rglob("*")))
    return digest([file.name for file in files], files_digest(files))
