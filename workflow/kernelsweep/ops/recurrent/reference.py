"""A network's passes through its layers and through time. Sequences are steps x batch x width."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kernelsweep.data.bounded import Bounded, concatenate, stack
from kernelsweep.data.dtypes import Array, DType
from kernelsweep.ops.recurrent.cells import CELLS, Backward, Gradients, State
from kernelsweep.ops.recurrent.weights import GATES, Part

FORWARD_SUMS = "the input product", "the hidden product"
DATA_SUMS = _TO_STATE, _TO_INPUT, _WAYS = "the sum for dh", "the sum for dx", "the sum of both ways"


def _flat(sequence: Bounded) -> Bounded:
    return sequence.reshape(-1, sequence.shape[-1])


def _stacked(states: Sequence[State]) -> State:
    return tuple(stack(each) for each in zip(*states, strict=True))


class _Run:
    """One way through one layer. A sample's state stands still beyond its length."""

    def __init__(
        self, mode: str, dtype: DType, weights: Mapping[str, Bounded], live: Array, way: int
    ) -> None:
        self._mode, self._dtype, self._weights, self._live = mode, dtype, weights, live
        self._times = range(len(live))[:: -1 if way else 1]
        self._earlier: dict[int, Bounded] = {}
        self._backward: dict[int, Backward] = {}
        self._gates: dict[str, Bounded] = {}

    def _projected(self, name: str, rows: Bounded) -> Bounded:
        if name in self._weights:
            rows = rows.terms(f"the {name} product", 1) @ self._weights[name].transpose(1, 0)
        else:
            rows = concatenate([rows] * len(GATES[self._mode]), 1)
        if (bias := self._weights.get(f"{name}_bias")) is not None:
            rows = rows + bias
        return rows.stored(self._dtype)

    def _in_order(self, entry: Callable[[int], Bounded]) -> Bounded:
        return stack([entry(t) for t in range(len(self._live))]).where(self._live, 0)

    def _advanced(self, t: int, new: State, old: State) -> State:
        return tuple(a.where(self._live[t], b) for a, b in zip(new, old, strict=True))

    def forward(self, x: Bounded, state: State) -> tuple[Bounded, State]:
        self._x = x
        from_input, y = self._projected("input", _flat(x)).reshape(*x.shape[:2], -1), {}
        for t in self._times:
            self._earlier[t] = state[0]
            from_hidden = self._projected("hidden", state[0])
            cell = CELLS[self._mode]
            new, self._backward[t] = cell(from_input[t], from_hidden, state, self._dtype)
            state, y[t] = self._advanced(t, new, state), new[0]
        return self._in_order(y.__getitem__), state

    def backward(self, dy: Bounded, state: State) -> tuple[Bounded, State]:
        found: dict[int, Gradients] = {}
        for t in reversed(self._times):
            found[t] = step = self._backward[t]((state[0] + dy[t], *state[1:]))
            gates = step.from_hidden.stored(self._dtype).terms(_TO_STATE, 1)
            dh = step.state[0] + gates @ self._weights["hidden"]
            new = tuple(each.stored(self._dtype) for each in (dh, *step.state[1:]))
            state = self._advanced(t, new, state)
        self._gates = {
            "input": _flat(self._in_order(lambda t: found[t].from_input)).stored(self._dtype),
            "hidden": _flat(self._in_order(lambda t: found[t].from_hidden)).stored(self._dtype),
        }
        if "input" in self._weights:
            dx = self._gates["input"].terms(_TO_INPUT, 1) @ self._weights["input"]
        else:
            gates = self._gates["input"].reshape(-1, len(GATES[self._mode]), dy.shape[-1])
            dx = gates.terms(_TO_INPUT, 1).sum(1)
        return dx.reshape(*self._x.shape).stored(self._dtype), state

    def gradient(self, name: str) -> Bounded:
        label, live = f"the sum for dw ({name})", self._live.reshape(1, -1)
        gates = self._gates[name.removesuffix("_bias")].transpose(1, 0)
        gates = gates.terms(label, 1, present=live)
        if name.endswith("_bias"):
            return gates.sum(1)
        rows = self._x if name == "input" else self._in_order(self._earlier.__getitem__)
        return gates @ _flat(rows)


class Network:
    """Call `forward`, `backward` and `gradient` in that order.

    States are (layers * ways) x batch x hidden. `live` is steps x batch, and false in the padding.
    """

    def __init__(
        self, mode: str, dtype: DType, weights: Mapping[Part, Bounded], live: Array
    ) -> None:
        self._ways = 1 + max(part.way for part in weights)
        own: dict[int, dict[str, Bounded]] = {}
        for part, values in weights.items():
            own.setdefault(self._index(part), {})[part.name] = values
        live = live[..., np.newaxis]
        self._runs = [_Run(mode, dtype, own[i], live, i % self._ways) for i in sorted(own)]
        self._layers = [range(i, i + self._ways) for i in range(0, len(own), self._ways)]

    def _index(self, part: Part) -> int:
        return part.layer * self._ways + part.way

    def forward(self, x: Bounded, first: State) -> tuple[Bounded, State]:
        last: list[State] = []
        for layer in self._layers:
            found = [self._runs[i].forward(x, tuple(each[i] for each in first)) for i in layer]
            x = concatenate([y for y, _ in found], 2)
            last += [state for _, state in found]
        return x, _stacked(last)

    def backward(self, dy: Bounded, last: State) -> tuple[Bounded, State]:
        first: list[State] = []
        for layer in reversed(self._layers):
            halves = dy.reshape(*dy.shape[:2], self._ways, -1)
            found = [
                self._runs[i].backward(halves[:, :, way], tuple(each[i] for each in last))
                for way, i in enumerate(layer)
            ]
            dy = stack([dx for dx, _ in found]).terms(_WAYS, 0).sum(0)
            first[:0] = [state for _, state in found]
        return dy, _stacked(first)

    def gradient(self, part: Part) -> Bounded:
        return self._runs[self._index(part)].gradient(part.name)
