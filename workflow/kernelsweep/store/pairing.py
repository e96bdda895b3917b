"""What a run is compared with, and the second looks that were taken for that comparison."""

import time
from dataclasses import asdict, dataclass
from typing import Self

from kernelsweep.cache import digest
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.store.versions import reading, write_json

BASELINE_SIDE, RUN_SIDE = "baseline:", "run:"
"""They start the labels of a second look, which may hold two builds of one label."""
_ITSELF = "."
"""Not by name, so that a run's folder can be renamed."""


@dataclass(frozen=True)
class Pairing:
    baseline: str | None
    labels: tuple[str, str] | None = None
    """The baseline's and the run's. If None, each label is paired with itself."""
    floor: float | None = None
    """If it was given on the command line."""

    @classmethod
    def read(cls, run: Run) -> Self | None:
        if not run.pairing.exists():
            return None
        with reading(run.pairing) as content:
            content["labels"] = content["labels"] and tuple(content["labels"])
            content["baseline"] = (
                run.name if content["baseline"] == _ITSELF else content["baseline"]
            )
            return cls(**content)

    def write(self, run: Run) -> None:
        write_json(run.pairing, asdict(self) | {"baseline": self._stored_name(run)})

    def _stored_name(self, run: Run) -> str | None:
        return _ITSELF if self.baseline == run.name else self.baseline

    def _stem(self, run: Run) -> str:
        """Changes when either run measures more, which outdates a second look."""
        runs = Run(str(self.baseline)), run
        states = [(Plan.read(x).number, asdict(Description.read(x).environment)) for x in runs]
        return digest(self._stored_name(run), self.labels, states)

    def second_looks(self, run: Run) -> list[Run]:
        """The finished ones, oldest first."""
        plans = sorted((run.folder / "again").glob(f"{self._stem(run)}-*/plan.json"))
        return [Run(path.parent.name, path.parents[1]) for path in plans]

    def next_second_look(self, run: Run) -> Run:
        return unused_look(run, self._stem(run))


def unused_look(run: Run, stem: str) -> Run:
    return Run(f"{stem}-{time.time_ns()}", run.folder / "again")
