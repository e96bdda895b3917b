"""The commands that read results: report, export and query."""

import sys

import duckdb

from kernelsweep.analysis.database import connect
from kernelsweep.errors import BadInputError
from kernelsweep.report.csv_text import write_csv
from kernelsweep.store.run import Run


def report_run(name: str) -> None:
    from kernelsweep.flow.gate import stored_comparison
    from kernelsweep.report.build import build_report

    run = Run.existing(name)
    build_report(run, lambda results: stored_comparison(run, results))
    print(run.summary.read_text(), end="")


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
