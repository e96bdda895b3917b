"""`kernelsweep select`: a table's answer for one problem."""

import json
import os
from pathlib import Path

from kernelsweep.base.text import printable
from kernelsweep.ops import problem_from_key
from kernelsweep.selection.api import load_table
from kernelsweep.selection.table_file import TableFile


def print_pick(path: Path, problem: str, library: str | None, *, as_json: bool) -> None:
    key = problem_from_key(problem).key
    parts = TableFile.read(path).narrowed(library)
    if len(parts) == 1:
        os.environ.update(parts[0].spec.env)  # As its workers had it.
    with load_table(path, library=library) as table:
        pick = table.prepare(key)
    if as_json:
        print(json.dumps({"problem": key, **pick._asdict()}))
        return
    reasons = {
        "exact": "exact: measured and checked for this problem",
        "guess": f"guess, unchecked: measured for {pick.measured_on}",
        "default": "default, unchecked: nothing that was measured nearby promises to beat it",
    }
    print(printable(f"{pick.library} {pick.solution}"))
    print(printable(reasons[pick.source]))
