"""One step of each kind of cell, and its gradient.

Libraries keep the gates and states in the tensors' own type from one kernel to the next, so the
bound allows for that rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

from kernelsweep.data.bounded import Bounded, concatenate
from kernelsweep.data.dtypes import DType

State = tuple[Bounded, ...]
"""h, and c for an LSTM, or their gradients. Each is batch x hidden."""


class Gradients(NamedTuple):
    from_input: Bounded
    from_hidden: Bounded
    state: State
    """Of the earlier state, without what reaches it through the hidden matrix."""


Backward = Callable[[State], Gradients]
Cell = Callable[[Bounded, Bounded, State, DType], tuple[State, Backward]]
"""From the input's and the hidden state's projections, each batch x (gates * hidden)."""


def _gates(joined: Bounded, count: int) -> list[Bounded]:
    each = joined.reshape(joined.shape[0], count, -1)
    return [each[:, gate] for gate in range(count)]


def _nothing(like: Bounded) -> Bounded:
    return like.where(False, 0)


def _tanh(x: Bounded, h: Bounded, state: State, dtype: DType) -> tuple[State, Backward]:
    new = (x + h).tanh().stored(dtype)

    def backward(later: State) -> Gradients:
        total = later[0] * (1 - new * new)
        return Gradients(total, total, (_nothing(total),))

    return (new,), backward


def _relu(x: Bounded, h: Bounded, state: State, dtype: DType) -> tuple[State, Backward]:
    before = (x + h).stored(dtype)

    def backward(later: State) -> Gradients:
        total = before.if_positive(later[0], 0)
        return Gradients(total, total, (_nothing(total),))

    return (before.maximum(0),), backward


def _lstm(x: Bounded, h: Bounded, state: State, dtype: DType) -> tuple[State, Backward]:
    *logistic, last = _gates(x + h, 4)
    keep, forget, show = (each.sigmoid().stored(dtype) for each in logistic)
    new = last.tanh().stored(dtype)
    c = (forget * state[1] + keep * new).stored(dtype)
    squashed = c.tanh()

    def backward(later: State) -> Gradients:
        dc = later[1] + later[0] * show * (1 - squashed * squashed)
        gates = [
            dc * new * keep * (1 - keep),
            dc * state[1] * forget * (1 - forget),
            later[0] * squashed * show * (1 - show),
            dc * keep * (1 - new * new),
        ]
        total = concatenate(gates, 1)
        return Gradients(total, total, (_nothing(dc), dc * forget))

    return ((show * squashed).stored(dtype), c), backward


def _gru(x: Bounded, h: Bounded, state: State, dtype: DType) -> tuple[State, Backward]:
    """The reset gate acts after the hidden matrix, as in MIOpen, cuDNN and PyTorch."""
    xs, hs = _gates(x, 3), _gates(h, 3)
    update, reset = ((xs[gate] + hs[gate]).sigmoid().stored(dtype) for gate in (0, 1))
    new = (xs[2] + reset * hs[2]).tanh().stored(dtype)

    def backward(later: State) -> Gradients:
        d_new = later[0] * (1 - update) * (1 - new * new)
        shared = [
            later[0] * (state[0] - new) * update * (1 - update),
            d_new * hs[2] * reset * (1 - reset),
        ]
        from_input, from_hidden = (concatenate([*shared, d], 1) for d in (d_new, d_new * reset))
        return Gradients(from_input, from_hidden, (later[0] * update,))

    return (((1 - update) * new + update * state[0]).stored(dtype),), backward


CELLS: dict[str, Cell] = {"tanh": _tanh, "relu": _relu, "lstm": _lstm, "gru": _gru}
