"""Results that are dear to make and safe to lose: compiled kernels and digests of libraries."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from kernelsweep.files import write_atomically


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def cached(name: str, make: Callable[[], bytes]) -> Path:
    """The cache file `name`, made first if it is absent."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "kernelsweep" / name
    if not path.exists():
        content = make()
        try:
            write_atomically(path, content)
        except OSError:
            # Cluster nodes often mount the home folder read-only.
            path = Path(tempfile.mkdtemp(prefix="kernelsweep-")) / name
            write_atomically(path, content)
    return path


def file_digest(path: Path) -> str:
    """A digest of a file's content. Kept, since libraries run to 500 MB and every worker asks."""

    def read() -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16].encode()

    status = path.stat()
    key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return cached(f"{key}.digest", read).read_text()
