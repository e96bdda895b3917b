"""How an op is put to MIOpen, which chooses the kernel itself and does not name it.

The module of each family of ops has a function for each op, under the op's name.
"""

import pkgutil

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.libraries.base import Catalogue, Solution
from kernelsweep.libraries.miopen import KIND
from kernelsweep.libraries.miopen.session import Session
from kernelsweep.ops import FAMILIES
from kernelsweep.ops.base import Problem

CHOSEN = "default"


class Chosen(Catalogue):
    def __init__(self, session: Session, problem: Problem) -> None:
        if problem.op not in KIND.ops:
            raise UnsupportedError(f"MIOpen has no {problem.op}")
        prepare = pkgutil.resolve_name(f"{__package__}.{FAMILIES[problem.op]}:{problem.op}")
        self.owned = session
        self._solution: Solution = prepare(session, problem)

    def heuristic(self) -> list[str]:
        return [CHOSEN]

    def prepare(self, name: str) -> Solution:
        if name != CHOSEN:
            raise UnsupportedError(f"MIOpen has only the solution {CHOSEN} for this op")
        return self._solution
