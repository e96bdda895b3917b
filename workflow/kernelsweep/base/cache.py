"""Results that are expensive to make and safe to lose: compiled kernels and libraries' digests."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from kernelsweep.base.files import write_atomically


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def cache_path(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelsweep", name)


def is_cache_writable() -> bool:
    folder = cache_path("")
    nearest = next(x for x in (folder, *folder.parents) if x.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def cached(name: str, make: Callable[[], bytes]) -> Path:
    """The cache file `name`, made first if it is absent."""
    path = cache_path(name)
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
    return files_digest([path])


def files_digest(paths: Sequence[Path]) -> str:
    """A digest of their content. Kept, since libraries run to 500 MB and every worker asks."""

    def read() -> bytes:
        total = hashlib.sha256()
        for path in paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: total)
        return total.hexdigest()[:16].encode()

    def stamp(path: Path) -> tuple[object, ...]:
        status = path.stat()
        return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return cached(f"{digest(*map(stamp, paths))}.digest", read).read_text()
