"""The commands that read results: report, export and query."""

import sys
from pathlib import Path

import duckdb

from kernelsweep.analysis.database import connect
from kernelsweep.errors import BadInputError, unknown
from kernelsweep.files import write_atomically
from kernelsweep.report.csv_text import write_csv
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.terminal import say
from kernelsweep.text import counted, printable


def report_run(name: str) -> None:
    from kernelsweep.analysis.tables import analyse
    from kernelsweep.flow.gate import stored_comparison
    from kernelsweep.report.build import build_report

    run = Run.existing(name)
    build_report(run, analyse(run), stored_comparison(run))
    print(run.summary.read_text(), end="")


def export_run(name: str, form: str, output: Path | None, library: str | None) -> None:
    from kernelsweep.analysis.tables import analyse
    from kernelsweep.selection.export import table_of

    if form.lower() != "table":
        raise BadInputError(unknown("format", form, ["table"]))
    if output and output.is_dir():
        raise BadInputError(f"{output} is a folder; -o takes the name of a file")
    run = Run.existing(name)
    table = table_of(run, analyse(run), library)
    if output:
        write_atomically(output, table.text())
    else:
        sys.stdout.write(table.text())
    for each in table.libraries:
        winners = sum(entry.solution is not None for entry in each.entries)
        unsound = len(each.entries) - winners
        rest = f"; {counted(unsound, 'problem')} with no sound solution" * bool(unsound)
        say(printable(f"{each.spec.label}: {counted(winners, 'winner')}{rest}"))
    if not Plan.read(run).is_complete(run):
        say(f"Run {run.name} is not finished, so problems are missing.")


def print_query(sql: str) -> None:
    with connect(Run.all()) as database:
        try:
            relation = database.sql(sql)
            if relation is None:
                raise BadInputError("the query returns no table; try: SELECT * FROM records")
            rows = (
                row
                for batch in relation.arrow()
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            write_csv(sys.stdout, relation.columns, rows)
        except duckdb.Error as error:
            raise BadInputError(str(error)) from None
