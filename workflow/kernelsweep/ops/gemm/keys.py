"""GEMM's sweep keys, with the rules for its dtypes and scalars."""

import cmath
from collections.abc import Mapping
from typing import NamedTuple

from kernelsweep.base.errors import shown
from kernelsweep.base.values import any_case, parse_choice
from kernelsweep.data.dtypes import DTYPES, DType, Scalar
from kernelsweep.data.modes import INIT_MODES, SHAPED_INIT_MODES, parse_init_mode
from kernelsweep.ops.gemm import epilogue
from kernelsweep.ops.parameters import WORKSPACE, Parameter, choice, size, switch

_SCALAR_MODES = [mode for mode in INIT_MODES if mode not in SHAPED_INIT_MODES]
_CONSTANT_MODES = {"Zero": 0, "One": 1, "Two": 2, "NegOne": -1}
_F32, _I32 = DTYPES["f32"], DTYPES["i32"]


class GemmTypes(NamedTuple):
    a: DType
    b: DType
    c: DType
    d: DType
    compute: DType

    @classmethod
    def parse(cls, value: object) -> "GemmTypes":
        given = {
            parse_choice(role, "dtype key", cls._fields): DTYPES[parse_choice(n, "dtype", DTYPES)]
            for role, n in (value if isinstance(value, Mapping) else {"a": value}).items()
        }
        if "a" not in given:
            raise ValueError("a dtype mapping needs at least the key a")
        if given.get("compute") is DTYPES["tf32"] and given["a"].storage == _F32.storage:
            # Libraries call tf32 a compute mode; here it is a precision of the inputs.
            given |= {"a": given["compute"], "b": given["compute"], "compute": _F32}
        a = given["a"]
        d = given.get("d", _default_output(a))
        compute = given.get("compute", _default_compute(a))
        types = cls(a, given.get("b", a), given.get("c", d), d, compute)
        types._check()
        return types

    def _check(self) -> None:
        a, b, c, d, compute = self
        if a.kind == "int":
            sound = a is b and c is d is compute is _I32
            rule = "integer inputs are of one type, with i32 for c, d and compute"
        elif any(dtype.kind != "float" or dtype.precision > 24 for dtype in self):
            sound = len(set(self)) == 1
            rule = "f64, complex and integer types do not mix with others"
        elif compute is not _F32:
            sound = set(self) == {DTYPES["f16"]}
            rule = "compute is f32, or f16 when every tensor is f16"
        else:
            sound = DTYPES["tf32"] not in (c, d)
            rule = "tf32 is for a and b only"
        if not sound:
            raise ValueError(f"dtype {self} is not a GEMM type: {rule}")

    def __str__(self) -> str:
        a = self.a
        defaults = (a, a, self.d, _default_output(a), _default_compute(a))
        others = zip(self._fields, self, defaults, strict=True)
        return " ".join([a.name, *(f"{k}={t.name}" for k, t, usual in others if t is not usual)])


def _default_output(a: DType) -> DType:
    return _I32 if a.kind == "int" else _F32 if a.name == "tf32" else a


def _default_compute(a: DType) -> DType:
    if a.kind == "int":
        return _I32
    return _F32 if a.kind == "float" and a.precision <= 24 else a


def parse_scalar(value: object) -> Scalar | str:
    """A finite number in its simplest type, or the name of an init mode."""
    text = str(value).strip()
    if text[:1].isalpha():
        mode = parse_init_mode(text)
        if mode not in _SCALAR_MODES:
            raise ValueError(f"init mode {mode} needs a shape, so it cannot make a scalar")
        return _CONSTANT_MODES.get(mode, mode)
    try:
        number = complex(text.replace(" ", ""))
    except ValueError:
        raise ValueError(f"expected a number or an init mode, got {shown(value)}") from None
    if not cmath.isfinite(number):
        raise ValueError(f"{shown(value)} is not finite; use the init mode NaN or Inf")
    if number.imag:
        return number
    return int(number.real) if number.real.is_integer() and abs(number) < 2**53 else number.real


def _scalar(name: str, default: int) -> Parameter:
    description = f"{name}: a number (1.5, 1+2j), or an init mode by name."
    schema = {"anyOf": [{"type": "number"}, {"enum": _SCALAR_MODES}, {"type": "string"}]}
    return Parameter(description, parse_scalar, schema, default)


_DTYPE_MAPPING = {
    "type": "object",
    "properties": {role: any_case(DTYPES) for role in GemmTypes._fields},
    "required": ["a"],
    "additionalProperties": False,
}

PARAMETERS = {
    "m": size("Rows of D."),
    "n": size("Columns of D."),
    "k": size("Length of each dot product; for i8x4, in packed elements."),
    "trans": choice(
        "op(A) and op(B): N as stored, T transposed, C conjugate-transposed.",
        "transpose",
        [a + b for a in "NTC" for b in "NTC"],
    ),
    "dtype": Parameter(
        "One name, or a mapping with the keys a, b, c, d and compute.",
        GemmTypes.parse,
        {"anyOf": [any_case(DTYPES), _DTYPE_MAPPING]},
        GemmTypes.parse("f32"),
    ),
    "batch": size("Number of matrices.", 1),
    "batch_mode": choice(
        "How a library is told where the matrices are.", "batch mode", ["strided", "pointers"]
    ),
    **{
        f"ld{x}": size(f"Leading dimension of {x.upper()}; packed if left out.", None)
        for x in "abcd"
    },
    **{
        f"stride_{x}": size(f"Elements between matrices of {x.upper()}; packed if left out.", None)
        for x in "abcd"
    },
    "alpha": _scalar("Factor of the product", 1),
    "beta": _scalar("Factor of C", 0),
    "c_equals_d": switch("D is written over C."),
    **epilogue.PARAMETERS,
    "workspace": WORKSPACE,
}
