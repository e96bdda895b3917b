"""The lead of a captured application's report: what tuning saves, and where the rest goes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep.analysis.forecast import Forecast, Share, forecast
from kernelsweep.base.text import counted, duration, text_table
from kernelsweep.exports.reach import deliverable
from kernelsweep.exports.source import Source
from kernelsweep.store.plan import DeviceTime

_MOST_KERNELS, _LONGEST_NAME = 5, 70
_UNLIKE = 1.5
"""Defaults that are this much slower or faster than in the application cast doubt on a forecast."""


class Part(NamedTuple):
    name: str
    device_us: float
    saved_us: float | None = None
    """None if it was not tuned."""
    is_kernel: bool = False
    """It is one of the other kernels, whose time is also in their sum."""


@dataclass(frozen=True)
class Lead:
    whole_us: float
    saved_us: float
    parts: list[Part]
    notes: list[str]

    @property
    def headline(self) -> str:
        verb = "saves" if self.saved_us >= 0 else "adds"
        return (
            f"Tuning {verb} {abs(self.saved_us) / self.whole_us:.1%} of the application's device "
            f"time: {duration(abs(self.saved_us))} of {duration(self.whole_us)}."
        )

    def lines(self) -> list[str]:
        rows = [
            [
                f"  {_short(part.name)}" if part.is_kernel else part.name,
                duration(part.device_us),
                f"{part.device_us / self.whole_us:.1%}",
                "" if part.saved_us is None else f"{part.saved_us / self.whole_us:.1%}",
            ]
            for part in self.parts
        ]
        table = text_table(["where it goes", "time", "share", "saved"], rows, (1, 2, 3))
        return [self.headline, *self.notes, "", table, ""]


def lead_of(times: DeviceTime, source: Source) -> Lead:
    names = {label: spec["name"] for label, spec in source.specs.items()}
    found = forecast(times, source.tables.best, source.tables.ranking, names, deliverable(source))
    saved_us = sum(each.saved_us for each in found.shares)
    return Lead(found.whole_us, saved_us, _parts(found), list(_notes(found)))


def _parts(found: Forecast) -> list[Part]:
    by_op: defaultdict[str, list[Share]] = defaultdict(list)
    for each in found.shares:
        by_op[f"{each.op} on {each.library}" if each.library else f"{each.op}, not measured"] += [
            each
        ]
    parts = [
        Part(
            f"{name} ({counted(len(own), 'problem')})",
            sum(each.device_us for each in own),
            sum(each.saved_us for each in own) if own[0].library else None,
        )
        for name, own in by_op.items()
    ]
    parts.sort(key=lambda part: -part.device_us)
    parts += [Part("problems that the sweep leaves out", found.left_out_us)]
    others = sorted(found.other_kernels.items(), key=lambda each: -each[1])
    parts += [Part(counted(len(others), "other kernel"), sum(found.other_kernels.values()))]
    parts += [Part(name, time_us, is_kernel=True) for name, time_us in others[:_MOST_KERNELS]]
    return [part for part in parts if part.device_us]


def _notes(found: Forecast) -> Iterator[str]:
    shares, whole_us = found.shares, found.whole_us
    if wrong := [each for each in shares if each.replaces_wrong]:
        cost = -sum(each.saved_us for each in wrong) / whole_us
        effect = f"{'costs' if cost > 0 else 'saves'} {abs(cost):.1%}"
        yield f"That includes replacing {counted(len(wrong), 'failing default')}, which {effect}."
    if throttled := [each for each in shares if each.is_throttled and each.saved_us > 0]:
        yield (
            f"{sum(each.saved_us for each in throttled) / whole_us:.1%} is saved in "
            f"{counted(len(throttled), 'problem')} that lowered the device's clock. At its power "
            "limit, an application can gain less from those, or nothing."
        )
    if further := [each for each in shares if each.further_us]:
        ops = ", ".join(dict.fromkeys(each.op for each in further))
        yield (
            f"Another {sum(each.further_us for each in further) / whole_us:.1%} needs a change to "
            f"the application, such as another library or back end ({ops})."
        )
    if missing_us := found.left_out_us + sum(x.device_us for x in shares if not x.library):
        yield (
            f"Problems with {missing_us / whole_us:.1%} of the time were not measured on the "
            "application's library, and count as unchanged."
        )
    if not found.other_kernels:
        yield "The sweep has no other_kernels, so the whole is only that of its problems."
    yield from _doubt([each for each in shares if each.default_us])


def _doubt(timed: Sequence[Share]) -> Iterator[str]:
    ratio = sum(x.default_us or 0 for x in timed) / sum(x.device_us for x in timed) if timed else 1
    if not 1 / _UNLIKE < ratio < _UNLIKE:
        yield (
            f"The defaults took {ratio:.2g} times as long here as in the application, so this "
            "forecast is rough. Was it captured on another device, or with other settings?"
        )


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
