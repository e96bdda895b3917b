"""Whether an earlier tuning's solution still holds, which spares its problem a search."""

import math
import statistics

from kernelsweep.base.margins import FALSE_WIN_RATE, LEAST_GAIN
from kernelsweep.store.shard import THE_DEFAULT
from kernelsweep.tuner.problem_tuner import ProblemTuner


def holds(tuner: ProblemTuner, kept: str) -> bool:
    """After its rounds: it is still there, still right, and ahead of a sound default."""
    default = tuner.default
    if default is None:
        return True  # The library declined the problem, so there is nothing to search.
    name = default if kept == THE_DEFAULT else kept
    if not tuner.is_admitted(name) or name in tuner.evidence.untimeable:
        return False
    if name == default or not tuner.is_admitted(default):
        return True
    for rounds in tuner.evidence.times.values():
        latest = [rounds[number] for number in sorted(rounds)[-tuner.method.rounds :]]
        pairs = [(each[default], each[name]) for each in latest if {default, name} <= each.keys()]
        if len(pairs) > 1 and _is_ahead([math.log(max(a, 1e-3) / max(b, 1e-3)) for a, b in pairs]):
            return True
    return False


def _is_ahead(gains: list[float]) -> bool:
    from scipy.special import stdtrit  # Late: only a run that keeps solutions pays for it.

    error = statistics.stdev(gains) / math.sqrt(len(gains))
    critical = float(stdtrit(len(gains) - 1, 1 - FALSE_WIN_RATE))
    return statistics.fmean(gains) > critical * error + math.log1p(LEAST_GAIN)
