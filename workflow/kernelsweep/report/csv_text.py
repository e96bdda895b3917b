"""CSV in which text stays text when a spreadsheet opens it."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

import polars as pl

from kernelsweep.base.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 50_000


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # The writer quotes only its own line ending, and a bare CR would let a text start a new row.
    lines = SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
    writer = csv.writer(lines, lineterminator="\r\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def write_table(path: Path, table: pl.DataFrame) -> None:
    """As `write_csv`, with six significant figures, and fast enough for millions of rows."""
    write_parts(path, slices(table))


def slices(table: pl.DataFrame) -> Iterable[pl.DataFrame]:
    """At least one, for the header."""
    return table.iter_slices(_ROWS_AT_ONCE) if table.height else [table]


def write_parts(path: Path, parts: Iterable[pl.DataFrame]) -> None:
    """As `write_table`, of a table that is never whole in memory."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        for number, part in enumerate(parts):
            _cells(part).write_csv(
                file, include_header=number == 0, datetime_format="%Y-%m-%d %H:%M:%S"
            )


def _cells(table: pl.DataFrame) -> pl.DataFrame:
    real, text = pl.col(pl.Float64), pl.col(pl.String)
    is_formula = text.str.head(1).is_in(_FORMULA_STARTS)
    return table.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).with_columns(
        pl.when(real.is_finite()).then(real.round_sig_figs(6)).name.keep(),
        # Polars would write an empty text as "".
        pl.when(is_formula)
        .then(text.str.replace("^", "'"))
        .when(text != "")
        .then(text)
        .name.keep(),
    )
