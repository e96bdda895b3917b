"""How a run's gate came out, for Snakemake's exit status and for the list of runs."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from kernelsweep.base.errors import DamagedError
from kernelsweep.store.manifest import MAIN
from kernelsweep.store.run import Run
from kernelsweep.store.versions import reading, write_json


@dataclass(frozen=True)
class GateEnding:
    text: str
    """What `compare` prints."""
    status: int
    is_gate: bool = True
    """Not for a comparison of unlike devices."""

    def write(self, run: Run) -> None:
        write_json(_path(run), asdict(self))

    @classmethod
    def read(cls, run: Run) -> Self | None:
        """None if it is missing or damaged."""
        with suppress(DamagedError), reading(_path(run)) as content:
            return cls(**content)
        return None

    @staticmethod
    def forget(run: Run) -> None:
        """It holds for one start of the workflow: the gate file may have changed by the next."""
        _path(run).unlink(missing_ok=True)


def _path(run: Run) -> Path:
    """Comparing a run of format 1 leaves its folder as that release wrote it."""
    is_ours = run.manifest(MAIN).exists()
    return run.folder / "logs" / "verdict.json" if is_ours else run.report / ".verdict.json"
