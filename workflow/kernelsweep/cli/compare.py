"""The compare command."""

from dataclasses import replace

from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.tables import Results
from kernelsweep.errors import BadInputError, unknown
from kernelsweep.flow.baseline import choose_pairing, require_like
from kernelsweep.flow.gate import comparison_for
from kernelsweep.report.build import build_report
from kernelsweep.store import locks
from kernelsweep.store.environment import Description
from kernelsweep.store.pairing import Pairing
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.sweep.gate_file import parse_floor
from kernelsweep.terminal import CANNOT_JUDGE, say
from kernelsweep.text import printable


def compare_runs(names: list[str], floor: str | None, *, unlike_devices: bool) -> int:
    if len(names) > 2:
        raise BadInputError("compare takes a baseline and a run, or a run alone")
    run, label = _side(names[-1])
    description = Description.read(run)
    if len(names) == 2:
        pairing = _pairing(*_side(names[0]), run, label)
    elif label:
        raise BadInputError(f"name the baseline too, as in: compare {run.name}:LABEL {names[0]}")
    else:
        pairing = choose_pairing(run, description)
    try:
        pairing = replace(pairing, floor=None if floor is None else parse_floor(floor))
    except ValueError as error:
        raise BadInputError(f"--floor: {error}") from None
    baseline = Run(pairing.baseline) if pairing.baseline else run
    if baseline.description.exists() and not unlike_devices:
        require_like(baseline, run, description)

    def settled(results: Results) -> Comparison:
        comparison = comparison_for(run, pairing, results, settle=True)
        pairing.write(run)
        return comparison

    try:
        with locks.take(f"compare-{run.name}", lambda: say("Waiting for another comparison.")):
            digest = build_report(run, settled)
    except OSError as error:
        say(printable(f"Cannot judge: {error}"))  # Status 1 would read as a regression.
        return CANNOT_JUDGE
    assert digest is not None
    print(digest.ending.text)
    return digest.ending.status


def _side(given: str) -> tuple[Run, str | None]:
    name, colon, label = given.partition(":")
    run = Run.existing(name)
    labels = Plan.read(run).request.libraries
    if colon and label not in labels:
        raise BadInputError(f"run {run.name}: {unknown('library', label, labels)}")
    return run, label or None


def _pairing(baseline: Run, old: str | None, run: Run, new: str | None) -> Pairing:
    def matching(side: Run, label: str) -> str:
        labels = Plan.read(side).request.libraries
        if label not in labels and len(labels) > 1:
            raise BadInputError(f"name a library of {side.name} too: one of {', '.join(labels)}")
        return label if label in labels else labels[0]

    labels = None
    if label := old or new:
        labels = old or matching(baseline, label), new or matching(run, label)
    if baseline == run and (labels is None or labels[0] == labels[1]):
        advice = f"name an earlier run, or two labels: {run.name}:old {run.name}:new"
        raise BadInputError(f"run {run.name} cannot be its own baseline; {advice}")
    return Pairing(baseline.name, labels)
