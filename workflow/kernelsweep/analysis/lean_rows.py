"""A table's rows as Python values that take little memory, for when all must be held at once."""

import sys
from array import array
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import polars as pl

_ROWS_AT_ONCE = 50_000


def lean_rows(table: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    """As `iter_rows`, but equal values are one object, and a list of reals is an `array`."""
    for part in table.iter_slices(_ROWS_AT_ONCE):
        columns = (_arrays(x) if x.dtype == pl.List(pl.Float64) else _shared(x) for x in part)
        yield from zip(*columns, strict=True)


def _shared(column: pl.Series) -> list[Any]:
    values = column.to_list()
    if column.dtype == pl.String:
        return [text and sys.intern(text) for text in values]
    return list(map({}.setdefault, values, values))


def _arrays(column: pl.Series) -> "list[array[float] | None]":
    reals = array("d", column.drop_nulls().explode().to_numpy().tobytes())
    ends = accumulate(column.list.len().fill_null(0), initial=0)
    return [reals[start:end] if end > start else None for start, end in pairwise(ends)]
