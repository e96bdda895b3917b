"""The lines that a sweep draws through its problems, and the cliffs along them.

Only an op's `parameters` and `read_key` are used, so that any op has axes.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from kernelsweep.analysis.ranking import ROW
from kernelsweep.ops import OPS

LEAST_POINTS = 3
CLIFF = 1.25
"""A fall of a fifth in speed."""
_MOST_TIED = 3
_SIZE = "size."
_POINTS_AT_ONCE = 100_000


def describe(problems: Iterable[str]) -> pl.DataFrame:
    """A row per key of a known op: `dtype`, `rest`, and a column for each size that one gives."""
    ranged = {op: [n for n, p in x.parameters.items() if p.takes_range] for op, x in OPS.items()}
    rows = []
    for key in problems:
        op, *words = key.split()
        try:
            values = OPS[op].read_key(words)
        except (KeyError, ValueError):
            continue  # A later release's op. Its tables are still worth showing.
        sizes = {_SIZE + name: values.pop(name) for name in ranged[op] if name in values}
        values = {name: _text(value) for name, value in values.items()}
        rest = " ".join(f"{name}={value}" for name, value in values.items())
        rows.append({"problem": key, "op": op, "dtype": values.get("dtype"), "rest": rest, **sizes})
    names = dict.fromkeys(["problem", "op", "dtype", "rest", *(x for row in rows for x in row)])
    table = pl.DataFrame(rows, dict.fromkeys(names, pl.String))
    # A key leaves out a size that has its default, such as a batch of 1.
    return table.with_columns(
        pl.col(column)
        .cast(pl.Int64, strict=False)
        .fill_null(pl.col("op").replace_strict(_defaults(column), default=None))
        for column in names
        if column.startswith(_SIZE)
    )


def _text(value: object) -> str:
    """A mapping of dtypes as a key writes it: the last one given is the main one."""
    if not isinstance(value, Mapping):
        return str(value)
    *others, (_, main) = value.items()
    return " ".join([str(main), *(f"{name}={each}" for name, each in others)])


def _defaults(column: str) -> dict[str, int]:
    parameters = {op: x.parameters.get(column.removeprefix(_SIZE)) for op, x in OPS.items()}
    return {op: x.default for op, x in parameters.items() if x and isinstance(x.default, int)}


def lines(described: pl.DataFrame) -> pl.DataFrame:
    """`line`, `axis`, `problem` and `size`, for problems that differ only along one axis.

    Sizes that move together, as m, n and k of squares, are one axis.
    """
    sizes = [name for name in described.columns if name.startswith(_SIZE)]
    varied = [name for name in sizes if described[name].n_unique() >= LEAST_POINTS]
    texts = dict.fromkeys(["axis", "problem"], pl.String)
    found = [pl.DataFrame(schema={**texts, "size": pl.Int64, "first": pl.String})]
    for count in range(1, _MOST_TIED + 1):
        for axis in itertools.combinations(varied, count):
            fixed = ["op", "rest", *(name for name in sizes if name not in axis)]
            on_axis = described.filter(pl.col(name) == pl.col(axis[0]) for name in axis)
            found.append(
                on_axis.filter(pl.len().over(fixed) >= LEAST_POINTS).select(
                    axis=pl.lit(" = ".join(name.removeprefix(_SIZE) for name in axis)),
                    problem="problem",
                    size=axis[0],
                    first=pl.col("problem").first().over(fixed),
                )
            )
    points = pl.concat(found).with_row_index("line")
    return points.with_columns(pl.col("line").min().over("axis", "first")).drop("first")


def along(described: pl.DataFrame, ranking: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The default and the best at each point of each line, with `switched` and `cliff`.

    `cliff` is how many times slower a point is than `neighbour` leads one to expect. Either it
    has lost speed against the next smaller problem, or it takes longer than the next larger one.
    They come some whole lines at a time, at least once: a grid has six points for each problem.
    """
    timed = ranking.lazy().filter(pl.col("time_us") > 0, pl.col("flops") > 0).select(
        *ROW, "solution", "status", "time_us", "flops", "fastest_round_us", "slowest_round_us",
        "is_default", "is_best",
    )  # fmt: skip
    every = lines(described).sort("line")
    part = pl.col("line").rank("min") // _POINTS_AT_ONCE
    parts = every.with_columns(part=part).partition_by("part", include_key=False)
    return (_curves(each, timed) for each in parts or [every])


def _curves(places: pl.DataFrame, timed: pl.LazyFrame) -> pl.DataFrame:
    curve = ["line", "init", "library", "subject"]
    found = places.lazy().join(timed, on="problem").collect()
    subjects = (
        found.filter(f"is_{x}").with_columns(subject=pl.lit(x)) for x in ("default", "best")
    )
    points = pl.concat(subjects).sort(*curve, "size").filter(pl.len().over(curve) >= LEAST_POINTS)

    def at(offset: int, column: str) -> pl.Expr:
        return pl.col(column).shift(-offset).over(curve)

    def slower(offset: int, work: pl.Expr) -> pl.Expr:
        ratio = pl.col("time_us") / at(offset, "time_us") / work
        apart = pl.col("fastest_round_us") / work > at(offset, "slowest_round_us")
        return pl.when(apart & (ratio > CLIFF)).then(ratio)

    # Where a larger size means less work, as a stride does, a longer time is to be expected.
    more_work = pl.col("flops") / at(-1, "flops")
    fell = slower(-1, more_work.clip(lower_bound=1))
    lags = slower(1, (pl.col("flops") / at(1, "flops")).clip(lower_bound=1))
    return points.with_columns(
        tflops=pl.col("flops") / pl.col("time_us") / 1e6,
        switched=(pl.col("solution") != at(-1, "solution")).fill_null(False),
        cliff=pl.coalesce(fell, lags),
        neighbour=pl.when(fell.is_not_null()).then(at(-1, "size")).otherwise(at(1, "size")),
    )
