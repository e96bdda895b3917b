"""One problem's way through MIOpen: its operands, the parts of its workspace, and its set-up."""

from collections.abc import Callable, Sequence
from functools import partial

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.base import Launch, round_up
from kernelsweep.libraries.base import WORKSPACE, Addresses, Collected, Solution
from kernelsweep.libraries.miopen.session import At, Binder, Descriptor, Session, type_of
from kernelsweep.ops.base import Scalars
from kernelsweep.ops.formula import Formula

UP_TO_F32 = ("f32", "f16", "bf16")
_ALIGNMENT = 256
_NO_KERNEL = 2**64 - 1
"""What a size query answers, with success, if no kernel takes the problem."""
_VIEW_RANK = 5

Step = Callable[[Addresses], object]


class Plan:
    def __init__(
        self, session: Session, problem: Formula, types: Sequence[str], limits: str = ""
    ) -> None:
        """Other `types` are declined here, since many would only fail to compile in MIOpen.

        `limits` explains a refusal and decides nothing: releases differ in what they take.
        """
        if problem.dtype.name not in types:
            only = f"only in {', '.join(types)}"
            raise UnsupportedError(f"MIOpen runs {problem.op} {only}, not {problem.dtype.name}")
        self._session, self._op = session, problem.op
        self._note = f"; its {problem.op} is known to take only {limits}" if limits else ""
        self.tensors = {tensor.name: tensor for tensor in problem.tensors}
        self._places: dict[str, tuple[str, int]] = {}
        self._workspace = 0
        self._ahead: list[Step] = []

    def descriptor(self, name: str) -> Descriptor:
        tensor = self.tensors[name]
        return self._session.describe(type_of(tensor), tensor.shape, tensor.strides)

    def __getitem__(self, name: str) -> tuple[Descriptor | None, At | None]:
        """Two null pointers for a tensor that this problem does not have."""
        return (self.descriptor(name), At(name)) if name in self.tensors else (None, None)

    def require_view(self, name: str) -> None:
        """For kernels that index through a view of fixed rank, and would drop the rest unasked."""
        if len(self.tensors[name].shape) > _VIEW_RANK:
            raise UnsupportedError(f"MIOpen's {self._op} takes at most {_VIEW_RANK} dimensions")

    def place(self, name: str, within: str, offset: int) -> At:
        """Names the address so many bytes into a tensor."""
        self._places[name] = within, offset
        return At(name)

    def region(self, name: str, nbytes: int) -> At | None:
        """A part of the workspace. An overrun is caught only at the end of the last one."""
        if not nbytes:
            return None
        offset = round_up(self._workspace, _ALIGNMENT)
        self._workspace = offset + nbytes
        return self.place(name, WORKSPACE, offset)

    def scratch(self, query: str, *arguments: object) -> tuple[At | None, int]:
        """The address and size of as much as a query asks for."""
        if (nbytes := self._session.size(query, *arguments)) == _NO_KERNEL:
            raise UnsupportedError(f"miopen{query} finds no kernel{self._note}")
        return self.region(query, nbytes), nbytes

    def ahead(self, step: Step) -> None:
        """Untimed, whenever the solution is bound to addresses. The inputs are there by then."""
        self._ahead.append(step)

    def clear(self, name: str) -> Binder:
        device, nbytes = self._session.device, self.tensors[name].nbytes
        return lambda addresses: partial(device.fill, addresses[name], 0, nbytes)

    def solution(
        self, *timed: Binder, collect: Step | None = None, capturable: bool = True
    ) -> Solution:
        def bind(given: Addresses, _: Scalars) -> Launch:
            places = {name: given[within] + at for name, (within, at) in self._places.items()}
            addresses = {**given, **places}
            for step in self._ahead:
                step(addresses)
            launch = partial(self._launch, [each(addresses) for each in timed])
            return Collected(launch, partial(collect, addresses)) if collect else launch

        return Solution(bind, self._workspace, capturable=capturable)

    def _launch(self, launches: Sequence[Launch]) -> None:
        try:
            for launch in launches:
                launch()
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}{self._note}") from None
