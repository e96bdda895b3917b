"""Our own selection table."""

import polars as pl

from kernelsweep.base.text import counted
from kernelsweep.exports.base import Export
from kernelsweep.exports.source import Source
from kernelsweep.exports.table_entries import table_of


def export(source: Source) -> Export:
    table = table_of(source.run, source.tables, source.label)
    notes = []
    for each in table.frame.libraries:
        if source.target and source.at_hand and each.spec.name in source.target.libraries:
            source.target.own_builds(each.spec.name, [each.spec.label], source.environment)
        solutions = table.entries[each.spec.label]["solution"]
        winners, unsound = solutions.count(), solutions.null_count()
        rest = f"; {counted(unsound, 'problem')} with no sound solution" * bool(unsound)
        notes.append(f"{each.spec.label}: {counted(winners, 'winner')}{rest}")

    settings = {pair for each in table.frame.libraries for pair in each.spec.env.items()}
    env = dict(sorted(settings))
    if len(env) < len(settings):
        notes.append("These libraries need different variables, so load one at a time.")
        env = {}
    labels = [each.spec.label for each in table.frame.libraries]
    best = source.tables.best.filter(pl.col("library").is_in(labels)).drop_nulls("best_solution")
    pinned = best.filter(pl.col("best_solution").ne_missing(pl.col("default_solution")))
    keys = set(pinned["problem"]), set(best["problem"])
    return Export(table.text(), notes, lambda problem: problem.key, *keys, env=env)
