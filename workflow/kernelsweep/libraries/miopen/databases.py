"""Where a build of MIOpen keeps its user databases and its compiled kernels.

MIOpen names both by its version alone, so two builds under test would share what each has tuned
and compiled. It reads these variables once, at first use.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from kernelsweep.cache import cached, digest, files_digest
from kernelsweep.errors import UnsupportedError

USER_DB, KERNEL_CACHE = "MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR"


def system_digest(shared_object: Path, chip: str) -> str:
    """Of the installed databases for this chip. They choose the default and its parameters."""
    beside = shared_object.resolve().parents[1] / "share" / "miopen" / "db"
    folder = Path(os.environ.get("MIOPEN_SYSTEM_DB_PATH") or beside)
    files = sorted(path for path in folder.glob(f"{chip}*") if path.is_file())
    return digest([file.name for file in files], files_digest(files))


def make_private(owner: str, given: Mapping[str, str]) -> str:
    """Point MIOpen at folders of `owner`'s, unless the sweep names some. Gives their cache name."""
    name = f"miopen/{owner}"
    root = cached(f"{name}/made", bytes).parent
    for variable, own in ((USER_DB, "db"), (KERNEL_CACHE, "kernels")):
        folder = Path(given.get(variable) or root / own).expanduser()
        if not folder.is_absolute():
            raise UnsupportedError(f"{variable} must be an absolute path, not {folder}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UnsupportedError(f"{variable}: {folder}: {error.strerror}") from None
        os.environ[variable] = str(folder)
    return name
