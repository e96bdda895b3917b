"""The report stage: a run's analysis in, reports/<run>/ out."""

from dataclasses import replace

import polars as pl

from kernelsweep.analysis import coverage, ranking
from kernelsweep.analysis.history import history
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.tables import Tables
from kernelsweep.analysis.upgrade import upgrade
from kernelsweep.collector import collector_paused
from kernelsweep.driver.command import command
from kernelsweep.exports.outputs import write_exports
from kernelsweep.files import write_atomically
from kernelsweep.report.csv_text import slices, write_parts, write_table
from kernelsweep.report.findings import gather
from kernelsweep.report.page import Past, write_pages
from kernelsweep.report.regression_files import Digest, write_comparison
from kernelsweep.report.summary import summary
from kernelsweep.report.unexplored import budget_cautions
from kernelsweep.store.plan import Plan, Request
from kernelsweep.store.run import LATEST, REPORTS, Run

BEST_COLUMNS = [
    *("problem", "init", "library", "default_solution", "default_us", "best_solution", "best_us"),
    *("speedup", "calls", "saved_us", "tflops", "gb_per_s", "default_status", "best_status"),
    *("note", "command", *coverage.COLUMNS),
]
FAILURE_COLUMNS = [
    *("problem", "init", "bounds_check", "library", "solution", "status", "detail", "command"),
    *("is_default", "stage", "probe", "max_error"),
]


def build_report(run: Run, tables: Tables, comparison: Comparison | None = None) -> Digest | None:
    past = write_history(run, tables.best)
    digest = write_comparison(run, comparison)
    del comparison  # A large one is over a gigabyte.
    write_rest(run, tables, past, digest)
    return digest


@collector_paused()
def write_rest(run: Run, tables: Tables, past: Past, digest: Digest | None) -> None:
    """All but history.csv and the comparison's own files."""
    plan = Plan.read(run)
    tables = replace(tables, best=coverage.with_coverage(run, tables.best))
    findings = gather(tables, complete=plan.is_complete(run))
    findings.cautions.extend(budget_cautions(tables.best))
    best = (_with_commands(plan.request, part) for part in slices(tables.best))
    write_parts(run.report / "best.csv", best)
    write_table(run.report / "failures.csv", tables.failures.select(FAILURE_COLUMNS))
    upgraded = upgrade(run, plan.request, tables.best) if plan.request.kept else None
    (run.report / "upgrade.csv").unlink(missing_ok=True)
    if upgraded is not None:
        write_table(run.report / "upgrade.csv", upgraded)
    write_pages(run, plan.request, tables, findings, past, digest)
    write_exports(run, tables)
    write_atomically(run.summary, summary(run, tables, findings, digest, upgraded))
    if run.is_latest or not (REPORTS / LATEST).exists():
        run.mark_latest(REPORTS)


def _with_commands(request: Request, best: pl.DataFrame) -> pl.DataFrame:
    commands = [
        command(problem, request.commands[library], solution=solution, init=init)
        for problem, init, library, solution in best.select(
            *ranking.ROW, "best_solution"
        ).iter_rows()
    ]
    return best.with_columns(command=pl.Series(commands)).select(BEST_COLUMNS)


@collector_paused()
def write_history(run: Run, best: pl.DataFrame) -> Past:
    """In a large run the points are hundreds of megabytes, so they do not outlive this."""
    whole = history(run, best)
    write_table(run.report / "history.csv", whole.points)
    return Past.of(whole, run)
