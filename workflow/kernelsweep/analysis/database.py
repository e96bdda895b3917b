"""DuckDB over records."""

from collections.abc import Container, Iterable
from importlib import resources
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from kernelsweep.store.records import sources
from kernelsweep.store.run import Run
from kernelsweep.store.schema import SCHEMA


def connect(runs: Iterable[Run], damaged: Container[Path] = ()) -> duckdb.DuckDBPyConnection:
    """A database whose view `records` holds these runs, unfinished shards included.

    A shard is left out if a file of its records is among the `damaged`.
    """
    files: list[str] = []
    tables = [SCHEMA.empty_table()]
    for run in runs:
        shards = [
            name
            for name in run.started_shards()
            if not any(path in damaged for path in (run.parquet(name), *run.journals(name)))
        ]
        finished, journalled = sources(run, shards)
        files += map(str, finished)
        tables.append(journalled)
    connection = duckdb.connect()
    connection.register("journalled", pa.concat_tables(tables))
    view = "FROM journalled"
    if files:
        connection.read_parquet(files, union_by_name=True).create_view("compacted")
        view += " UNION ALL BY NAME FROM compacted"
    connection.execute(f"CREATE VIEW records AS {view}")
    return connection


def connect_looks(looks: pl.DataFrame) -> duckdb.DuckDBPyConnection:
    """A database of these records as `looks`, and of their solutions' `standings`."""
    connection = duckdb.connect()
    _register(connection, looks=looks)
    connection.execute(_sql_file("standings"))
    return connection


def query(connection: duckdb.DuckDBPyConnection, name: str, **tables: pl.DataFrame) -> pl.DataFrame:
    """The answer of sql/NAME.sql. The tables stay for later queries."""
    _register(connection, **tables)
    return pl.DataFrame(connection.sql(_sql_file(name)).to_arrow_table())


def _register(connection: duckdb.DuckDBPyConnection, **tables: pl.DataFrame) -> None:
    for name, table in tables.items():
        # At any other level every text is copied.
        connection.register(name, table.to_arrow(compat_level=pl.CompatLevel.newest()))


def _sql_file(name: str) -> str:
    return resources.files("kernelsweep.analysis").joinpath("sql", f"{name}.sql").read_text()
