"""How much of a log a tuning covers, by the key that its consumer looks up."""

from contextlib import suppress

from kernelsweep.base.text import counted, text_table
from kernelsweep.exports.base import Export
from kernelsweep.importers.base import SkipError
from kernelsweep.importers.imported import Imported

_PICK, _DEFAULT, _UNCOVERED = "a pick", "a measured default", "not covered"
_MOST_LISTED = 5


def coverage(export: Export, log: Imported) -> list[str]:
    classes: dict[str, list[str]] = {_PICK: [], _DEFAULT: [], _UNCOVERED: []}
    for name, problem in log.problems.items():
        found = _UNCOVERED
        with suppress(SkipError):
            key = export.key_of(problem)
            found = _PICK if key in export.pinned else _DEFAULT if key in export.defaults else found
        classes[found].append(name)

    work = {name: problem.flops * log.calls[name] for name, problem in log.problems.items()}
    all_calls, all_work = sum(log.calls.values()) or 1, sum(work.values()) or 1

    def cells(names: list[str]) -> list[str]:
        calls = sum(log.calls[name] for name in names)
        share = sum(work[name] for name in names) / all_work
        return [f"{len(names):,}", f"{calls:,}", f"{calls / all_calls:.1%}", f"{share:.1%}"]

    header = [f"Coverage of {log.name}", "problems", "calls", "of calls", "of FLOPs"]
    rows = [[title, *cells(names)] for title, names in classes.items()]
    largest = sorted(classes[_UNCOVERED], key=lambda name: -work[name])[:_MOST_LISTED]
    rows += [[f"  {name}", "", *cells([name])[1:]] for name in largest]
    lines = text_table(header, rows, right=(1, 2, 3, 4)).splitlines()
    return lines + [
        f"Not counted: {counted(count, 'line')}, from line {first}: {reason}"
        for reason, (count, first) in log.skipped.items()
    ]
