"""The op interface: all that sweeps and the driver know of GEMM or any other op."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from kernelsweep.data.dtypes import Array, Scalar
from kernelsweep.data.expected import Expected, Images
from kernelsweep.data.fill import fill, generator
from kernelsweep.data.modes import Init
from kernelsweep.data.recipes import Recipe
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.flags import Command
from kernelsweep.ops.parameters import Parameter

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device

Scalars = Mapping[str, Scalar]
Reserve = Callable[[int], int]
"""Gives the address of so many bytes on the device, which its owner frees."""
DeviceReference = Callable[[Mapping[str, int], Reserve, bool], dict[str, Images]]
"""`Problem.expected`, from the inputs' images on a device. The last argument is `loose`."""

EXACT = "exact"
"""The probe that every op has, and that the screen uses."""


@dataclass(frozen=True)
class Data:
    """What one launch is given."""

    recipes: Mapping[str, Recipe]
    """By tensor. An input that is left out must not matter, and is poisoned."""
    scalars: Scalars = field(default_factory=dict)
    exact: bool = False
    """Built so that no step but the last one rounds."""
    random_signs: bool = False
    """Those of the terms of each sum, which therefore grows with the root of their number."""
    weakness: str = ""
    """Why a lost term could pass on this data. If it is given, a pass is `inconclusive`."""

    def with_scalars(self, scalars: Scalars) -> Self:
        return replace(self, scalars=scalars, exact=False)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return {name: recipe.array() for name, recipe in self.recipes.items()}


class ParameterError(ValueError):
    """Values that are each valid but do not make a problem."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(cause)
        self.name = name


class Problem(ABC):
    """An op with its sizes, layouts and dtypes. A subclass is an op."""

    op: ClassVar[str]
    parameters: ClassVar[Mapping[str, Parameter]]
    operands: ClassVar[tuple[str, ...]]
    """The tensor names that an init mode can be given for."""
    commands: ClassVar[tuple[Command, ...]] = ()
    """How MIOpenDriver asks for it."""

    workspace: int
    """The most scratch memory that a solution may ask for, in bytes."""

    @classmethod
    @abstractmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        """From a parsed value for every parameter. Raises `ParameterError`."""

    @classmethod
    def outline(cls, values: Mapping[str, Any]) -> tuple[str, int]:
        """The `key` and `flops` of `build(values)`. Planning asks this a million times."""
        problem = cls.build(values)
        return problem.key, problem.flops

    @classmethod
    @abstractmethod
    def read_key(cls, words: list[str]) -> dict[str, object]:
        """The unparsed parameter values in the words of `key` after the op's name."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Short, readable and canonical; defaults are left out."""

    @property
    @abstractmethod
    def tensors(self) -> tuple[Tensor, ...]: ...

    @property
    @abstractmethod
    def flops(self) -> int: ...

    @property
    @abstractmethod
    def bytes_moved(self) -> int:
        """With each element that matters read or written once."""

    @property
    @abstractmethod
    def probes(self) -> tuple[str, ...]:
        """The names of the data sets that a winner must pass, `EXACT` first."""

    @abstractmethod
    def probe(self, name: str, seed: int) -> Data: ...

    @abstractmethod
    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        """Scalars for `narrow_probe` that send a solution down the same branches as `scalars`."""

    @abstractmethod
    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        """Data on which even a solution that rounds more by design must be exact."""

    @abstractmethod
    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        """By output.

        `loose` allows the extra rounding of a `less_precise` solution. With `blas` false, NumPy's
        BLAS is under test and must not be used.
        """

    def device_reference(self, device: "Device", data: Data) -> DeviceReference | None:
        """None leaves this data to `expected`, on the host."""
        return None

    def scalars(self, seed: int) -> Scalars:
        return {}

    def with_own_scalars(self, data: Data, seed: int) -> Data:
        """A probe's tensors, with scalars of the problem's own kind."""
        return data.with_scalars(self.narrow_scalars(self.scalars(seed)))

    def caveat(self, probe: str, status: str, seed: int) -> str | None:
        """How to tell of a fault that needs this probe's scalars. None if they are of the
        problem's own kind: kernels branch on a scalar being 0, 1 or anything else."""
        if not (own := self.scalars(seed)) or probe not in self.probes:
            return None
        given = self.probe(probe, seed).scalars
        if all(own[x] == given[x] or not {own[x], given[x]} & {0, 1} for x in own):
            return None
        theirs, ours = (" and ".join(f"{k} {v:g}" for k, v in x.items()) for x in (given, own))
        return f"{status} with {theirs}, but not with this problem's {ours}"

    def case_data(self, init: Init, seed: int) -> Data:
        """A case's own data. Raises `UnsupportedError` if a mode has no meaning for a dtype."""
        named = dict(init.operands)
        recipes = {
            t.name: fill(init.mode(t.name), t.dtype, t.shape, generator(seed, self.key, t.name))
            for t in self.tensors
            if t.role != "out" or t.name in named
        }
        return Data(recipes, self.scalars(seed))
