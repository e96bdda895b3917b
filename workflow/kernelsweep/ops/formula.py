"""The base of the ops that are stated as keys, tensors and a formula. `indexing/glu.py` is one."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from kernelsweep.base.status import ENDS
from kernelsweep.base.values import format_bytes
from kernelsweep.data.bounded import Arithmetic, Bounded
from kernelsweep.data.dtypes import Array, DType
from kernelsweep.data.expected import Claim, Expected
from kernelsweep.data.fill import choose, fill
from kernelsweep.data.modes import Init
from kernelsweep.data.tensor import Tensor, packed_strides
from kernelsweep.ops.base import EXACT, Data, ParameterError, Problem, Scalars
from kernelsweep.ops.draw import Draw
from kernelsweep.ops.ends import probe as ends_probe
from kernelsweep.ops.ends.spikes import BOTH
from kernelsweep.ops.flags import Command
from kernelsweep.ops.keys import Key, Shape, element_type, key, word
from kernelsweep.ops.parameters import WORKSPACE

Values = Mapping[str, Bounded]
"""By tensor name, each in its tensor's shape."""

_HEADLINE = ("shape", "direction", "dtype")
"""The keys that a problem's key gives without their names."""
_WHOLE_NUMBERS = (-3, -2, -1, 1, 2, 3)
_LOOSEST = 1 / 8
"""Of an output's largest element. Worst cases in 16 bits would soon excuse any value at all."""
_LOOSEST_AT_ENDS = 1 / 40
"""Six roundings to bf16, all the same way. With the output's own, it is still well under 5%."""


class Formula(Problem):
    """A subclass has attributes made by `key`, and its docstring is shown to users."""

    bases: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    fixed: ClassVar[Mapping[str, str]] = {}
    ignored: ClassVar[tuple[str, ...]] = ()
    """With the keys' flags, these three make its `Command`, unless it states `commands` itself."""
    likely_share: ClassVar[float] = 1
    """How much of its worst-case error a 16-bit kernel is always allowed on an `ends` probe."""

    dtype: DType = key(element_type())
    workspace: int = key(replace(WORKSPACE, default=2**28))

    def __init_subclass__(cls) -> None:
        keys: dict[str, Key] = {}
        for owner in cls.__mro__:
            for name, each in vars(owner).items():
                if isinstance(each, Key) and getattr(cls, name) is each:
                    keys[name] = each
        cls.parameters = {name: each.parameter for name, each in keys.items()}
        if "commands" not in vars(cls):
            sources = {name: each.source for name, each in keys.items() if each.source}
            cls.commands = (Command(cls.bases, sources, cls.fixed, cls.ignored),)

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        problem = cls()
        vars(problem).update({name: values[name] for name in cls.parameters})
        problem.settle()
        return problem

    def settle(self) -> None:
        """Raise `ParameterError`, and give each key its canonical value."""

    def axis(self, name: str, dim: int, rank: int) -> int:
        """For `settle`: a dimension that may count from the end."""
        if not -rank <= dim < rank:
            raise ParameterError(name, f"{name} {dim} is not one of {rank} dimensions")
        return dim % rank

    @classmethod
    def read_key(cls, words: list[str]) -> dict[str, object]:
        names = [name for name in _HEADLINE if name in cls.parameters]
        bare, named = words[: len(names)], words[len(names) :]
        if len(bare) < len(names) or not all("=" in each for each in named):
            raise ValueError(f"expected '{cls.op} {' '.join(names).upper()} [key=value ...]'")
        return dict([*zip(names, bare, strict=True), *(x.partition("=")[::2] for x in named)])

    def _key(self, without: Sequence[str] = ()) -> str:
        values = {name: getattr(self, name) for name in self.parameters if name not in without}
        words = [word(values.pop(name)) for name in _HEADLINE if name in values]
        for name, value in values.items():
            if value != self.parameters[name].default:
                words.append(
                    f"{name}={format_bytes(value) if name == 'workspace' else word(value)}"
                )
        return " ".join([self.op, *words])

    @cached_property
    def key(self) -> str:
        return self._key()

    @cached_property
    def data_key(self) -> str:
        return self._key(without=("direction", "workspace"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def tensor(
        self,
        name: str,
        role: Literal["in", "out", "inout"],
        shape: Shape,
        dtype: DType | None = None,
        order: Sequence[int] | None = None,
    ) -> Tensor:
        """Packed. `order` has its dimensions as they lie in memory, outermost first."""
        shape = shape or (1,)
        strides = packed_strides(shape, tuple(order or range(len(shape))))
        axes = tuple(f"dim {d}" for d in range(len(shape)))
        return Tensor(name, role, dtype or self.dtype, shape, strides, axes)

    @abstractmethod
    def compute(self, given: Values) -> Values:
        """Every output, from the inputs.

        One library reads a saved forward result and another works it out again. To allow both,
        work it out here and pass it through `Bounded.stored`.
        """

    def special_inputs(self, draw: Draw) -> Mapping[str, Bounded | Array]:
        """The inputs that cannot hold just anything: indices, variances, forward results."""
        return {}

    @property
    def flops(self) -> int:
        """One for each element of its largest tensor: such ops are judged by their GB/s."""
        return max(tensor.elements for tensor in self.tensors)

    @property
    def bytes_moved(self) -> int:
        return sum(t.elements * t.dtype.size * (1 + (t.role == "inout")) for t in self.tensors)

    @property
    def end_probes(self) -> Mapping[str, Sequence[str]]:
        """By name, the ends of each reduction whose loss the probe must show."""
        return {ENDS: BOTH}

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        """The inputs that give each reduction's `ends` a large share; `ends.spikes` makes such.

        The others are dense and near 1 in size. That is enough for short sums, and leaves long
        ones `inconclusive`.
        """
        return {}

    @property
    def exempt_reductions(self) -> Collection[str]:
        """Those that `compute` names but a kernel need not have, such as an earlier pass's."""
        return ()

    @property
    def probes(self) -> tuple[str, ...]:
        return EXACT, "uniform", *self.end_probes

    def probe(self, name: str, seed: int) -> Data:
        if name in self.end_probes:
            return ends_probe.build(self, name, seed)
        return self.dense_probe(name, seed)

    def dense_probe(self, name: str, seed: int) -> Data:
        """`exact` or `uniform`."""
        if name == EXACT:
            return Data(Draw(self, seed, lambda _, *rest: choose(_WHOLE_NUMBERS, *rest)).recipes())
        return Data(Draw(self, seed, lambda _, *rest: fill("Uniform", *rest)).recipes())

    def case_data(self, init: Init, seed: int) -> Data:
        return Data(Draw(self, seed, lambda name, *rest: fill(init.mode(name), *rest)).recipes())

    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        return scalars

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return self.probe(self.probes[-1], seed)

    def results(self, data: Data, arithmetic: Arithmetic) -> Values:
        with np.errstate(all="ignore"):
            return self.compute({x: Bounded.exactly(a, arithmetic) for x, a in data.arrays.items()})

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        wide: Values = {}
        share = _LOOSEST
        if isinstance(data, ends_probe.Ends):
            if data.expected:
                return data.expected
            wide, share = self.results(data, Arithmetic.narrow(self.dtype)), _LOOSEST_AT_ENDS
        elif loose:
            wide = self.results(data, Arithmetic.of(self.dtype, loose=True))
        tight = self.results(data, Arithmetic.of(self.dtype, loose=False))
        if isinstance(data, ends_probe.Ends) and self.dtype.size == 2:
            tight = {x: a.within(a.value, a.error * self.likely_share) for x, a in tight.items()}
        outputs = (tensor for tensor in self.tensors if tensor.role != "in")
        with np.errstate(all="ignore"):
            return {t.name: _expected(t, tight[t.name], wide.get(t.name), share) for t in outputs}


def _expected(tensor: Tensor, tight: Bounded, loose: Bounded | None, share: float) -> Expected:
    value, error = tight.value.reshape(tensor.shape), tight.error.reshape(tensor.shape)
    known = np.isfinite(value) & np.isfinite(error)
    scale = float(np.abs(value).max(initial=0, where=known))
    # An interval that holds every plausible value would pass a kernel without testing it.
    known &= error <= max(scale, 1)
    if loose is not None and tensor.dtype.kind == "float":
        wide = loose.stored(tensor.dtype).error.reshape(tensor.shape)
        error = np.maximum(error, np.fmin(wide, share * (scale or 1)))
    elif loose is not None:
        error = np.fmax(error, np.fmin(loose.error.reshape(tensor.shape), scale))
    claims = np.where(known, Claim.BETWEEN, Claim.NOTHING).astype(np.uint8)
    return Expected.within(
        tensor.dtype, np.where(known, value, 0), np.where(known, error, 0), claims
    )
