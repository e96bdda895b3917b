"""The tables between the rules `analyse` and `report`, which outlast a start that is cut short."""

from kernelsweep.analysis.tables import analyse
from kernelsweep.analysis.undecodable import naming_undecodable
from kernelsweep.base.errors import DamagedError
from kernelsweep.base.terminal import say
from kernelsweep.store.manifest import Stamp, require_stamp, stamp_of
from kernelsweep.store.run import Run
from kernelsweep.store.verify import verify
from kernelsweep.store.versions import reading, write_json

_LIST = "files.json"


def write_analysis(run: Run) -> None:
    verify(run).require_measurements()
    with naming_undecodable(run):
        analyse(run).write(run.analysis)
    stamps = {path.name: stamp_of(path) for path in sorted(run.analysis.glob("*.parquet"))}
    write_json(run.analysis / _LIST, {"files": stamps})


def renew_analysis(run: Run) -> None:
    """Make the tables again from the records unless all are as they were written."""
    try:
        with reading(run.analysis / _LIST) as content:
            for name, stamp in content["files"].items():
                require_stamp(run.analysis / name, Stamp(*stamp))
    except (DamagedError, FileNotFoundError) as error:
        say(f"The analysis is made again: {error}")
        write_analysis(run)
