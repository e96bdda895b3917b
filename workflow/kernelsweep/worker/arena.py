"""Where a checked launch finds its tensors: between poisoned slack and unmapped guard pages."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelsweep.base.status import Status
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices.base import GUARD_BYTES, Buffer, Device, Unchanged
from kernelsweep.libraries.base import WORKSPACE, Addresses, Solution
from kernelsweep.ops.base import Problem
from kernelsweep.worker.staging import Staged

# Tensile's NaN mode promises 512 elements on each side, and the widest element has 16 bytes.
_MARGIN = 8192
_WORKSPACE_ALIGNMENT = 256
_WORKSPACE_POISON = 0xFF

LEAST_ALIGNED = "LeastAligned"
"""A mode like `NaN`, but no tensor is aligned better than its solution says that it needs."""
ALIGNMENT_NOTE = "with no more alignment than it declares (a kernel file's key `alignment`)"


class Watched(NamedTuple):
    """A range that a launch must leave as it is."""

    tensor: str
    is_slack: bool
    range: Unchanged


class Change(NamedTuple):
    """What a launch did to a watched range."""

    status: Status
    detail: str


def changes_in(
    watched: Sequence[Watched], offsets: Sequence[int | None]
) -> list[tuple[Watched, int]]:
    return [(where, at) for where, at in zip(watched, offsets, strict=True) if at is not None]


class Arena:
    """A mapping per tensor, with guard pages on both sides. A mode chooses the place within it.

    Even `Disable` has them far away, so that a wild write cannot reach the checker's own memory
    and have a later solution blamed.
    """

    def __init__(self, device: Device, problem: Problem) -> None:
        self._device, self._tensors = device, problem.tensors
        self._buffers: dict[str, Buffer] = {}
        self._extents: dict[str, tuple[int, int]] = {}
        self._loaded: object = None
        self._watched: list[Watched] = []

    def load(self, staged: Staged, solution: Solution, mode: str) -> Addresses:
        """Make every byte as it should be before a launch. `mode` is not `GuardPageAll`."""
        extents = self._extents
        for tensor in self._tensors:
            alignment = max(tensor.dtype.size, solution.alignment.get(tensor.name, 1))
            extents[tensor.name] = self._place(tensor.name, tensor.nbytes, alignment, mode)
        state = staged, mode, [extents[tensor.name] for tensor in self._tensors]
        # The last launch was seen to change nothing but its outputs, or `spoil` was called.
        fresh, self._loaded = state != self._loaded or mode == "Disable", state
        if fresh:
            self._watched = [w for t in self._tensors for w in self._surround(t, staged, mode)]
        self._restore(staged, self._tensors if fresh else staged.outputs)
        self._load_workspace(solution.workspace, mode, fresh=fresh)
        return {name: address for name, (address, _) in extents.items()}

    def reload(self, staged: Staged, workspace: int) -> None:
        """After `load` in the mode `NaN`, for a solution that needs no more workspace."""
        self._restore(staged, staged.outputs)
        address, used = self._extents[WORKSPACE]
        assert workspace <= used
        self._device.fill(address, _WORKSPACE_POISON, used)
        self._extents[WORKSPACE] = address, workspace

    def watched(self, mode: str) -> list[Watched]:
        watched = self._watched + self._slack(WORKSPACE, _WORKSPACE_POISON)
        return [each for each in watched if mode != "Disable" or not each.is_slack]

    def _restore(self, staged: Staged, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            address, nbytes = self._extents[tensor.name]
            if original := staged.originals.get(tensor.name):
                self._device.copy(address, original, nbytes)
            else:
                self._device.fill(address, staged.poison[tensor.name], nbytes)

    def _surround(self, tensor: Tensor, staged: Staged, mode: str) -> list[Watched]:
        """Fill a tensor's slack, and return the ranges to watch for it."""
        name, poison = tensor.name, staged.poison[tensor.name]
        watched = self._slack(name, 0 if mode == "Disable" else poison)
        for each in watched:
            self._device.fill(each.range.address, each.range.byte, each.range.nbytes)
        if tensor.role == "in":
            body = Unchanged(*self._extents[name], staged.originals.get(name, 0), poison)
            watched.append(Watched(name, False, body))
        return watched

    def spoil(self) -> None:
        """Trust nothing that is here now."""
        self._loaded = None

    def _load_workspace(self, nbytes: int, mode: str, *, fresh: bool) -> None:
        before, used = self._buffers.get(WORKSPACE), self._extents.get(WORKSPACE)
        self._extents[WORKSPACE] = self._place(WORKSPACE, nbytes, _WORKSPACE_ALIGNMENT, mode)
        buffer = self._buffers[WORKSPACE]
        if fresh or buffer is not before or used is None:
            used = buffer.address, buffer.nbytes
        self._device.fill(used[0], _WORKSPACE_POISON, used[1])

    def _place(self, name: str, nbytes: int, alignment: int, mode: str) -> tuple[int, int]:
        if name in self._buffers and self._buffers[name].nbytes < nbytes + 2 * _MARGIN:
            self._buffers.pop(name).free()
        if name not in self._buffers:
            self._buffers[name] = self._device.allocate_guarded(nbytes + 2 * _MARGIN)
        buffer = self._buffers[name]
        if mode == "GuardPageBack":
            return buffer.address + (buffer.nbytes - nbytes) // alignment * alignment, nbytes
        if mode == LEAST_ALIGNED:
            return buffer.address + _MARGIN + alignment, nbytes
        return buffer.address + (0 if mode == "GuardPageFront" else _MARGIN), nbytes

    def _slack(self, name: str, byte: int) -> list[Watched]:
        buffer, (address, nbytes) = self._buffers[name], self._extents[name]
        ranges = (buffer.address, address), (address + nbytes, buffer.address + buffer.nbytes)
        return [Watched(name, True, Unchanged(a, b - a, 0, byte)) for a, b in ranges if b > a]

    def explain(self, changes: Sequence[tuple[Watched, int]], workspace: int) -> Change | None:
        """For a solution with this much workspace, which need not be the last one loaded."""
        if not changes:
            return None
        where, offset = max(changes, key=lambda pair: pair[0].is_slack)
        if not where.is_slack:
            return Change(Status.WRONG, f"changed its input {where.tensor} at byte {offset:,}")
        extents = self._extents | {WORKSPACE: (self._extents[WORKSPACE][0], workspace)}
        place = _describe(where.range.address + offset, extents)
        return Change(Status.OUT_OF_BOUNDS, f"wrote to {place}")

    def describe(self, address: int) -> str | None:
        """Where an address lies with respect to the nearest tensor, if it is near one."""
        return _describe(address, self._extents)

    def close(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].free()


def _describe(address: int, extents: dict[str, tuple[int, int]]) -> str | None:
    places = []
    for name, (start, nbytes) in extents.items():
        label = "the workspace" if name == WORKSPACE else name
        if address < start:
            places.append((start - address, f"before the start of {label}"))
        elif address >= start + nbytes:
            places.append((address - start - nbytes + 1, f"past the end of {label}"))
    distance, side = min(places, default=(GUARD_BYTES + 1, ""))
    return f"byte {distance:,} {side}" if distance <= GUARD_BYTES else None
