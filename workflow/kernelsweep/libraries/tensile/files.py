"""Where Tensile's installed files are."""

import re
from collections.abc import Mapping
from pathlib import Path


def files_of(
    library: str, shared_object: Path, chip: str, environ: Mapping[str, str]
) -> list[Path]:
    """Those of `library` that serve this chip, where `shared_object` looks for them."""
    given = environ.get(f"{library.upper()}_TENSILE_LIBPATH")
    folder = Path(given) if given else _folder_beside(shared_object.resolve(), library)

    def applies(path: Path) -> bool:
        named = re.findall("gfx[0-9a-f]+", str(path.relative_to(folder)))
        return path.is_file() and (not named or chip in named)

    return sorted(filter(applies, folder.rglob("*")))


def _folder_beside(shared_object: Path, library: str) -> Path:
    """Debian keeps releases apart: librocblas.so.5.2 has rocblas/5, and .so.4.4 rocblas/4.4.1."""
    own = shared_object.parent / library
    version = shared_object.name.partition(f"lib{library}.so.")[2].split(".")

    def is_of_this_release(folder: Path) -> bool:
        return all(x == y for x, y in zip(folder.parent.name.split("."), version, strict=False))

    versioned = sorted(filter(is_of_this_release, own.glob("*/library")))
    return versioned[-1] if versioned else own / "library"
