"""The few lines that end a run in the terminal."""

import re
from collections.abc import Mapping

import polars as pl

from kernelsweep.analysis.forecast import LEAVES_OUT_REORDERS
from kernelsweep.analysis.results import Tables
from kernelsweep.base.bundle import ready_sweeps
from kernelsweep.base.status import FAILURES
from kernelsweep.base.terminal import RED
from kernelsweep.base.text import and_more, counted, duration, printable, shortened, text_table
from kernelsweep.libraries import kind_of
from kernelsweep.libraries.base import LibraryKind
from kernelsweep.report.findings import MOST_LISTED, REORDERS_NOTE, Findings, Row
from kernelsweep.report.kernel_summary import kernel_summary
from kernelsweep.report.page.files import exec_applies, files_of
from kernelsweep.report.regression_files import ComparisonSummary
from kernelsweep.report.verdict import IS_UNSUPPORTED, verdict_of
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.store.shard import library_specs

_MOST_ROWS, _MOST_REASONS, _MOST_DETAIL_LINES, _LONGEST = 12, 8, 20, 300
_IS_OWN_OP = pl.col("problem").str.contains(r"(?i)^\S+\.py( |$)")


def summary(
    run: Run,
    tables: Tables,
    findings: Findings,
    comparison: ComparisonSummary | None,
    upgraded: pl.DataFrame | None,
) -> str:
    """A gate prints its own verdict in place of all from the line that gives this one."""
    is_worse = comparison and comparison.ending.status == RED
    worse_than = comparison.baseline if comparison and is_worse else None
    complete = Plan.outline(run).is_complete(run)
    verdict = verdict_of(tables, complete=complete, worse_than=worse_than)
    specs = library_specs(run, tables.best["library"].unique().to_list())
    names = {label: spec["name"] for label, spec in specs.items()}
    kinds = {label: kind_of(name) for label, name in names.items()}
    own = kernel_summary(run, tables, kinds)
    sections = [
        [*(findings.lead.lines() if findings.lead else []), *(own or _table(tables.best))],
        _table(_left_to_vendors(tables.best, kinds)) if own else [],
        list(map(printable, findings.cautions)),
        _unsupported(tables.best),
        _failures(findings),
        _caveats(findings),
        [] if upgraded is None else [_upgrade(upgraded)],
        [printable(run.verdict_start + verdict.text)],
        comparison.summary_lines if comparison else [],
        [
            f"Report: {run.report / 'index.html'} (with best.csv and failures.csv)",
            *_next_steps(run, tables, findings, names, is_worse=bool(is_worse)),
        ],
    ]
    return "".join("\n" + "\n".join(lines) + "\n" for lines in sections if lines)


def _next_steps(
    run: Run, tables: Tables, findings: Findings, names: Mapping[str, str], *, is_worse: bool
) -> list[str]:
    steps = {}
    if findings.failure_groups:
        steps["Repeat the first failure"] = findings.failure_groups[0]["examples"][0]["command"]
    if is_worse:
        steps["Judge it as a gate"] = f"kernelsweep compare {run.name}"
    replaced = tables.best.filter(pl.col("best_solution") != pl.col("default_solution"))
    labels, files = replaced["library"].unique().to_list(), files_of(run)
    if any(exec_applies(names[x], files) for x in labels if x in names):
        steps["Run on the winners"] = f"kernelsweep exec {run.name} -- COMMAND"
    if Description.read(run).sweep in ready_sweeps():
        steps["List sweeps to copy"] = "kernelsweep init"
        steps["Measure your own shapes"] = "kernelsweep run my-sweep.yaml"
    sql = f"SELECT library, status, count(*) FROM records WHERE run = '{run.name}' GROUP BY ALL"
    steps["Ask in SQL"] = f'kernelsweep query "{sql}"'
    width = max(map(len, steps)) + 1
    return ["Next:", *(printable(f"  {f'{why}:':{width}} {x}") for why, x in steps.items())]


def _unsupported(best: pl.DataFrame) -> list[str]:
    """Reasons that differ only in their numbers count as one."""
    rows = best.with_columns(nowhere=IS_UNSUPPORTED.all().over("problem")).filter(IS_UNSUPPORTED)
    if rows.is_empty():
        return []
    nowhere, total = rows.filter("nowhere")["problem"].n_unique(), best["problem"].n_unique()
    counts = [f"{_are(nowhere)} unsupported by every library"] * bool(nowhere)
    if somewhere := rows["problem"].n_unique() - nowhere:
        counts.append(f"{_are(somewhere)} unsupported by some library or with some data")
    lines = [f"Of {counted(total, 'problem')}, {', and '.join(counts)}:"]
    reasons = (
        rows.with_columns(kind=pl.col("note").str.replace_all(r"\b\d[\d,.]*", "0"))
        .group_by("kind", maintain_order=True)
        .agg(
            pl.col("problem", "note").first(),
            pl.col("nowhere").any(),
            libraries=pl.col("library").unique(maintain_order=True).str.join(", "),
            count=pl.col("problem").n_unique(),
        )
        .sort("nowhere", "count", descending=True, maintain_order=True)
    )
    for each in reasons.head(_MOST_REASONS).iter_rows(named=True):
        which = each["problem"]
        if each["count"] > 1:
            which = f"{each['count']:,} problems, such as {which}"
        reason = shortened(each["note"].partition(": ")[2], _LONGEST)
        lines += [f"  {each['libraries']}: {which}", f"    {reason}"]
    if rest := reasons[_MOST_REASONS:].height:
        lines.append(f"  ... and {counted(rest, 'more reason')}, in the notes of best.csv")
    if rows.select((pl.col("nowhere") & _IS_OWN_OP).any()).item():
        advice = "list a Python function or a kernel file that takes it under `libraries`"
        lines.append(f"No vendor has an op of your own, so {advice}.")
    return list(map(printable, lines))


def _left_to_vendors(best: pl.DataFrame, kinds: Mapping[str, LibraryKind]) -> pl.DataFrame:
    """The rows of the problems that none of the user's own code takes."""
    is_own = pl.col("library").is_in([x for x in kinds if kinds[x].is_own])
    return best.filter(~(is_own & ~IS_UNSUPPORTED).any().over("problem"))


def _are(count: int) -> str:
    return "1 is" if count == 1 else f"{count:,} are"


def _table(best: pl.DataFrame) -> list[str]:
    best = best.filter(~IS_UNSUPPORTED)
    if best.is_empty():
        return []
    # One init mode of each problem and library, the rows that matter most.
    pairs = (
        best.with_row_index()
        .with_columns(pl.col("index").min().over("problem", "library"))
        .sort(pl.col("best_us").is_null(), -pl.col("saved_us"), maintain_order=True)
        .unique(["problem", "library"], keep="first", maintain_order=True)
    )
    picked = (
        pairs.head(_MOST_ROWS)
        .sort("index")
        .with_columns(marked=LEAVES_OUT_REORDERS & pl.col("speedup").is_not_null())
    )
    rows = [
        [
            row["problem"],
            row["library"],
            duration(row["default_us"]),
            duration(row["best_us"]),
            f"{row['speedup']:.2f}x{'*' * row['marked']}" if row["speedup"] else "-",
            _winner(row),
        ]
        for row in picked.iter_rows(named=True)
    ]
    header = ["problem", "library", "default", "best", "speedup", "best solution"]
    lines = [text_table(header, rows, (2, 3, 4))]
    lines += and_more(pairs.height - picked.height, "row", end=", in best.csv")
    return [*lines, REORDERS_NOTE] if picked["marked"].any() else lines


def _winner(row: Row) -> str:
    if not row["best_solution"]:
        return f"({_short(row['note'])})"
    if row["best_solution"] == row["default_solution"]:
        return "the default"
    # Such a winner can be slower than the default, which needs a reason.
    why = " (the default failed)" * (row["default_status"] in FAILURES)
    return f"{row['best_solution_label'] or row['best_solution']}{why}"


def _short(note: str) -> str:
    """The lines below the table give the reason in full."""
    return re.split("[:;]", note)[0]


def _upgrade(upgraded: pl.DataFrame) -> str:
    states = upgraded["state"].value_counts().sort("count", "state", descending=True).rows()
    counts = ", ".join(f"{count:,} {state}" for state, count in states)
    return f"Of the earlier tuning's entries: {counts}. upgrade.csv lists them."


def _failures(findings: Findings) -> list[str]:
    if not findings.failed_solutions:
        return []
    failed = counted(findings.failed_solutions, "solution")
    lines = [f"Failures: {failed}, {counted(findings.failed_defaults, 'default')} among them."]
    examples = [(group, each) for group in findings.failure_groups for each in group["examples"]]
    last: list[str] | None = None
    for group, each in examples[:MOST_LISTED]:
        lines.append(f"  {group['problem']}: {group['library']} {_name(each)} is {each['status']}")
        # A compiler's messages keep their lines, and the carets under them.
        detail = each["detail"].splitlines()[:_MOST_DETAIL_LINES]
        shown = [shortened(line, _LONGEST) for line in detail]
        lines += [f"    {line}" for line in (["(the same)"] if detail == last else shown)]
        last = detail
        if each["is_default"] and group["best_solution"]:
            lines.append(
                f"    use instead: {group['best_solution_label'] or group['best_solution']}"
            )
    if rest := findings.failed_solutions - len(examples[:MOST_LISTED]):
        lines.append(f"  ... and {rest:,} more, in failures.csv")
    return [printable(line) for line in lines]


def _name(row: Row) -> str:
    return f"{row['solution_label'] or row['solution'] or ''}{' (default)' * row['is_default']}"


def _caveats(findings: Findings) -> list[str]:
    if not findings.caveats:
        return []
    count = findings.caveat_count
    lines = [
        f"{counted(count, 'solution')} {'has' if count == 1 else 'have'} a caveat, "
        "which is no failure of the problem as it is asked:"
    ]
    for each in findings.caveats:
        name = f"{each['library']} {_name(each)}"
        lines += [f"  {each['problem']}: {name}", f"    is {each['caveat']}"]
    if rest := count - len(findings.caveats):
        lines.append(f"  ... and {rest:,} more, in caveats.csv")
    return [printable(line) for line in lines]
