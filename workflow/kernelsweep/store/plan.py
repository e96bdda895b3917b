"""What the sweep last asked of a run. Reports cover just these problems and libraries."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from kernelsweep.store.run import Run
from kernelsweep.store.shard import Method
from kernelsweep.store.versions import read_json, write_json


@dataclass(frozen=True)
class Request:
    method: Method
    libraries: list[str]
    case_lists: list[list[list[str]]]
    problems: list[list[Any]]
    """Each a key, its calls, and an index into `case_lists`."""
    commands: Mapping[str, str]
    """By label, the options of `kernelsweep driver` that select the library."""

    @property
    def cases(self) -> int:
        return sum(len(self.case_lists[index]) for _, _, index in self.problems)


@dataclass(frozen=True)
class Plan:
    number: int
    """Goes up with every change, and names the file that Snakemake makes when all is measured."""
    shards: list[str]
    request: Request

    def marker(self, run: Run) -> Path:
        return run.folder / "done" / f"plan-{self.number}"

    def is_complete(self, run: Run) -> bool:
        return all(map(run.is_finished, self.shards))

    @classmethod
    def read(cls, run: Run) -> Self:
        content = read_json(run.plan)
        request = content["request"] | {"method": Method.from_json(content["request"]["method"])}
        return cls(content["number"], content["shards"], Request(**request))

    def write(self, run: Run) -> None:
        request = vars(self.request) | {"method": asdict(self.request.method)}
        write_json(run.plan, {"number": self.number, "shards": self.shards, "request": request})
