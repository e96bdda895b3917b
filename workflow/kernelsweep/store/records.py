"""Reading a run's records, wherever each shard has them, and compacting finished shards."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.base.errors import DamagedError
from kernelsweep.base.files import once_per_file, replacing
from kernelsweep.base.status import Status
from kernelsweep.store.journal import read_journal, require_record_columns
from kernelsweep.store.manifest import Manifest, Stamp, stamp_of
from kernelsweep.store.run import Run
from kernelsweep.store.schema import SCHEMA, with_columns

_ROWS_AT_ONCE = 65_536


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamagedError(f"{path} is missing") from None
    except PermissionError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedError(f"{path}: damaged: {' '.join(str(error).split())}") from None


def _journalled(run: Run, shard: str) -> pa.Table:
    journals = (list(read_journal(path)) for path in run.journals(shard))
    tables = (with_columns(pa.Table.from_batches(batches)) for batches in journals if batches)
    return pa.concat_tables([SCHEMA.empty_table(), *tables])


@once_per_file
def readable(path: Path) -> Path:
    """As far as the footer shows."""
    with _decoding(path):
        require_record_columns(pq.read_schema(path), path)
    return path


def pairs_of(records: pa.Table) -> Iterator[tuple[str, str]]:
    """Each problem and label that has a record."""
    pairs = records.group_by(["problem", "library"], use_threads=False).aggregate([])
    return ((row["problem"], row["library"]) for row in pairs.to_pylist())


@once_per_file
def require_decodable(path: Path) -> None:
    """Decodes every column, which is the only test of a file that has no listed checksum."""
    count = 0
    with _decoding(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            batch.validate(full=True)
            if not set(batch["status"].unique().to_pylist()) <= set(Status):
                raise ValueError("a record has an unknown status")
            count += len(batch)
        if count != file.metadata.num_rows:
            raise ValueError(f"{count:,} of its {file.metadata.num_rows:,} records can be read")


def pairs_in(path: Path) -> set[tuple[str, str]]:
    """Not remembered, since a run can have a million."""
    with _decoding(path), pq.ParquetFile(path, pre_buffer=False) as file:
        return set(pairs_of(file.read(["problem", "library"], use_threads=False)))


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
            files.append(readable(run.parquet(shard)))
        elif table is not None:
            tables.append(table)
    return files, pa.concat_tables(tables)


@once_per_file
def problems_in(path: Path) -> tuple[list[str], int]:
    """Those of a finished shard, and the number of its records."""
    with (
        _decoding(path),
        pq.ParquetFile(path, read_dictionary=["problem"], pre_buffer=False) as file,
    ):
        column = file.read(["problem"], use_threads=False)["problem"]
    named = (problem for chunk in column.chunks for problem in chunk.dictionary.to_pylist())
    return list(dict.fromkeys(named)), len(column)


def read_records(
    run: Run, shards: Iterable[str] | None = None, columns: Sequence[str] = SCHEMA.names
) -> pa.Table:
    files, unfinished = sources(run, shards)
    tables = []
    for path in files:
        with _decoding(path):
            tables.append(with_columns(pq.ParquetFile(path).read(list(columns)), columns))
    return pa.concat_tables([*tables, unfinished.select(list(columns))])


def write_records(records: pa.Table, path: Path) -> None:
    # Page checksums vouch for the file if its entry in the manifest is lost.
    pq.write_table(records, path, compression="zstd", write_page_checksum=True)


def compact(run: Run, shard: str, *, listed: bool = True) -> None:
    """The Parquet file's arrival is what finishes a shard; journals beside it are ignored."""
    # Without locks, a second job of this shard may finish it and delete the journals meanwhile.
    finished, records = sources(run, [shard])
    if not finished:
        with replacing(run.parquet(shard)) as scratch:
            write_records(records, scratch)
            files: dict[Path, Stamp | None] = {run.parquet(shard): stamp_of(scratch)}
            if run.coverage(shard).exists():
                files[run.coverage(shard)] = None
            if listed:
                Manifest(files).write(run, shard)
    for path in run.journals(shard):
        path.unlink(missing_ok=True)
