"""All that was found in one file."""

from collections import Counter
from dataclasses import dataclass, field

from kernelsweep.formats.base import Call
from kernelsweep.ops.base import Problem


@dataclass
class Imported:
    name: str
    formats: list[str] = field(default_factory=list)
    lines: int = 0
    """Those that gave a problem."""
    problems: dict[str, Problem] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)
    """Both by key, in the file's order."""
    libraries: list[str] = field(default_factory=list)
    results: list[Call] = field(default_factory=list)
    """The calls that have a solution or a time."""
    skipped: dict[str, list[int]] = field(default_factory=dict)
    """By reason: how many lines, and the first one's number."""
    notes: Counter[str] = field(default_factory=Counter)
    settings: dict[str, object] = field(default_factory=dict)
    """Top-level sweep keys that the file sets, such as `init`."""
    machine: dict[str, str] = field(default_factory=dict)
    """What a file of results says of its `model`, its `driver` and its library's `version`."""

    def add(self, *calls: Call) -> None:
        """Those of one line."""
        self.lines += 1
        for call in calls:
            key = call.problem.key
            self.problems.setdefault(key, call.problem)
            self.calls[key] += call.calls
            self.notes.update(call.notes)
            if call.library and call.library not in self.libraries:
                self.libraries.append(call.library)
            if call.solution is not None or call.time_us is not None:
                self.results.append(call)

    def skip(self, number: int, reason: str) -> None:
        self.skipped.setdefault(reason, [0, number])[0] += 1
