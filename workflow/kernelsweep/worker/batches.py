"""Which of a worker's requests it serves at once."""

import itertools
import time
from collections.abc import Iterator, Sequence

from kernelsweep.base.status import Stage
from kernelsweep.ops.base import EXACT
from kernelsweep.worker.batched_check import MOST_TOGETHER
from kernelsweep.worker.messages import SCREEN_BOUNDS, Step

_FIRST_SIZE = 8
# A batch's results are lost with its worker.
_LONGEST_S = 0.5


def _screened_problem(request: object) -> str | None:
    if not isinstance(request, Step):
        return None
    kind = request.stage, request.probe, request.init, request.bounds_check
    return request.problem if kind == (Stage.SCREEN, EXACT, None, SCREEN_BOUNDS) else None


class Batcher:
    def __init__(self, *, queues: bool) -> None:
        self._queues = queues
        self._problem, self._size = "", _FIRST_SIZE

    def groups(self, requests: Sequence[object]) -> Iterator[list[object]]:
        """The time until the next group is asked for is taken to be this one's."""
        for problem, run in itertools.groupby(requests, _screened_problem):
            if problem is None or not self._queues:
                yield from ([request] for request in run)
                continue
            if problem != self._problem:
                self._problem, self._size = problem, _FIRST_SIZE
            while group := list(itertools.islice(run, self._size)):
                start = time.monotonic()
                yield group
                fitting = int(len(group) * _LONGEST_S / max(1e-6, time.monotonic() - start))
                self._size = max(1, min(fitting, 4 * self._size, MOST_TOGETHER))
