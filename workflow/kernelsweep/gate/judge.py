"""The gate: comparing a run with its baseline, and measuring suspect rows again before failing."""

from kernelsweep.analysis.regression.comparison import Sides
from kernelsweep.analysis.regression.outcome import Comparison
from kernelsweep.analysis.tables import Results
from kernelsweep.analysis.undecodable import naming_undecodable
from kernelsweep.base.errors import BadInputError, DamagedError, RunError
from kernelsweep.base.terminal import say
from kernelsweep.base.text import counted, printable
from kernelsweep.gate.orders import order_for
from kernelsweep.gate.rerun import Order, measure_again
from kernelsweep.store.pairing import Pairing
from kernelsweep.store.run import Run
from kernelsweep.sweep.gate_file import GateFile

_PROBLEMS_PER_LOOK = 50


def stored_comparison(run: Run, tables: Results, *, settle: bool = False) -> Comparison | None:
    pairing = Pairing.recover(run)
    if not (pairing and pairing.baseline):
        return None
    return comparison_for(run, pairing, tables, settle=settle)


def comparison_for(run: Run, pairing: Pairing, tables: Results, *, settle: bool) -> Comparison:
    """A baseline that cannot be read is an obstacle, so that the report still says so."""
    gate_file = GateFile.load()
    try:
        if pairing.baseline is None:
            raise BadInputError(f"there is none; name one with: compare BASELINE {run.name}")
        with naming_undecodable(run, Run(pairing.baseline)):
            sides = Sides(run, pairing, tables)
    except BadInputError as error:
        # Damage names its run, which may be either.
        start = "" if isinstance(error, DamagedError) else "the baseline cannot be used: "
        return Comparison.impossible(pairing.baseline, run.name, gate_file.floor, f"{start}{error}")
    with naming_undecodable(run, sides.old.run):
        return _settled(sides, gate_file) if settle else sides.compare(gate_file)


def next_order(sides: Sides, comparison: Comparison) -> Order:
    problems = list(dict.fromkeys(each.cell.key.problem for each in comparison.suspects))
    chosen = set(problems[:_PROBLEMS_PER_LOOK])
    findings = [each for each in comparison.suspects if each.cell.key.problem in chosen]
    return order_for(sides, findings, sides.pairing.next_second_look(sides.run))


def _settled(sides: Sides, gate_file: GateFile) -> Comparison:
    """After second looks at the worst rows first, until one of them stays red or none is left."""
    comparison = sides.compare(gate_file)
    while comparison.suspects and not comparison.is_confirmed_red:
        left = len(comparison.suspects)
        try:
            order = next_order(sides, comparison)
            say(f"Measuring {counted(len({x.problem for x in order.tasks}), 'problem')} again.")
            measure_again(order)
        except RunError as error:
            say(printable(f"They cannot be measured again: {error}"))
            break
        comparison = sides.compare(gate_file)
        if len(comparison.suspects) >= left:
            break  # The look took no row off the list, and neither would another.
    return comparison
