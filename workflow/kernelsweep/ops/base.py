"""The op interface: all that sweeps and workers know of GEMM or any other op."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from kernelsweep.base.errors import unknown
from kernelsweep.data.dtypes import Array, Scalar
from kernelsweep.data.expected import Expected, Images
from kernelsweep.data.fill import fill, generator
from kernelsweep.data.modes import Init
from kernelsweep.data.recipes import Recipe
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.parameters import REQUIRED, WORKSPACE, Parameter

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device, DeviceInfo, Source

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


class Gradients(NamedTuple):
    """How autograd makes an op's backward pass from a function for its forward pass."""

    arguments: tuple[str, ...]
    results: tuple[str, ...]
    names: Mapping[str, str]
    """By argument and by result, the tensor that holds its gradient. Empty in the forward pass."""


class ParameterError(ValueError):
    """Values that are each valid but do not make a problem."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(cause)
        self.name = name


class UnparsedError(ParameterError):
    """A value that its key does not take. The cause does not name the key."""


class Problem(ABC):
    """An op with its sizes, layouts and dtypes. A subclass is an op, and users see its docstring.

    An op declares its keys as class attributes from `ops.parameters`, and states its `tensors` and
    `flops`. It takes the methods from `probes` on by deriving from a checker: `Formula`,
    `ContractionProblem` or `UserOp`.
    """

    op: ClassVar[str]
    operands: ClassVar[tuple[str, ...]] = ()
    """The tensors that an init mode can be given for."""
    headline: ClassVar[str] = "shape direction dtype"
    """The keys that `key` gives first, without their names. `m,n` stands for `MxN`."""
    digest: ClassVar[str] = ""
    """Of the user's file that defines it. Records of two edits never share a run."""
    parameters: ClassVar[Mapping[str, Parameter]]
    _headline: ClassVar[list[list[str]]]

    workspace: int = WORKSPACE

    def __init_subclass__(cls) -> None:
        # This order is that of the words in `key`, which stored runs rely on.
        cls.parameters = {
            name: each
            for owner in cls.__mro__
            for name, each in vars(owner).items()
            if isinstance(each, Parameter) and getattr(cls, name) is each
        }
        words = (word.split(",") for word in cls.headline.split())
        cls._headline = [names for names in words if names[0] in cls.parameters]

    @classmethod
    def of(cls, /, **given: object) -> Self:
        """From values as a sweep has them; None leaves one out. Raises `ParameterError`."""
        values = {name: parameter.default for name, parameter in cls.parameters.items()}
        for name, value in given.items():
            try:
                if name not in values:
                    raise ValueError(unknown("key", name, values))
                if value is not None:
                    values[name] = cls.parameters[name].parse(value)
            except ValueError as error:
                raise UnparsedError(name, str(error)) from None
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise ParameterError(missing[0], f"{', '.join(missing)} must be given")
        return cls.build(values)

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        """From a parsed value for every parameter. Raises `ParameterError`."""
        problem = cls()
        vars(problem).update({name: values[name] for name in cls.parameters})
        problem.validate()
        return problem

    def changed(self, **values: object) -> Self:
        """With other parsed values."""
        return self.build(vars(self) | values)

    def validate(self) -> None:  # noqa: B027
        """Raise `ParameterError`, and give each key its canonical value."""

    @classmethod
    def outline(cls, values: Mapping[str, Any]) -> tuple[str, int]:
        """The `key` and `flops` of `build(values)`. Planning asks this a million times."""
        problem = cls.build(values)
        return problem.key, problem.flops

    @classmethod
    def read_key(cls, words: list[str]) -> dict[str, object]:
        """The unparsed values in the words of `key` after the op's name."""
        bare, named = words[: len(cls._headline)], words[len(cls._headline) :]
        names = [name for each in cls._headline for name in each]
        pairs = zip(cls._headline, bare, strict=False)
        texts = [text for each, word in pairs for text in word.split("x", len(each) - 1)]
        if len(texts) < len(names) or not all("=" in each for each in named):
            form = ["x".join(map(str.upper, each)) for each in cls._headline]
            raise ValueError(f"expected '{' '.join([cls.op, *form])} [key=value ...]'")
        return dict([*(x.partition("=")[::2] for x in named), *zip(names, texts, strict=True)])

    @cached_property
    def key(self) -> str:
        """Short, readable and canonical; defaults are left out."""
        return self.key_without()

    @property
    def data_key(self) -> str:
        """Seeds the data."""
        return self.key

    def key_without(self, *left_out: str) -> str:
        values, parameters = vars(self), self.parameters
        first = [
            "x".join([parameters[name].show(values[name]) for name in names])
            for names in self._headline
            if names[0] not in left_out
        ]
        told = {*left_out, *(name for names in self._headline for name in names)}
        return " ".join([self.op, *first, *self.words(x for x in parameters if x not in told)])

    def words(self, names: Iterable[str]) -> list[str]:
        """`name=value` for each of these keys that is not at its default."""
        values, parameters, usual = vars(self), self.parameters, self.dependent_defaults()
        return [
            f"{name}={parameters[name].show(values[name])}"
            for name in names
            if values[name] != usual.get(name, parameters[name].default)
        ]

    def dependent_defaults(self) -> Mapping[str, object]:
        """Those that follow from the other keys."""
        return {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<{self.key}>"

    @property
    @abstractmethod
    def tensors(self) -> tuple[Tensor, ...]: ...

    @property
    def flops(self) -> int:
        """By default one for each element of its largest tensor: such ops are judged by GB/s."""
        return max(tensor.elements for tensor in self.tensors)

    @property
    def bytes_moved(self) -> int:
        """With each element that matters read or written once."""
        return sum(t.elements * t.dtype.size * (1 + (t.role == "inout")) for t in self.tensors)

    @property
    def value_inputs(self) -> list[Tensor]:
        """Those that may hold anything, unlike indices and lengths."""
        first = self.tensors[0].dtype
        inputs = (t for t in self.tensors if t.role != "out" and t.elements)
        return [t for t in inputs if t.dtype.kind != "int" or t.dtype is first]

    @property
    def gradients(self) -> Gradients | None:
        return None

    @classmethod  # noqa: B027
    def start_reference(cls, device: "DeviceInfo") -> None:
        """Called in the supervising process, before it starts the workers for this op."""

    @property
    @abstractmethod
    def probes(self) -> tuple[str, ...]:
        """The names of the data sets that a winner must pass, `EXACT` first."""

    @abstractmethod
    def probe(self, name: str, seed: int) -> Data: ...

    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        """Scalars for `narrow_probe` that send a solution down the same branches as `scalars`."""
        return scalars

    @abstractmethod
    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        """Data on which even a solution that rounds more by design must be exact."""

    @abstractmethod
    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        """By output.

        `loose` allows the extra rounding of a `less_precise` solution. With `blas` false, NumPy's
        BLAS is under test and must not be used.
        """

    @property
    def is_checked_on_gpu(self) -> bool:
        """Whether a GPU makes its probes and their references, with at most 2 GiB of scratch
        memory, while the host holds no array of a large tensor's size."""
        return False

    def is_made_on_host(self, init: Init) -> bool:
        """Whether `case_data` itself may take as much of the host's memory as a reference."""
        return False

    @property
    def reference_sources(self) -> tuple["Source", ...]:
        """What `device_reference` needs compiled. That takes seconds, so it is begun early."""
        return ()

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
        filled = (t for t in self.tensors if t.role != "out" or t.name in dict(init.operands))
        return Data({t.name: self.case_recipe(t, init, seed) for t in filled}, self.scalars(seed))

    def case_recipe(self, tensor: Tensor, init: Init, seed: int) -> Recipe:
        rng = generator(seed, self.data_key, tensor.name)
        return fill(init.mode(tensor.name), tensor.dtype, tensor.shape, rng)
