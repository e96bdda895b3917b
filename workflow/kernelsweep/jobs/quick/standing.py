"""How one library stands on one problem after the screen and admission."""

from typing import NamedTuple

from kernelsweep.base.status import Record, Status, is_failure
from kernelsweep.tuner.evidence import Evidence


class Best(NamedTuple):
    time_us: float
    solution: str


class Standing:
    def __init__(self, *, allow_less_precise: bool) -> None:
        self._allow, self._evidence, self._default = allow_less_precise, Evidence(), ""
        self._ran: set[str | None] = set()
        self.failures: dict[str | None, Record] = {}
        """Each solution's first. None stands for the problem as a whole."""
        self.caveats: dict[str, Record] = {}
        """Each solution's first."""
        self.unseen = 0
        """The solutions that a search passed by."""
        self.declined = ""
        """The first reason that was given for not running something."""

    def add(self, record: Record) -> None:
        self._evidence.add(record)
        solution, status = record["solution"], Status(record["status"])
        if record["is_default"]:
            self._default = solution
        if status == Status.UNSUPPORTED:
            self.declined = self.declined or record["detail"]
        else:
            self._ran.add(solution)
        if record["caveat"]:
            self.caveats.setdefault(solution, record)
        if is_failure(record):
            self.failures.setdefault(solution, record)

    @property
    def ran(self) -> int:
        return len(self._ran)

    def is_less_precise(self, solution: str) -> bool:
        return self._evidence.standing(solution) == Status.LESS_PRECISE

    def best(self) -> Best | None:
        """The admitted solution that was fastest in the screen."""
        evidence = self._evidence
        return min(
            (
                Best(time_us, name)
                for name, (_, time_us) in evidence.screened.items()
                if time_us is not None
                and evidence.is_admitted(name, self._default, allow_less_precise=self._allow)
            ),
            default=None,
        )
