"""The device interface: memory, guard pages, inspection and a clock. Addresses are plain ints."""

import ctypes
import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from kernelsweep.base.status import Guard
from kernelsweep.data.dtypes import Array, DType
from kernelsweep.data.recipes import Recipe
from kernelsweep.data.tensor import Tensor

Source = Callable[[], str]
"""Makes the text of some of our own GPU kernels."""
Launch = Callable[[], object]
"""Queues work on the device's stream. It need not wait for it."""

GUARD_BYTES = 2**26
"""Address space left unmapped on each side of a guarded buffer: 2,000 columns of a large matrix."""


@dataclass(frozen=True)
class DeviceInfo:
    kind: str
    index: int
    """Among the devices that this process may see."""
    id: str
    """The same for one physical device in every process, whatever its index."""
    model: str
    driver: str
    memory_bytes: int
    cache_bytes: int
    """Of the last level."""
    guard: Guard = Guard.PAGES


@dataclass(frozen=True)
class Buffer:
    address: int
    nbytes: int
    free: Callable[[], None]


class Comparison(NamedTuple):
    """An output's image against the images of an `Expected`."""

    address: int
    dtype: DType
    span: int
    reference: int
    low: int
    high: int
    claims: int
    mask: int = 0
    """If not 0, receives a byte per element: 1 where it breaks its claim."""

    def piece(self, start: int, span: int) -> "Comparison":
        """Of at most `span` elements from `start` on. Its mask starts where this one's does."""
        got, reference, low, high = (
            image + start * self.dtype.size
            for image in (self.address, self.reference, self.low, self.high)
        )
        span, claims = min(span, self.span - start), self.claims + start
        return Comparison(got, self.dtype, span, reference, low, high, claims, self.mask)


class Tally(NamedTuple):
    wrong: int
    gaps_written: int
    error: float
    """The largest distance from the reference among the finite elements that are claimed."""


class Unchanged(NamedTuple):
    """Bytes that must equal those at `original`, or `byte` if that is 0."""

    address: int
    nbytes: int
    original: int = 0
    byte: int = 0


class Sample(NamedTuple):
    """Totals over the launches that were timed together."""

    time_us: float
    host_us: float
    cpu_us: float | None = None
    device_only: bool = False
    """All was queued before the device began, so no work of the host is in `time_us`."""
    waits: float | None = None
    """How often the calling thread slept. Its `cpu_us` leaves that time out."""


class Clocks(NamedTuple):
    core_mhz: float | None = None
    memory_mhz: float | None = None


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pointers_to(arguments: Sequence[bytes]) -> ctypes.Array[ctypes.c_void_p]:
    """A kernel's arguments as C's `void **`. The array keeps its targets alive."""
    # One buffer for all, since timing binds each solution to as many as 512 copies.
    padded = [each.ljust(round_up(len(each) or 1, 32), b"\0") for each in arguments]
    values = ctypes.create_string_buffer(b"".join(padded), 32 + sum(map(len, padded)))
    addresses = itertools.accumulate(map(len, padded), initial=ctypes.addressof(values))
    pointers = (ctypes.c_void_p * len(padded))(*itertools.islice(addresses, len(padded)))
    vars(pointers)["targets"] = values
    return pointers


class Device(ABC):
    """Allocations raise `MemoryError`; any call may raise `DeviceFaultError`."""

    is_host: ClassVar[bool]
    """Solutions run on the processor and in the memory that the checks also use."""
    warm_up_s: ClassVar[float]
    """How long a load must last before the clocks are steady."""
    rewarm_s: ClassVar[float] = math.inf
    """What is enough for a light load, while the clocks are still up from the last one."""
    can_batch: ClassVar[bool] = False
    """It has `queue_inspection`, so that many checked launches need only one wait."""
    most_processes: ClassVar[int] = 6
    """That may have it open. An AMD GPU has address spaces for about eight, and time-slices any
    more. A reference may take one."""
    can_round: ClassVar[bool] = False
    """Where its guard pages fail their self-test, it can go on with `Guard.ROUNDING`."""
    memory_fault_report: ClassVar[re.Pattern[str] | None] = None
    """What its runtime prints, if a memory fault makes it abort the process."""

    stream: int = 0
    """On a GPU, all work goes to this one. The selection API puts its caller's in its place."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.loaded_at = -math.inf
        """When solutions were last timed on it, by `time.monotonic`."""
        self.unthrottled: set[tuple[str, str, int]] = set()
        """The loads that last left its clock at `unthrottled_mhz` or more: each is a problem, an
        init mode, and the place of a group of solutions in their round."""
        self.empty_library_cache: Callable[[], None] = lambda: None
        """A library that keeps freed memory sets it. A GPU calls it when it runs out."""

    @classmethod
    @abstractmethod
    def discover(cls) -> list[DeviceInfo]:
        """The visible devices. Raises `UnsupportedError` with the reason if there are none."""

    @classmethod
    def compiling(cls, info: DeviceInfo, sources: Iterable[Source]) -> AbstractContextManager[None]:
        """These are compiled into the cache meanwhile. Its end waits for them."""
        return nullcontext()

    def starting(self) -> AbstractContextManager[None]:
        """It gets its own kernels ready meanwhile, and otherwise does so at their first use."""
        return nullcontext()

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """An ordinary allocation, aligned to 256 bytes or more."""

    @abstractmethod
    def allocate_guarded(self, nbytes: int) -> Buffer:
        """Whole pages, at least `nbytes`, with `GUARD_BYTES` unmapped on each side."""

    def borrow(self, nbytes: int) -> Buffer:
        """An ordinary allocation that the device may keep for reuse, until `release`."""
        return self.allocate(nbytes)

    def borrow_for(self, owner: ExitStack, nbytes: int) -> int:
        """The address of memory that is given back when `owner` closes."""
        buffer = self.borrow(nbytes)
        owner.callback(buffer.free)
        return buffer.address

    def release(self) -> None:  # noqa: B027
        """Free what was borrowed and given back."""

    @abstractmethod
    def upload(self, address: int, array: Array) -> None: ...

    def write(self, address: int, tensor: Tensor, recipe: Recipe, gap_byte: int) -> None:
        """Make the tensor's image."""
        self.upload(address, tensor.image(recipe.array(), gap_byte))

    @abstractmethod
    def download(self, address: int, nbytes: int) -> Array: ...

    @abstractmethod
    def copy(self, destination: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def fill(self, address: int, byte: int, nbytes: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def drain(self, *, patient: bool = False) -> bool:
        """Wait for all work. Whether another stream or thread had any after this one's ended.

        A thread that stays for good cannot be waited for. With `patient`, it is given a moment.
        """

    def accept_threads(self) -> None:  # noqa: B027
        """Those that are there now are a library's own, and `drain` need not see them end."""

    @abstractmethod
    def inspect(
        self, comparisons: Sequence[Comparison], ranges: Sequence[Unchanged]
    ) -> tuple[list[Tally], list[int | None]]:
        """After queued work: a tally per comparison, and each range's first changed offset."""

    def queue_inspection(
        self, comparisons: tuple[Comparison, ...], ranges: tuple[Unchanged, ...], results: int
    ) -> None:
        """Into `inspection.result_bytes` of zeros at `results`, for `inspection.read`."""
        raise NotImplementedError

    @abstractmethod
    def queue_timed(
        self, launches: Sequence[Launch], call_us: float = 0, *, insist: bool = False
    ) -> Callable[[], Sample]:
        """Returns what waits for the launches, to be called once.

        `call_us` is what each launch is expected to cost the host, if that is known. With
        `insist`, a device does not count on earlier work to keep it busy meanwhile.
        """

    @abstractmethod
    def clocks(self) -> Clocks: ...

    @property
    def unthrottled_mhz(self) -> float:
        """A clock that is as good as its highest, if that is known."""
        return math.inf

    def capture(self, launches: Sequence[Launch]) -> Launch | None:
        """One launch that replays all of these, or None if the device has no graphs."""
        return None

    def calibrate(self) -> float | None:
        """The time of a fixed kernel in microseconds, on a device that others can slow down."""
        return None

    def on_memory_fault(self, report: Callable[[int], None]) -> None:  # noqa: B027
        """Have `report(address)` called before a fault ends the process, if the device can."""
