"""`kernelsweep run --quick`: the verdict on a sweep's kernel files and Python functions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from kernelsweep.base.errors import BadInputError, RunError
from kernelsweep.base.status import Record, Status
from kernelsweep.base.text import and_more, duration, printable, shortened, text_table
from kernelsweep.cli.quick_json import print_document
from kernelsweep.jobs.quick_run import QuickRun, check_kernels
from kernelsweep.sweep.sweep import Sweep
from kernelsweep.tuner.summary import ProblemSummary, for_other_ops, never_ran

_MOST_ROWS, _MOST_FAILURES, _MOST_DETAIL_LINES, _LONGEST = 40, 4, 20, 300
_REASONS = (
    "it stores no run",
    "its times are provisional, and are neither judged nor exported",
    "it measures on this machine, without Snakemake",
)
"""For each group of options that `--quick` refuses."""


def run_quickly(file: str, refused: Sequence[Mapping[str, object]], *, as_json: bool) -> bool:
    """Whether no kernel is wrong. Raises `BadInputError` if none is, but some never ran."""
    try:
        for reason, options in zip(_REASONS, refused, strict=True):
            for name, value in options.items():
                if value not in (None, False, []):
                    raise BadInputError(f"--quick does not go with {name}: {reason}")
        run = check_kernels(Sweep.load(file))
    except (BadInputError, RunError, OSError) as error:
        if as_json:
            print_document(None, str(error))
        raise
    cause = _cause(run)
    if as_json:
        print_document(run, cause)
    else:
        print(*_table(run), *_caveat_lines(run), sep="\n", flush=True)
    if run.verdict == "error":
        raise BadInputError(cause)
    if run.verdict == "wrong" and not as_json:
        print(f"\n{cause}")
    return run.verdict != "wrong"


def _cause(run: QuickRun) -> str | None:
    """Of the verdicts `wrong` and `error`."""
    failures = [record for each in run.kernels.values() for record in each.failures]
    wrong = [record for record in failures if not never_ran(record)]
    if failures:
        return "\n".join(_failure_lines(wrong) + _failure_lines([*filter(never_ran, failures)]))
    if run.verdict == "error":
        reason = printable(_why_declined(next(iter(run.kernels.values()))))
        return f"no kernel could be checked on any problem: {reason}"
    return None


def _caveat_lines(run: QuickRun) -> list[str]:
    caveats = [
        x for each in run.kernels.values() for x in each.first_of_each(lambda x: x["caveat"])
    ]
    lines = [
        printable(f"Caveat: {x['problem']}: {x['library']} {x['solution']} is {x['caveat']}.")
        for x in caveats[:_MOST_FAILURES]
    ]
    return lines + and_more(len(caveats[_MOST_FAILURES:]), "caveat")


def _table(run: QuickRun) -> list[str]:
    hidden = for_other_ops({key: bool(_ran(each)) for key, each in run.kernels.items()})
    keys = [key for key in run.kernels if key not in hidden]
    # If some must be left out, not the wrong ones.
    shown = set(sorted(keys, key=lambda x: not run.kernels[x].failures)[:_MOST_ROWS])
    rows = [_row(run, *key) for key in keys if key in shown]
    header = ["problem", "kernel", "answer", "provisional time", "/ vendor", "best solution"]
    lines = [text_table(header, rows, (3,)), *and_more(len(keys) - len(rows), "row")]
    lines.append(
        f"Times are provisional: one short timing each on {run.device.model}. "
        "Without --quick they are confirmed and stored."
    )
    for label, figures in run.vendors.items():
        if sources := dict.fromkeys(figure.source for figure in figures.values()):
            lines.append(printable(f"The figures of {label} are from {' and '.join(sources)}."))
    unproved = (x for x in keys if run.kernels[x].verdict == "inconclusive")
    for problem, label in list(unproved)[:_MOST_FAILURES]:
        if best := run.kernels[problem, label].best:
            lines.append(printable(f"Inconclusive: {problem}: {label}: {best.detail}."))
    return lines if run.vendors else [*lines, "For the ratio, add `vendor` to the libraries."]


def _row(run: QuickRun, problem: str, label: str) -> list[str]:
    summary = run.kernels[problem, label]
    unseen = f" ({summary.unseen:,} not tried)" if summary.unseen else ""
    start = [problem, label, _answer(summary) + unseen]
    if not (best := summary.best):
        note = (
            "no solution was admitted"
            if summary.failures
            else shortened(_why_declined(summary), _LONGEST)
        )
        return [*start, "-", "-", f"({note})"]
    ratio = "-"
    if (vendor := run.fastest_vendor(problem)) and vendor[1].time_us:
        ratio = f"{(best.screen_us or 0) / vendor[1].time_us:.2f} {vendor[0]}"
    return [*start, duration(best.screen_us), ratio, str(best.solution)]


def _why_declined(summary: ProblemSummary) -> str:
    reasons = (x["detail"] for x in summary.records if x["status"] == Status.UNSUPPORTED)
    return next(filter(None, reasons), "")


def _ran(summary: ProblemSummary) -> int:
    return len(summary.first_of_each(lambda record: record["status"] != Status.UNSUPPORTED))


def _answer(summary: ProblemSummary) -> str:
    ran = _ran(summary)
    if summary.failures:
        statuses = dict.fromkeys(str(record["status"]) for record in summary.failures)
        return f"{', '.join(statuses).upper()}: {len(summary.failures)} of {ran}"
    if not summary.best:
        return "not admitted" if ran else "not run"
    return summary.verdict.replace("_", " ")


def _failure_lines(failures: list[Record]) -> list[str]:
    alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in failures:
        alike[record["library"], record["status"], record["detail"]].append(record)
    lines = []
    for first, *others in list(alike.values())[:_MOST_FAILURES]:
        name = " ".join(filter(None, [first["library"], first["solution"]]))
        more = f" (and {len(others):,} more like it)" if others else ""
        verdict = "cannot be run" if never_ran(first) else f"is {first['status']}"
        lines.append(f"{first['problem']}: {name} {verdict}{more}")
        # A compiler's messages keep their lines, and the carets under them.
        detail = first["detail"].splitlines()[:_MOST_DETAIL_LINES]
        lines += [f"  {shortened(x, _LONGEST)}" for x in detail]
        lines.append(f"  repeat it: {first['command']}")
    lines += and_more(sum(map(len, list(alike.values())[_MOST_FAILURES:])), "failure")
    return [printable(line) for line in lines]
