"""What a supervisor and its worker say to each other."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep.base.status import Protocol, Stage, Status
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.libraries.candidates import Candidates
from kernelsweep.ops.base import EXACT
from kernelsweep.store.checks import CHECKS

SCREEN_BOUNDS = "NaN"
"""It places tensors alike for every solution, so that they can be queued together."""
REPEAT_S = 0.1
"""How long a solution is launched again, once it has had the least number of repeats."""
WHOLE_UP_TO = 500
"""A space no larger than this is screened whole."""


@dataclass(frozen=True)
class Setup:
    """Sent first, and answered by an identity. With no library, only `GuardTest` is served."""

    device: DeviceInfo
    library: LibrarySpec | None
    seed: int = 0
    timeout_s: float = 10
    protocol: str = Protocol.ROTATING
    graphs: bool | None = None
    """Whether rounds must replay graphs, or must not. With None, they do where it helps."""


class Listing(NamedTuple):
    """Asks for the names of a problem's solutions, the default first."""

    problem: str
    solutions: str | tuple[str, ...]


class Exploring(Listing):
    """Asks what a search has to choose from, with `solutions` among it if they can be.

    The answer is an `Exploration`, or plain names where all are to be screened.
    """


class Exploration(NamedTuple):
    heuristic: list[str]
    candidates: Candidates


class Compiling(Listing):
    """Has `solutions` compiled side by side, which preparing would do one at a time."""


class Vetting(Listing):
    """Asks which of `solutions` fit the problem, and has them compiled."""


class Codes(Listing):
    """Asks for `Catalogue.codes` of `solutions`."""


class Load(NamedTuple):
    """Asks that solutions be prepared, and that the code of the `new` ones be loaded, unrun."""

    problem: str
    solutions: tuple[str, ...]
    new: tuple[str, ...]


class FirstCalls(NamedTuple):
    """Asks that each solution be launched, unjudged, so that its library loads or compiles it."""

    problem: str
    solutions: tuple[str, ...]


class Release(NamedTuple):
    """Asks the worker to give up its problem's memory. It answers with one for the next worker."""

    loaded_at: float = -math.inf
    """Another worker's: the clocks that it raised are still up for this one."""
    unthrottled: frozenset[tuple[str, str, int]] | None = None


class GuardTest(NamedTuple):
    """Asks for a read of the first or the last byte of a guarded buffer, or one further out."""

    back: bool
    outside: bool


class Step(NamedTuple):
    """Asks for an `Outcome` per solution. Only those that are timed in turns have several."""

    problem: str
    stage: Stage
    solutions: tuple[str, ...]
    probe: str
    init: str | None = None
    bounds_check: str | None = None
    round: int | None = None
    repeat_s: float = REPEAT_S
    checked: tuple[str, ...] = ()
    """The solutions whose timed launches are checked."""
    own_scalars: bool = False
    """The probe's tensors go with scalars of the problem's kind, instead of the probe's."""
    beside_others: bool = False
    """Other workers go on loading while this evaluation is timed."""


def screen_step(problem: str, solution: str) -> Step:
    """An evaluation: the exact check, and a short time."""
    return Step(problem, Stage.SCREEN, (solution,), EXACT, None, SCREEN_BOUNDS)


@dataclass
class Outcome:
    """The part of a record that a worker knows. `store.schema` describes the fields."""

    solution: str | None
    status: Status
    detail: str = ""
    max_error: float | None = None
    wrong_map: str | None = None
    workspace_bytes: int | None = None
    unguarded: str | None = None
    solution_index: int | None = None
    tile_m: int | None = None
    tile_n: int | None = None
    split_k: int | None = None
    solution_label: str | None = None
    pins: str | None = None
    time_us: float | None = None
    samples_us: list[float] | None = None
    host_us: float | None = None
    cpu_us: float | None = None
    waits: float | None = None
    calibration_us: float | None = None
    rotation_bytes: int | None = None
    core_mhz: float | None = None
    memory_mhz: float | None = None
    process: int | None = None
    """None if the worker died."""
    caveat: str | None = None
    checks: int = CHECKS


class Fault(NamedTuple):
    """A worker's last words."""

    status: Status
    detail: str


class Broken(NamedTuple):
    """The worker cannot go on, and no solution is to blame."""

    reason: str
    library_missing: bool = False
