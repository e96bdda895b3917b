"""The gate: comparing a run with its baseline, and measuring suspect rows again before failing."""

from kernelsweep.analysis.regression.comparison import Comparison, Sides
from kernelsweep.errors import BadInputError, RunError
from kernelsweep.flow.again import Order, measure_again
from kernelsweep.flow.orders import order_for
from kernelsweep.store.pairing import Pairing
from kernelsweep.store.run import Run
from kernelsweep.sweep.gate_file import GateFile
from kernelsweep.terminal import say
from kernelsweep.text import counted, printable

_PROBLEMS_PER_LOOK = 50


def stored_comparison(run: Run, *, settle: bool = False) -> Comparison | None:
    """For the report, which does not fail for want of its baseline."""
    pairing = Pairing.read(run)
    if not (pairing and pairing.baseline):
        return None
    gate_file = GateFile.load()
    try:
        return (
            settled_comparison(run, pairing) if settle else Sides(run, pairing).compare(gate_file)
        )
    except BadInputError as error:
        obstacle = f"the baseline cannot be used: {error}"
        return Comparison(pairing.baseline, run.name, gate_file.floor, obstacles=[obstacle])


def next_order(sides: Sides, comparison: Comparison) -> Order:
    problems = list(dict.fromkeys(each.cell.key.problem for each in comparison.suspects))
    chosen = set(problems[:_PROBLEMS_PER_LOOK])
    findings = [each for each in comparison.suspects if each.cell.key.problem in chosen]
    return order_for(sides, findings, sides.pairing.next_second_look(sides.run))


def settled_comparison(run: Run, pairing: Pairing) -> Comparison:
    """After second looks at the worst rows first, until one of them stays red or none is left."""
    sides, gate_file = Sides(run, pairing), GateFile.load()
    comparison = sides.compare(gate_file)
    while comparison.suspects and not comparison.is_confirmed_red:
        order, left = next_order(sides, comparison), len(comparison.suspects)
        say(f"Measuring {counted(len({task.problem for task in order.tasks}), 'problem')} again.")
        try:
            measure_again(order)
        except RunError as error:
            say(printable(f"They cannot be measured again: {error}"))
            break
        comparison = sides.compare(gate_file)
        if len(comparison.suspects) >= left:
            break  # The look took no row off the list, and neither would another.
    return comparison
