"""An axis: one value, a list, a range, or a list of those. It can be counted without expanding."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from kernelsweep.base.document import Document, Place
from kernelsweep.base.errors import unknown
from kernelsweep.base.values import parse_whole_number

RANGE_KEYS = ("start", "stop", "step", "times")


@dataclass(frozen=True)
class Axis:
    pieces: list[Collection[Any]]

    @property
    def count(self) -> int:
        """Repeats included."""
        return sum(map(len, self.pieces))

    def values(self) -> list[Any]:
        return list(dict.fromkeys(value for piece in self.pieces for value in piece))

    def __contains__(self, value: object) -> bool:
        # A range compares anything but an int with each of its members in turn.
        pieces = (p for p in self.pieces if isinstance(value, int) or not isinstance(p, range))
        return any(value in piece for piece in pieces)


def parse_at(document: Document, place: Place, parse: Callable[[Any], Any], value: object) -> Any:
    if value is None:
        document.fail(place, "has no value")
    try:
        return parse(value)
    except ValueError as error:
        document.fail(place, str(error))


def read_axis(
    document: Document,
    place: Place,
    value: object,
    parse: Callable[[Any], Any],
    *,
    takes_range: bool = False,
) -> Axis:
    singles: dict[Any, None] = {}
    ranges: list[Collection[int]] = []
    for inner, item in _flatten(document, place, value):
        if takes_range and isinstance(item, dict):
            ranges.append(_range(document, inner, item))
        else:
            singles[parse_at(document, inner, parse, item)] = None
    return Axis([singles, *ranges])


def _flatten(document: Document, place: Place, value: object) -> Iterator[tuple[Place, object]]:
    if not isinstance(value, list):
        yield place, value
        return
    if not value:
        document.fail(place, "the list is empty, which would leave nothing to run")
    for index, item in enumerate(value):
        yield from _flatten(document, (*place, index), item)


def _range(document: Document, place: Place, given: dict[str, object]) -> Collection[int]:
    for key in given:
        if key not in RANGE_KEYS:
            document.fail((*place, key), unknown("key", key, RANGE_KEYS))
    ends = {key: parse_at(document, (*place, key), parse_whole_number, given[key]) for key in given}
    if not {"start", "stop"} <= ends.keys() or {"step", "times"} <= ends.keys():
        document.fail(place, "a range has start, stop, and either step or times")
    start, stop = ends["start"], ends["stop"]
    if stop < start:
        document.fail(place, f"stop {stop} is below start {start}")
    if "times" not in ends:
        if ends.get("step") == 0:
            document.fail((*place, "step"), "a step of 0 never reaches stop")
        return range(start, stop + 1, ends.get("step", 1))
    if ends["times"] < 2 or start == 0:
        document.fail(place, "it never reaches stop: times must be 2 or more, and start 1 or more")
    values = [start]
    while values[-1] * ends["times"] <= stop:
        values.append(values[-1] * ends["times"])
    return values
