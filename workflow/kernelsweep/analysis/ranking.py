"""Ranking the finalists, and choosing a winner only where it beats the default beyond the noise.

A round is one process, and it is the unit of evidence: samples within a process share its luck.
Solutions are compared round by round on log times, which cancels drift between rounds.
"""

import math

import polars as pl
from scipy.special import stdtrit

from kernelsweep.margins import FALSE_WIN_RATE, LEAST_GAIN
from kernelsweep.store.words import FAILURES

ROW = ["problem", "init", "library"]
ENTRANT = [*ROW, "solution"]


FAILED = pl.col("status").is_in(list(map(str, FAILURES)))
DEFAULT_IS_SOUND = pl.col("default_status").is_in(["ok", "less_precise"])

# An empty problem can take no time that the clock can see.
_LOG_TIME = pl.col("time_us").clip(lower_bound=1e-3).log()


def rank(rounds: pl.DataFrame, wanted_rounds: int) -> pl.DataFrame:
    """A row per entrant that has all its rounds, the fastest first, with `is_best` and `tied`."""
    rounds = rounds.filter(pl.len().over(ENTRANT) == wanted_rounds)
    facts = rounds.group_by(ENTRANT).agg(
        pl.col("host_us", "core_mhz").median(),
        pl.col("status", "workspace_bytes", "flops", "bytes_moved", "command").first(),
        fastest_round_us=pl.col("time_us").min(),
        slowest_round_us=pl.col("time_us").max(),
    )
    entrants = choose(rounds, wanted_rounds, ROW).join(facts, on=ENTRANT)
    entrants = _compare(entrants, rounds, pl.col("is_best"), wanted_rounds, ROW)
    return (
        entrants.with_columns(tied=pl.col("admitted") & ~pl.col("slower").fill_null(True))
        .drop("faster", "slower")
        .sort(*ROW, "time_us", "solution")
    )


def choose(rounds: pl.DataFrame, count: int, row: list[str]) -> pl.DataFrame:
    """A row per entrant, with `is_best` among those alike in `row`. Each has `count` rounds."""
    entrants = rounds.group_by(*row, "solution").agg(
        pl.col("time_us").median(), pl.col("admitted").all(), pl.col("is_default").first()
    )
    sound_default = pl.col("is_default") & pl.col("admitted")
    entrants = _compare(entrants, rounds, sound_default, count, row)
    default_us = pl.col("time_us").filter(sound_default).first().over(row)
    beats_default = pl.col("faster").fill_null(False) & (pl.col("time_us") < default_us)
    may_win = pl.col("admitted") & (default_us.is_null() | pl.col("is_default") | beats_default)
    entrants = entrants.with_columns(may_win=may_win).sort(*row, "time_us", "solution")
    return entrants.with_columns(
        is_best=pl.col("may_win") & (pl.col("may_win").cum_sum().over(row) == 1)
    ).drop("faster", "slower", "may_win")


def _compare(
    entrants: pl.DataFrame, rounds: pl.DataFrame, is_reference: pl.Expr, count: int, row: list[str]
) -> pl.DataFrame:
    """Add whether each entrant is `faster` or `slower` than its row's reference: paired t-tests."""
    entrant = [*row, "solution"]
    reference = rounds.join(entrants.filter(is_reference).select(entrant), on=entrant, how="semi")
    gain = pl.col("reference") - _LOG_TIME
    gains = (
        rounds.join(reference.select(*row, "round", reference=_LOG_TIME), on=[*row, "round"])
        .group_by(entrant)
        .agg(gain=gain.mean(), error=gain.std() / math.sqrt(count))
        .with_columns(rivals=(pl.len().over(row) - 1).clip(lower_bound=1))
    )
    critical = stdtrit(count - 1, 1 - FALSE_WIN_RATE / gains["rivals"].to_numpy())
    margin = pl.lit(pl.Series(critical, dtype=pl.Float64)) * pl.col("error") + math.log1p(
        LEAST_GAIN
    )
    verdicts = gains.select(
        *entrant, faster=pl.col("gain") > margin, slower=pl.col("gain") < -margin
    )
    return entrants.join(verdicts, on=entrant, how="left")


def best(defaults: pl.DataFrame, ranking: pl.DataFrame) -> pl.DataFrame:
    """A row for each of `defaults`, in the sweep's order."""
    default = ranking.filter("is_default").select(*ROW, default_us="time_us")
    winner = ranking.filter("is_best").select(
        *ROW,
        best_solution="solution",
        best_us="time_us",
        best_status="status",
        tflops=pl.col("flops") / pl.col("time_us") / 1e6,
        gb_per_s=pl.col("bytes_moved") / pl.col("time_us") / 1e3,
    )
    replaced = pl.col("best_solution") != pl.col("default_solution")
    note = (
        pl.when(pl.col("best_solution").is_not_null())
        .then(pl.when(~DEFAULT_IS_SOUND).then(pl.format("the default is {}", "default_status")))
        .when(pl.col("declined").is_not_null())
        .then("declined")
        .when(pl.col("default_solution").is_null() | DEFAULT_IS_SOUND)
        .then(pl.lit("not confirmed"))
        .otherwise(pl.lit("no solution was admitted"))
    )
    return (
        defaults.join(default, on=ROW, how="left")
        .join(winner, on=ROW, how="left")
        .with_columns(
            speedup=pl.when(replaced)
            .then(pl.col("default_us") / pl.col("best_us"))
            .when(~replaced)
            .then(1.0),
            saved_us=pl.when(DEFAULT_IS_SOUND).then(
                (pl.col("default_us") - pl.col("best_us")) * pl.col("calls")
            ),
            note=note,
        )
        .sort("position")
        .drop("position", "declined")
    )
