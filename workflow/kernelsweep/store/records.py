"""Reading a run's records, wherever each shard has them, and compacting finished shards."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.errors import BadInputError
from kernelsweep.files import replacing
from kernelsweep.store.journal import read_journal
from kernelsweep.store.run import Run
from kernelsweep.store.schema import SCHEMA, require_known_schema, with_columns

_Read = TypeVar("_Read")
_FILES_REMEMBERED = 4096


def _once_per_file(read: Callable[[Path], _Read]) -> Callable[[Path], _Read]:
    """A report asks several times about each of a run's thousand files."""
    remembered = functools.lru_cache(_FILES_REMEMBERED)(lambda path, _stamp: read(path))

    def recall(path: Path) -> _Read:
        now = path.stat()
        return remembered(path, (now.st_dev, now.st_ino, now.st_ctime_ns, now.st_size))

    return recall


def _journalled(run: Run, shard: str) -> pa.Table:
    journals = (list(read_journal(path)) for path in run.journals(shard))
    tables = (with_columns(pa.Table.from_batches(batches)) for batches in journals if batches)
    return pa.concat_tables([SCHEMA.empty_table(), *tables])


@_once_per_file
def _checked(path: Path) -> Path:
    try:
        require_known_schema(pq.read_schema(path), path)
    except pa.ArrowInvalid as error:
        raise BadInputError(f"{path}: damaged: {error}") from None
    return path


def sources(run: Run, shards: Iterable[str] | None = None) -> tuple[list[Path], pa.Table]:
    """The Parquet files of finished shards, and the records of the others."""
    files, tables = [], [SCHEMA.empty_table()]
    for shard in run.started_shards() if shards is None else shards:
        # Journals first: a driver may compact and delete them while they are being read.
        table = None
        if not run.is_finished(shard):
            with suppress(FileNotFoundError):
                table = _journalled(run, shard)
        if run.is_finished(shard):
            files.append(_checked(run.parquet(shard)))
        elif table is not None:
            tables.append(table)
    return files, pa.concat_tables(tables)


@_once_per_file
def problems_in(path: Path) -> tuple[list[str], int]:
    """Those of a finished shard, and the number of its records."""
    try:
        with pq.ParquetFile(path, read_dictionary=["problem"], pre_buffer=False) as file:
            column = file.read(["problem"], use_threads=False)["problem"]
    except (pa.ArrowException, OSError) as error:
        raise BadInputError(f"{path}: damaged: {error}") from None
    named = (problem for chunk in column.chunks for problem in chunk.dictionary.to_pylist())
    return list(dict.fromkeys(named)), len(column)


def read_records(
    run: Run, shards: Iterable[str] | None = None, columns: Sequence[str] = SCHEMA.names
) -> pa.Table:
    files, unfinished = sources(run, shards)
    tables = [with_columns(pq.ParquetFile(path).read(list(columns)), columns) for path in files]
    return pa.concat_tables([*tables, unfinished.select(list(columns))])


def compact(run: Run, shard: str) -> None:
    """The Parquet file's arrival is what finishes a shard; journals beside it are ignored."""
    if not run.is_finished(shard):
        with replacing(run.parquet(shard)) as scratch:
            pq.write_table(_journalled(run, shard), scratch, compression="zstd")
    for path in run.journals(shard):
        path.unlink()
