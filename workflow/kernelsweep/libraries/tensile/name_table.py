"""The names of solutions, from Tensile's MessagePack files."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgpack

from kernelsweep.base.cache import cached, files_digest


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
