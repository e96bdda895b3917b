"""DuckDB over records."""

from collections.abc import Iterable
from importlib import resources

import duckdb
import pyarrow as pa

from kernelsweep.store.records import sources
from kernelsweep.store.run import Run
from kernelsweep.store.schema import SCHEMA


def connect(runs: Iterable[Run]) -> duckdb.DuckDBPyConnection:
    """A database whose view `records` holds these runs, unfinished shards included."""
    files: list[str] = []
    tables = [SCHEMA.empty_table()]
    for run in runs:
        finished, journalled = sources(run)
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


def sql_file(name: str) -> str:
    return resources.files("kernelsweep.analysis").joinpath("sql", f"{name}.sql").read_text()
