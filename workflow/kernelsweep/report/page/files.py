"""The files that lie beside the page."""

from collections.abc import Collection

from kernelsweep.exports import FORMATS, TUNING_FORMATS
from kernelsweep.store.run import Run

_RESULTS = {
    "best.csv": "Each problem's best and default solution, with times and a command",
    "failures.csv": "Every failed check",
    "caveats.csv": "Every fault that needs another alpha or beta",
    "regressions.csv": "Every row of the comparison with the baseline",
    "regressions.md": "The comparison, for a pull request",
    "junit.xml": "The comparison, for a CI system",
    "history.csv": "Every time in the runs of this sweep",
    "upgrade.csv": "What became of each entry of the earlier tuning",
    "summary.txt": "The lines that ended the run",
    "exports.txt": "How to use each tuning file, and what it leaves out",
}


def files_of(run: Run) -> dict[str, str]:
    """By name, what each holds. Only those that are there, so that no link is broken."""
    found = {name: text for name, text in _RESULTS.items() if (run.report / name).exists()}
    for form in FORMATS.values():
        path = run.report / form.file_name
        # A format may have a file for each device.
        for each in (path, *sorted(run.report.glob(f"{path.stem}[0-9]*{path.suffix}"))):
            if each.exists():
                found[each.name] = f"The winners, for {form.reader}"
    return found


def exec_applies(name: str, files: Collection[str]) -> bool:
    """Whether `kernelsweep exec` has a way to this library's winners, given the run's files."""
    has_file = name in TUNING_FORMATS and FORMATS[TUNING_FORMATS[name]].file_name in files
    return has_file or name == "cublaslt"
