"""A GEMM problem: its tensors, key and work count."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

from kernelsweep.base.errors import UnsupportedError, shown
from kernelsweep.base.values import format_bytes
from kernelsweep.data.dtypes import DType, Scalar
from kernelsweep.data.expected import Expected
from kernelsweep.data.fill import fill, generator, require_meaning
from kernelsweep.data.modes import Init
from kernelsweep.data.recipes import Given
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import Data, DeviceReference, ParameterError, Problem, Scalars
from kernelsweep.ops.gemm import probes, reference
from kernelsweep.ops.gemm.commands import COMMAND
from kernelsweep.ops.gemm.epilogue import NONE, SCALES, Epilogue
from kernelsweep.ops.gemm.keys import PARAMETERS, GemmTypes
from kernelsweep.ops.gemm.layout import Layout, layout_words, layouts_of
from kernelsweep.ops.parameters import REQUIRED, WORKSPACE

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device

_KIND = [name for name, parameter in PARAMETERS.items() if not parameter.takes_range]
_kind_of, _sizes_of = itemgetter(*_KIND), itemgetter("m", "n", "k", "batch")


@dataclass(frozen=True)
class Gemm(Problem):
    op: ClassVar = "gemm"
    parameters: ClassVar = PARAMETERS
    operands: ClassVar = ("a", "b", "c", "d", "bias")
    commands: ClassVar = (COMMAND,)

    m: int
    n: int
    k: int
    trans: str
    types: GemmTypes
    batch: int
    batch_mode: str
    layouts: Mapping[str, Layout]
    alpha: Scalar | str
    beta: Scalar | str
    c_equals_d: bool
    workspace: int
    epilogue: Epilogue

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        m, n, k, types = values["m"], values["n"], values["k"], values["dtype"]
        trans = values["trans"] if types.a.kind == "complex" else values["trans"].replace("C", "T")
        layouts = layouts_of(m, n, k, trans, values)
        for name in ("alpha", "beta"):
            _check_scalar(name, values[name], types.compute)
        return cls(
            *(m, n, k, trans, types, values["batch"], values["batch_mode"]),
            layouts,
            *(values["alpha"], values["beta"], values["c_equals_d"], values["workspace"]),
            Epilogue.build(values),
        )

    @classmethod
    def read_key(cls, words: list[str]) -> dict[str, object]:
        if len(words) < 3 or words[0].count("x") != 2 or not all("=" in w for w in words[3:]):
            raise ValueError("expected 'gemm MxNxK TRANS DTYPE [key=value ...]'")
        values: dict[str, object] = dict(word.partition("=")[::2] for word in words[3:])
        types = {role: values.pop(role) for role in GemmTypes._fields if role in values}
        sizes = dict(zip("mnk", words[0].split("x"), strict=True))
        return {**values, **sizes, "trans": words[1], "dtype": {**types, "a": words[2]}}

    @classmethod
    def outline(cls, values: Mapping[str, Any]) -> tuple[str, int]:
        m, n, k, batch = _sizes_of(values)
        layouts = layouts_of(m, n, k, values["trans"], values, only_given=True)
        unit, flops = _unit(_kind_of(values))
        return unit._key_at(m, n, k, batch, layouts), flops * m * n * k * batch

    @cached_property
    def key(self) -> str:
        return self._key_at(self.m, self.n, self.k, self.batch, self.layouts)

    def _key_at(self, m: int, n: int, k: int, batch: int, layouts: Mapping[str, Layout]) -> str:
        types, mode, rest = self._words_of_any_size
        count = "" if batch == 1 else f" batch={batch}"
        return f"gemm {m}x{n}x{k} {types}{count}{mode}{layout_words(layouts)}{rest}"

    @cached_property
    def _words_of_any_size(self) -> tuple[str, str, str]:
        options: list[tuple[str, object, object]] = [
            ("batch_mode", self.batch_mode, "strided"),
            ("alpha", str(self.alpha).strip("()"), "1"),
            ("beta", str(self.beta).strip("()"), "0"),
            ("c_equals_d", str(self.c_equals_d).lower(), "false"),
            *((name, value, NONE) for name, value in vars(self.epilogue).items()),
            ("workspace", format_bytes(self.workspace), format_bytes(WORKSPACE.default)),
        ]
        mode, *rest = ("" if value == usual else f" {x}={value}" for x, value, usual in options)
        return f"{self.trans} {self.types}", mode, "".join(rest)

    @property
    def output(self) -> str:
        """The name of the tensor that D is written to."""
        return "c" if self.c_equals_d else "d"

    def tensor(self, x: str) -> Tensor:
        if x not in self.layouts:
            return next(tensor for tensor in self.epilogue_tensors if tensor.name == x)
        at = self.layouts[x]
        # With a stride of 0, one matrix serves the whole batch.
        matrices = min(self.batch, 1) if at.stride == 0 and x != self.output else self.batch
        return Tensor(
            x,
            "out" if x == "d" else "inout" if x == self.output else "in",
            getattr(self.types, x),
            (matrices, at.columns, at.rows),
            (at.stride, at.ld, 1),
            ("batch", "column", "row"),
        )

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        matrices = (self.tensor(x) for x in ("abc" if self.c_equals_d else "abcd"))
        return (*matrices, *self.epilogue_tensors)

    @cached_property
    def epilogue_tensors(self) -> tuple[Tensor, ...]:
        return self.epilogue.tensors(self.m, self.n)

    @property
    def flops(self) -> int:
        per_term = 8 if self.types.a.kind == "complex" else 2 * self.types.a.lanes
        return per_term * self.m * self.n * self.k * self.batch

    @cached_property
    def bytes_moved(self) -> int:
        touched = [self.tensor(x) for x in ("abd" if self.beta == 0 else "abcd")]
        return sum(t.elements * t.dtype.size for t in (*touched, *self.epilogue_tensors))

    def scalars(self, seed: int) -> Scalars:
        compute = self.types.compute
        return {
            name: compute.number(
                fill(value, compute, (1,), generator(seed, self.key, name)).array()
                if isinstance(value, str)
                else compute.scalar(value)
            )
            for name, value in (("alpha", self.alpha), ("beta", self.beta))
        }

    def case_data(self, init: Init, seed: int) -> Data:
        data = super().case_data(init, seed)
        # An init mode is for the data. As a scale, Zero or NaN would hide all of it.
        scales = {
            t.name: Given(generator(seed, self.key, t.name).uniform(0.25, 1, t.shape).astype("f4"))
            for t in self.epilogue_tensors
            if t.name in SCALES
        }
        random_signs = {init.mode("a"), init.mode("b")} <= {"Uniform", "Normal"}
        return replace(data, recipes={**data.recipes, **scales}, random_signs=random_signs)

    @property
    def probes(self) -> tuple[str, ...]:
        return probes.names(self)

    def probe(self, name: str, seed: int) -> Data:
        return probes.build(self, name, seed)

    def with_own_scalars(self, data: Data, seed: int) -> Data:
        return probes.with_c(self, super().with_own_scalars(data, seed), seed)

    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        return probes.narrow_scalars(self, scalars)

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return probes.cancelling(self, scalars, seed)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        return {self.output: reference.expected(self, data, loose=loose, blas=blas)}

    def device_reference(self, device: "Device", data: Data) -> DeviceReference | None:
        from kernelsweep.ops.gemm.device_reference import reference_on  # Not needed to plan.

        return reference_on(self, device, data)


@lru_cache(4096)
def _unit(kind: tuple[object, ...]) -> tuple[Gemm, int]:
    """The packed 1x1x1 problem with these values of `_KIND`, and its flops."""
    sizes = {name: 1 if x.default is REQUIRED else x.default for name, x in PARAMETERS.items()}
    unit = Gemm.build(sizes | dict(zip(_KIND, kind, strict=True)))
    return unit, unit.flops


def _check_scalar(name: str, value: Scalar | str, compute: DType) -> None:
    if isinstance(value, str):
        try:
            require_meaning(value, compute)
        except UnsupportedError as error:
            raise ParameterError(name, str(error)) from None
        return
    needs_complex, needs_float = bool(value.imag), not isinstance(value, int)
    if (needs_complex and compute.kind != "complex") or (needs_float and compute.kind == "int"):
        raise ParameterError(name, f"{name} {shown(value)} is not a value of type {compute.name}")
    if max(abs(value.real), abs(value.imag)) > compute.largest:
        cause = f"{name} {shown(value)} does not fit the compute type {compute.name}"
        raise ParameterError(name, cause)
