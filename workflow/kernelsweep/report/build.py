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
from kernelsweep.report.csv_text import write_table
from kernelsweep.report.findings import Findings, gather
from kernelsweep.report.junit import junit
from kernelsweep.report.page import write_pages
from kernelsweep.report.regression_rows import regression_rows, regression_table
from kernelsweep.report.regression_text import markdown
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


@collector_paused()
def build_report(run: Run, tables: Tables, comparison: Comparison | None = None) -> None:
    plan = Plan.read(run)
    tables = replace(tables, best=coverage.with_coverage(run, tables.best))
    findings = gather(tables, complete=plan.is_complete(run))
    findings.cautions.extend(budget_cautions(tables.best))
    _write_best(run, plan.request, tables.best)
    write_table(run.report / "failures.csv", tables.failures.select(FAILURE_COLUMNS))
    upgraded = upgrade(run, plan.request, tables.best) if plan.request.kept else None
    (run.report / "upgrade.csv").unlink(missing_ok=True)
    if upgraded is not None:
        write_table(run.report / "upgrade.csv", upgraded)
    _write_changes_and_pages(run, plan.request, tables, findings, comparison)
    write_exports(run, tables)
    write_atomically(run.summary, summary(run, tables, findings, comparison, upgraded))
    if run.is_latest or not (REPORTS / LATEST).exists():
        run.mark_latest(REPORTS)


def _write_best(run: Run, request: Request, best: pl.DataFrame) -> None:
    commands = [
        command(problem, request.commands[library], solution=solution, init=init)
        for problem, init, library, solution in best.select(
            *ranking.ROW, "best_solution"
        ).iter_rows()
    ]
    table = best.with_columns(command=pl.Series(commands)).select(BEST_COLUMNS)
    write_table(run.report / "best.csv", table)


def _write_changes_and_pages(
    run: Run, request: Request, tables: Tables, findings: Findings, comparison: Comparison | None
) -> None:
    """In a large run each step's data is hundreds of megabytes, so none outlives its use."""
    past = history(run, tables.best)
    write_table(run.report / "history.csv", past.points)
    rows = regression_rows(comparison.findings if comparison else [])
    write_table(run.report / "regressions.csv", regression_table(rows))
    write_atomically(run.report / "regressions.md", markdown(comparison, rows))
    write_atomically(run.report / "junit.xml", junit(comparison, rows))
    write_pages(run, request, tables, findings, past, comparison, rows)
