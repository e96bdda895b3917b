"""The report stage: a run's analysis in, reports/<run>/ out."""

import gc
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from kernelsweep.analysis import coverage, ranking
from kernelsweep.analysis.history import history
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.regression.sides import compared
from kernelsweep.analysis.tables import Results, Tables, analyse
from kernelsweep.analysis.undecodable import naming_undecodable
from kernelsweep.analysis.upgrade import upgrade
from kernelsweep.base.files import write_atomically
from kernelsweep.base.gc_pause import collector_paused
from kernelsweep.exports.outputs import write_exports
from kernelsweep.report.csv_text import slices, write_parts, write_table
from kernelsweep.report.findings import gather
from kernelsweep.report.page import Past, write_pages
from kernelsweep.report.regression_files import Digest, write_comparison
from kernelsweep.report.summary import summary
from kernelsweep.report.unexplored import budget_cautions
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import LATEST, REPORTS, Run
from kernelsweep.store.verify import verify
from kernelsweep.tuner.command import command, with_variables

BEST_COLUMNS = [
    *("problem", "init", "library", "default_solution", "default_us", "best_solution", "best_us"),
    *("speedup", "calls", "saved_us", "tflops", "gb_per_s", "default_status", "best_status"),
    *("note", "command", *coverage.COLUMNS, "caveat", "best_solution_label"),
]
FAILURE_COLUMNS = [
    *("problem", "init", "bounds_check", "library", "solution", "status", "detail", "command"),
    *("is_default", "stage", "probe", "max_error"),
]

Comparing = Callable[[Results], Comparison | None]


def build_report(run: Run, compare: Comparing = lambda _: None) -> Digest | None:
    """From the records, outside the workflow, whose own files it leaves alone."""
    verify(run).require_measurements()
    with tempfile.TemporaryDirectory() as scratch, naming_undecodable(run):
        analyse(run).write(Path(scratch))
        return report_analysis(run, Path(scratch), compare)


def report_analysis(run: Run, analysis: Path, compare: Comparing) -> Digest | None:
    """The history, the comparison and the whole tables are each large, so no two are held."""
    results = compared(Results.read(analysis))
    past = _write_history(run, results.best)
    digest = write_comparison(run, compare(results))
    del results
    gc.collect()  # It empties Python's free lists, whose entries pin the comparison's pages.
    _write_rest(run, Tables.read(analysis), past, digest)
    return digest


@collector_paused()
def _write_rest(run: Run, tables: Tables, past: Past, digest: Digest | None) -> None:
    """All but history.csv and the comparison's own files."""
    plan = Plan.read(run)
    tables = replace(tables, best=coverage.with_coverage(run, tables.best))
    findings = gather(tables, complete=plan.is_complete(run))
    findings.cautions.extend(budget_cautions(tables.best))
    identities = Description.read(run).environment.libraries
    options = {x: with_variables(text, identities[x]) for x, text in plan.request.commands.items()}
    best = (_with_commands(options, part) for part in slices(tables.best))
    write_parts(run.report / "best.csv", best)
    write_table(run.report / "failures.csv", tables.failures.select(FAILURE_COLUMNS))
    write_table(run.report / "caveats.csv", tables.caveats.select(*FAILURE_COLUMNS, "caveat"))
    upgraded = upgrade(run, plan.request, tables.best) if plan.request.kept else None
    (run.report / "upgrade.csv").unlink(missing_ok=True)
    if upgraded is not None:
        write_table(run.report / "upgrade.csv", upgraded)
    write_pages(run, plan.request, tables, findings, past, digest)
    write_exports(run, tables)
    write_atomically(run.summary, summary(run, tables, findings, digest, upgraded))
    if run.is_latest or not (REPORTS / LATEST).exists():
        run.mark_latest(REPORTS)


def _with_commands(options: Mapping[str, str], best: pl.DataFrame) -> pl.DataFrame:
    commands = [
        command(problem, options[library], solution=solution, init=init)
        for problem, init, library, solution in best.select(
            *ranking.ROW, "best_solution"
        ).iter_rows()
    ]
    return best.with_columns(command=pl.Series(commands)).select(BEST_COLUMNS)


@collector_paused()
def _write_history(run: Run, best: pl.DataFrame) -> Past:
    """In a large run the points are hundreds of megabytes, so they do not outlive this."""
    whole = history(run, best)
    write_table(run.report / "history.csv", whole.points)
    return Past.of(whole, run)
