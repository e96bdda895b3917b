"""Journals: Arrow streams that can be cut at any byte and still give up every whole batch."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import pyarrow as pa

from kernelsweep.base.errors import DamagedError
from kernelsweep.base.status import Record
from kernelsweep.store.schema import SCHEMA, require_known_schema

_FLUSH_S = 0.2
_CHECKSUM = b"crc32"
_FIRST_COLUMNS = SCHEMA.names[: SCHEMA.names.index("command") + 1]
"""Every file has these."""
_DAMAGE = (pa.ArrowException, OSError, ValueError, DamagedError)


def _checksum(batch: pa.RecordBatch) -> bytes:
    return str(zlib.crc32(batch.serialize())).encode()


class Journal:
    """One attempt's records. Never appended to later: bytes after a torn batch would be misread."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # pyarrow's own file writes through; Python's would hold whole batches back.
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_stream(self._file, SCHEMA)
        self._pending: list[Record] = []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._failure: Exception | None = None
        # On a timer, so that records do not wait for the end of a slow or hanging step.
        self._flusher = threading.Thread(target=self._flush_until_closed, daemon=True)
        self._flusher.start()

    def write(self, records: list[Record]) -> None:
        """They go into one batch together."""
        self._raise_failure()
        with self._lock:
            self._pending += records

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _flush_until_closed(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_FLUSH_S)
            with self._lock:
                records, self._pending = self._pending, []
            try:
                if records:
                    batch = pa.RecordBatch.from_pylist(records, SCHEMA)
                    self._writer.write_batch(batch, custom_metadata={_CHECKSUM: _checksum(batch)})
            except Exception as error:
                self._failure = error
                return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._flusher.join()
        self._file.close()
        self._raise_failure()


def require_record_columns(schema: pa.Schema, path: Path) -> None:
    """No checksum inside a file covers its schema."""
    require_known_schema(schema, path)
    types = dict(zip(schema.names, schema.types, strict=True))
    for field in SCHEMA:
        if types.get(field.name) != field.type and (
            field.name in types or field.name in _FIRST_COLUMNS
        ):
            raise DamagedError(
                f"{path}: damaged: it has no column {field.name} of type {field.type}"
            )


def read_journal(path: Path) -> Iterator[pa.RecordBatch]:
    """The batches before the first damaged one.

    A power cut can leave a tail of zeros that still parses, hence the checksum.
    """
    with pa.OSFile(str(path)) as file, suppress(*_DAMAGE, StopIteration):
        reader = pa.ipc.open_stream(file)
        require_record_columns(reader.schema, path)
        while True:
            batch, metadata = reader.read_next_batch_with_custom_metadata()
            batch.validate(full=True)
            if metadata is None or metadata.get(_CHECKSUM) != _checksum(batch):
                return
            yield batch
