"""Tensile's installed files: where they are, and the names that they hold."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgpack

from kernelsweep.cache import cached, files_digest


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


class NameTable:
    """By Tensile's own index. Reading a chip's 200 MB takes over a second, so it is cached."""

    def __init__(self, files: Sequence[Path]) -> None:
        files = [file for file in files if file.suffix == ".dat"]
        path = cached(f"tensile-names-{files_digest(files)}.sqlite", lambda: _database(files))
        # Immutable, so that it takes no lock, which a cluster's file system may not have.
        self._database = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)

    def get(self, index: int) -> str:
        """Empty if no file has it."""
        row = self._database.execute("SELECT name FROM names WHERE id = ?", [index]).fetchone()
        return row[0] if row else ""


def _database(files: Sequence[Path]) -> bytes:
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE names (id INTEGER PRIMARY KEY, name TEXT)")
        for file in files:
            # Names only guide a search. The library itself decides whether a file is usable.
            with suppress(ValueError, KeyError, TypeError, msgpack.UnpackException):
                database.executemany("REPLACE INTO names VALUES (?, ?)", _solutions(file))
        database.commit()
        return database.serialize()


def _solutions(file: Path) -> Iterator[tuple[int, str]]:
    with file.open("rb") as stream:
        reader = msgpack.Unpacker(stream, strict_map_key=False)
        for _ in range(reader.read_map_header()):
            if reader.unpack() == "solutions":
                for _ in range(reader.read_array_header()):
                    solution = reader.unpack()
                    yield solution["index"], solution["name"]
                return
            reader.skip()
