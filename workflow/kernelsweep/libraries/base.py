"""The library interface: list solutions, name the default, and prepare one from its name.

Any method may raise `UnsupportedError` or `LibraryError`.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.base import Device, Launch
from kernelsweep.libraries.candidates import Candidates
from kernelsweep.ops.base import Problem, Scalars

WORKSPACE = "workspace"
Addresses = Mapping[str, int]
"""By tensor name, and `WORKSPACE`."""
FROM_ROCM = "install it from ROCm, set ROCM_PATH, or give its path"
LIBRARY_SHARE = 0.25
"""Of a GPU's memory, what the checks leave for a library's own allocations."""

# Whole words, since EPILOGUE and CATALOG do change what a library does.
_ONLY_LOGGING = re.compile(
    r"(?:^|_)(?:LOG(?:S|GING|GER|INFO|WARN|ERR|DEST|LEVEL|FILE)?|VERBOSE)(?:_|$)"
)


@dataclass(frozen=True)
class LibrarySpec:
    """A sweep's entry under `libraries`, with paths made absolute."""

    name: str
    label: str
    path: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)


class Tile(NamedTuple):
    """What one block computes: m x n elements of D, over one of `split_k` parts of K."""

    m: int
    n: int
    split_k: int = 1


@dataclass(frozen=True)
class Collected:
    """A launch that leaves its `Solution.unguarded` outputs in the library's own memory."""

    launch: Launch
    collect: Launch
    """Queues their copy into our buffers. It is not timed."""

    def __call__(self) -> object:
        return self.launch()


def in_turn(launches: Sequence[Launch]) -> Launch:
    def launch() -> None:
        for each in launches:
            each()

    return launches[0] if len(launches) == 1 else launch


def collect(launch: Launch) -> None:
    if isinstance(launch, Collected):
        launch.collect()


@dataclass(frozen=True)
class Solution:
    bind: Callable[[Addresses, Scalars], Launch]
    """Does all that can be done ahead, so that only the library's own call is timed."""
    workspace: int = 0
    alignment: Mapping[str, int] = field(default_factory=dict)
    """In bytes, for the tensors that need more than their element's."""
    capturable: bool = True
    index: int | None = None
    tile: Tile | None = None
    unguarded: tuple[str, ...] = ()
    """Outputs that it computes in its own memory, where no bounds check sees a stray write."""
    label: str | None = None
    """For reading, where the name is long or says nothing. `prepare` takes it for the name."""
    guarded: Callable[[Launch, str], Launch] | None = None
    """If it allocates memory itself: a bound launch as it is checked in a bounds mode."""
    compiles: bool = False
    """A call may compile, which a sweep's `timeout_s` does not cover."""
    pins: Callable[[], str | None] | None = None
    """After a launch: what an application needs in order to run it, as JSON."""
    capture: Callable[[Sequence[Launch]], Launch | None] | None = None
    """In place of `Device.capture`, if its launches allocate memory and leave results in it."""

    @property
    def allocates(self) -> bool:
        """If so, each bound launch may hold the outputs of its last call."""
        return bool(self.guarded or self.capture)


class Catalogue(ABC):
    """A library's solutions for one problem."""

    @abstractmethod
    def heuristic(self) -> list[str]:
        """The library's own short list. The first is its default; there is at least one."""

    def all(self) -> list[str]:
        return self.heuristic()

    def promising(self) -> list[str]:
        """What `search` draws from: `all`, less any that the library expects to decline."""
        return self.all()

    def candidates(self, asked: Sequence[str]) -> Candidates | None:
        """The same with their structure, and any of `asked` that may be solutions.

        None if there are only names to go on. Then `search` races all that are promising.
        """
        return None

    def vet(self, names: Sequence[str]) -> list[str]:
        """Those of these candidates that fit the problem."""
        return list(names)

    def codes(self, names: Sequence[str]) -> list[str] | None:
        """The code that each one's first call loads, even under capture, if that is expensive."""
        return None

    def compile(self, names: Sequence[str]) -> Iterator[None]:
        """Do for many at once what `prepare` would do for each, and yield as each is done."""
        return iter(())

    @abstractmethod
    def prepare(self, name: str) -> Solution: ...

    def describe(self, address: int) -> str | None:
        """Where an address lies, if it is near memory that a solution allocated for itself."""
        return None

    @cached_property
    def owned(self) -> ExitStack:
        """What the solutions hold."""
        return ExitStack()

    def close(self) -> None:
        self.owned.close()


def prepare_within(catalogue: Catalogue, name: str, workspace_limit: int) -> Solution:
    solution = catalogue.prepare(name)
    if solution.workspace > workspace_limit:
        limit = f"the limit is {workspace_limit:,}"
        raise UnsupportedError(f"needs {solution.workspace:,} bytes of workspace; {limit}")
    return solution


class Library(ABC):
    """Lives in a worker of its own, which was started with the spec's `env`."""

    uses_host_blas = False
    """If so, references must be computed without NumPy's BLAS."""
    variables: ClassVar[tuple[str, ...]] = ()
    """Prefixes of the environment variables that change what the library does."""

    version: str
    build: str
    """A digest of the code, since builds under test often share a version."""

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        self.spec, self.device = spec, device

    @abstractmethod
    def open(self, problem: Problem) -> Catalogue: ...

    def forget_state(self) -> None:  # noqa: B027
        """After a wrong solution, on an idle device: drop what it may have left for later ones."""

    def identity(self) -> dict[str, str]:
        """If any of this changes, earlier records no longer describe the library."""
        variables = {
            name: value
            for name, value in sorted(os.environ.items())
            if name.startswith(self.variables) and not _ONLY_LOGGING.search(name)
        }
        # Records that were judged by one admission must not meet those of the other.
        admission = {key: x for key, x in self.spec.options.items() if key == "admission"}
        code = {"version": self.version, "build": self.build}
        return {**code, **admission, **variables, **self.spec.env}


@dataclass(frozen=True)
class LibraryKind:
    """What a library states of itself, which must be known without loading it."""

    library: type[Library] | str
    """Text is its place, as `module:name`, so that only the worker that runs it imports it."""
    ops: Collection[str]
    devices: tuple[str, ...] = ("hip", "cuda", "cpu")
    how_to_get: str = ""
    takes_path: bool = False
    """A sweep may name the shared library to load."""
    entry: str = "kernelsweep.libraries.entries:NamedEntry"
    """The place of the `LibraryEntry` with its keys in a sweep. Workers do not import pydantic."""
    from_file: bool = False
    """A sweep gives it as `NAME: FILE`, and not by its name alone."""
    is_own: bool = False
    """It runs the user's own code."""
    wraps: bool = False
    """It runs the solutions of another library, which its option `library` names."""
    uses_pytorch: bool = False
    """On AMD, its worker must then load the HIP runtime that PyTorch brings."""
    compiles: bool = False
    """It compiles or loads its kernels at their first use, which can take a minute."""
    host_bound_settings: Sequence[str] = ()
    """The values of `solutions` under which a GPU would mostly wait for its host. Several problems
    are then screened side by side, and their solutions' calls must be safe to capture."""
    self_test: Sequence[str] = ()
    """Small problems that `doctor` tries on it beside the usual ones."""
    usual_for: Callable[[str], bool] | None = None
    """The ops for which it runs when a sweep names no library, if they are not just `ops`."""
    solutions: Callable[[LibrarySpec], Collection[str] | None] = lambda spec: None
    """Their names, if they are the same for every problem."""
    most_solutions: int | None = None
    unstable_names: str | None = r"default|index_-?\d+|.*#\d+"
    """A pattern of the names that may mean another solution in another build: an index, a default
    that is not named, or `#N` after a name that several solutions share."""
    renamed: Sequence[tuple[str, str]] = ()
    """Pairs of prefixes under which two of its releases name the same solutions."""
