"""The rules' shell lines: `python -m kernelsweep.jobs JOB RUN LOG [SHARD]`. Not public."""

import functools
import sys
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import TextIO

from kernelsweep.base.terminal import plain_errors, say
from kernelsweep.store.run import Run


class _Tee(StringIO):
    """The user sees progress and errors as they come, and the log keeps them."""

    def __init__(self, terminal: TextIO, log: Path) -> None:
        super().__init__()
        self._terminal, self._log = terminal, log

    def write(self, text: str) -> int:
        with suppress(OSError), self._log.open("a") as file:
            file.write(text)
        with suppress(OSError):
            self._terminal.write(text)
            self._terminal.flush()
        return len(text)


def main(job: str, name: str, log: str, shard: str = "") -> None:
    with redirect_stderr(_Tee(sys.stderr, Path(log))), plain_errors():
        run = Run(name)
        # Imported by job: a GPU node may lack DuckDB and Polars.
        if job == "measure":
            from kernelsweep.jobs.shard_job import measure_shard

            measure_shard(run, shard, say)
        elif job == "analyse":
            from kernelsweep.jobs.analysis_job import write_analysis

            write_analysis(run)
        else:
            _report(run, settle=job == "settle")


def _report(run: Run, *, settle: bool) -> None:
    from kernelsweep.gate.judge import stored_comparison
    from kernelsweep.jobs.analysis_job import renew_analysis
    from kernelsweep.report.build import report_analysis

    renew_analysis(run)
    compare = functools.partial(stored_comparison, run, settle=settle)
    digest = report_analysis(run, run.analysis, compare)
    if digest and settle:
        digest.ending.write(run)


if __name__ == "__main__":
    main(*sys.argv[1:])
