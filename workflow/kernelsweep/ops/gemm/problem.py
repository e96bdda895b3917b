"""A GEMM problem: its layout, key and work count."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from kernelsweep.data.dtypes import DType, Scalar
from kernelsweep.data.expected import Expected
from kernelsweep.data.fill import fill, generator, require_meaning
from kernelsweep.data.modes import Init
from kernelsweep.data.recipes import Given
from kernelsweep.data.tensor import Tensor
from kernelsweep.errors import UnsupportedError, shown
from kernelsweep.ops.base import Data, DeviceReference, ParameterError, Problem, Scalars
from kernelsweep.ops.gemm import probes, reference
from kernelsweep.ops.gemm.epilogue import NONE, SCALES, Epilogue
from kernelsweep.ops.gemm.keys import PARAMETERS, GemmTypes
from kernelsweep.ops.parameters import WORKSPACE, format_bytes

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device


class Layout(NamedTuple):
    """One operand as stored."""

    rows: int
    columns: int
    ld: int
    stride: int


@dataclass(frozen=True)
class Gemm(Problem):
    op: ClassVar = "gemm"
    parameters: ClassVar = PARAMETERS
    operands: ClassVar = ("a", "b", "c", "d", "bias")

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

    @cached_property
    def key(self) -> str:
        options: list[tuple[str, object, object]] = [
            ("batch", self.batch, 1),
            ("batch_mode", self.batch_mode, "strided"),
            *((f"ld{x}", at.ld, max(1, at.rows)) for x, at in self.layouts.items()),
            *((f"stride_{x}", at.stride, at.ld * at.columns) for x, at in self.layouts.items()),
            ("alpha", str(self.alpha).strip("()"), "1"),
            ("beta", str(self.beta).strip("()"), "0"),
            ("c_equals_d", str(self.c_equals_d).lower(), "false"),
            *((name, value, NONE) for name, value in vars(self.epilogue).items()),
            ("workspace", format_bytes(self.workspace), format_bytes(WORKSPACE.default)),
        ]
        rest = "".join(f" {name}={value}" for name, value, usual in options if value != usual)
        return f"gemm {self.m}x{self.n}x{self.k} {self.trans} {self.types}{rest}"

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
        return replace(data, recipes={**data.recipes, **scales})

    @property
    def probes(self) -> tuple[str, ...]:
        return probes.names(self)

    def probe(self, name: str, seed: int) -> Data:
        return probes.build(self, name, seed)

    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        return probes.narrow_scalars(self, scalars)

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return probes.cancelling(self, scalars, seed)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        return {self.output: reference.expected(self, data, loose=loose, blas=blas)}

    def device_reference(self, device: "Device", data: Data) -> DeviceReference | None:
        from kernelsweep.ops.gemm.device_reference import reference_on  # Not needed to plan.

        return reference_on(self, device, data)


def layouts_of(m: int, n: int, k: int, trans: str, values: Mapping[str, Any]) -> dict[str, Layout]:
    if values["c_equals_d"]:
        values = _shared_layout(values)
    return {
        "a": _layout("a", m, k, values) if trans[0] == "N" else _layout("a", k, m, values),
        "b": _layout("b", k, n, values) if trans[1] == "N" else _layout("b", n, k, values),
        "c": _layout("c", m, n, values),
        "d": _layout("d", m, n, values),
    }


def _shared_layout(values: Mapping[str, Any]) -> dict[str, Any]:
    if values["dtype"].c is not values["dtype"].d:
        raise ParameterError("c_equals_d", "c_equals_d needs one dtype for c and d")
    shared = dict(values)
    for c, d in (("ldc", "ldd"), ("stride_c", "stride_d")):
        given = {values[c], values[d]} - {None}
        if len(given) > 1:
            raise ParameterError(
                d, f"c_equals_d needs {d} ({values[d]}) to equal {c} ({values[c]})"
            )
        shared[c] = shared[d] = given.pop() if given else None
    return shared


def _layout(x: str, rows: int, columns: int, values: Mapping[str, Any]) -> Layout:
    ld, stride, batch = values[f"ld{x}"], values[f"stride_{x}"], values["batch"]
    if ld is not None and ld < rows:
        cause = f"ld{x} {ld} is too small: {x.upper()} is stored with {rows} rows"
        raise ParameterError(f"ld{x}", cause)
    ld = max(1, rows if ld is None else ld)
    if stride is None or batch <= 1:
        return Layout(rows, columns, ld, ld * columns)
    span = ld * (columns - 1) + rows if rows and columns else 0
    # Attention heads are laid side by side within each column.
    interleaved = rows <= stride and stride * (batch - 1) + rows <= ld
    shared = stride == 0 and x != "d"
    if not (stride >= span or interleaved or shared):
        cause = f"stride_{x} {stride} makes the matrices of {x.upper()} overlap; one spans {span}"
        raise ParameterError(f"stride_{x}", cause)
    return Layout(rows, columns, ld, stride)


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
