"""The report stage: a run's analysis in, reports/<run>/ out."""

from dataclasses import replace

import polars as pl

from kernelsweep.analysis import coverage, ranking
from kernelsweep.analysis.history import history
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.tables import Tables
from kernelsweep.analysis.upgrade import upgrade
from kernelsweep.driver.command import command
from kernelsweep.exports.outputs import write_exports
from kernelsweep.files import write_atomically
from kernelsweep.report.csv_text import write_table
from kernelsweep.report.findings import gather
from kernelsweep.report.junit import junit
from kernelsweep.report.page import write_pages
from kernelsweep.report.regression_rows import RegressionRow, regression_rows
from kernelsweep.report.regression_text import markdown
from kernelsweep.report.summary import summary
from kernelsweep.report.unexplored import budget_cautions
from kernelsweep.store.plan import Plan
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


def build_report(run: Run, tables: Tables, comparison: Comparison | None = None) -> None:
    plan = Plan.read(run)
    tables = replace(tables, best=coverage.with_coverage(run, tables.best))
    findings = gather(tables, complete=plan.is_complete(run))
    findings.cautions.extend(budget_cautions(tables.best))
    commands = [
        command(problem, plan.request.commands[library], solution=solution, init=init)
        for problem, init, library, solution in tables.best.select(
            *ranking.ROW, "best_solution"
        ).rows()
    ]
    write_table(
        run.report / "best.csv",
        tables.best.with_columns(command=pl.Series(commands)).select(BEST_COLUMNS),
    )
    write_table(run.report / "failures.csv", tables.failures.select(FAILURE_COLUMNS))
    rows = regression_rows(comparison.findings if comparison else [])
    table = pl.DataFrame(rows, RegressionRow._fields, orient="row", infer_schema_length=None)
    write_table(run.report / "regressions.csv", table)
    write_atomically(run.report / "regressions.md", markdown(comparison))
    write_atomically(run.report / "junit.xml", junit(comparison))
    upgraded = upgrade(run, plan.request, tables.best) if plan.request.kept else None
    (run.report / "upgrade.csv").unlink(missing_ok=True)
    if upgraded is not None:
        write_table(run.report / "upgrade.csv", upgraded)
    past = history(run, tables.best)
    write_table(run.report / "history.csv", past.points)
    write_pages(run, plan.request, tables, findings, past, comparison)
    write_exports(run, tables)
    write_atomically(run.summary, summary(run, tables, findings, comparison, upgraded))
    if run.is_latest or not (REPORTS / LATEST).exists():
        run.mark_latest(REPORTS)
