"""A GPU kernel's grid and block, as arithmetic on the sizes and the parameters."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence

from kernelsweep.errors import shown, unknown

SIZE_NAMES = ("m", "n", "k", "batch")

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: -(-a // b),
    ast.FloorDiv: operator.floordiv,
}


def evaluate(expression: str, names: Mapping[str, int]) -> int:
    """`/` rounds up, as a count of tiles does; `//` rounds down. Raises ValueError."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int() as number):
                return number
            case ast.Name(name):
                if name not in names:
                    raise ValueError(unknown("name", name, names))
                return names[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
        raise SyntaxError

    try:
        return value(ast.parse(expression.strip()[:200], mode="eval").body)
    except SyntaxError:
        raise ValueError(
            f"{shown(expression)} may hold only names, numbers and + - * / //"
        ) from None


def dimensions(expressions: Sequence[str], names: Mapping[str, int]) -> tuple[int, int, int]:
    x, y, z = (evaluate(expression, names) for expression in (*expressions, "1", "1", "1")[:3])
    return x, y, z
