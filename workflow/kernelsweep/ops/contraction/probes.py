"""Data on which a sound GEMM has exactly one right answer."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kernelsweep.data.dtypes import E8M0, F4, DType, Scalar
from kernelsweep.data.fill import choose, generator, random_key
from kernelsweep.data.recipes import MOST_ENTRIES, WALK_VALUES, Pattern, Recipe, Rule
from kernelsweep.ops.base import EXACT, Data, Scalars
from kernelsweep.ops.contraction.block_data import long_scales, quantised
from kernelsweep.ops.contraction.definition import Contraction
from kernelsweep.ops.contraction.epilogue import GATES, NONE

# (alpha, beta) that no solution can have a shortcut for, and that add at most two bits to a sum.
_GENERAL: dict[str, tuple[Scalar, Scalar]] = {
    "int": (-2, 3),
    "float": (-0.5, 1.5),
    "complex": (-0.5 + 1j, 1.5 - 0.5j),
}
_C_VALUES = (-3, -2, -1, 1, 2, 3)
_SPARE_BITS = 3
_MOST_SCALE_SHIFT = 40
"""Far beyond f16, and both scales together are far within f32."""
_SPARSE_TERMS = 4
# Powers of two, so that they round nothing. No scale is 1, so that each shows if it is ignored.
_EPILOGUE_VALUES: dict[str, Sequence[float]] = {
    "bias": _C_VALUES,
    "scale_a": (1 / 4, 1 / 2),
    "scale_b": (1 / 2, 2),
    "scale_d": (1 / 2,),
}


def names(gemm: Contraction) -> tuple[str, ...]:
    """Kernels branch on alpha and beta being 0 or 1, so all nine combinations occur."""
    branches = ("scaled", "beta_zero", "beta_one", "alpha_one", "both_one", "both_zero")
    floats = ("mantissa_a", "mantissa_b", "mantissa_alpha")
    precision = ("full_range",) if gemm.types.a.kind == "int" else floats
    bias = () if gemm.epilogue.bias == NONE else ("mantissa_bias",)
    scales = (f"mantissa_scale_{x}" for x, block in gemm.blocks.items() if block.dtype is not E8M0)
    # A gate's exponential may overflow long before its input does.
    has_range = gemm.types.a.kind != "int" and gemm.epilogue.activation not in GATES
    ranges = ("large", "small") if has_range else ()
    return (EXACT, *branches, "alpha_zero", "mantissa_beta", *precision, *bias, *scales, *ranges)


def build(gemm: Contraction, name: str, seed: int) -> Data:
    alpha, beta = _GENERAL[gemm.types.a.kind]
    # The problem's own branches, except that the product must show.
    own = narrow_scalars(gemm, gemm.drawn_scalars(seed))
    dense = {
        EXACT: (own["alpha"] or alpha, own["beta"]),
        "scaled": (alpha, beta),
        "beta_zero": (alpha, 0),
    }
    if name in dense:
        return _dense(gemm, *dense[name], seed)
    # Dense sums need a small alpha to fit a narrow output; these must keep alpha and beta.
    small = {
        "beta_one": (-alpha, 1),
        "alpha_one": (1, -beta),
        "both_one": (1, 1),
        "both_zero": (0, 0),
    }
    if name in small:
        return cancelling(gemm, _scalars(*small[name]), seed)
    if name in ("large", "small"):
        return _extreme(gemm, _scalars(*dense[EXACT]), seed, large=name == "large")
    if name == "full_range":
        limit = min(math.isqrt(2**30 // max(1, gemm.k)), 2**14)
        values = range(-128, 128) if gemm.types.a.precision == 7 else range(-limit, limit + 1)
        return Data({x: _draw(gemm, x, values, seed) for x in "ab"}, _scalars(1, 0))
    if name.startswith("mantissa_scale"):
        return _scale_precision(gemm, name[-1], seed)
    return _precision(gemm, name, seed)


def _precision(gemm: Contraction, name: str, seed: int) -> Data:
    """Each element of D is one full-mantissa number times ones, so any lost bit shows."""
    one = 2 ** (gemm.types.compute.precision - 1)
    # -1.0101...1 in binary, or for integers a value that no 8-bit type holds.
    scalar = -21845 if gemm.types.a.kind == "int" else -(one + (one // 3 | 1)) / one
    full, hot, alpha, beta = {
        "mantissa_a": ("a", "b", 1, 0),
        "mantissa_b": ("b", "a", 1, 0),
        "mantissa_alpha": ("", "a", scalar, 0),
        "alpha_zero": ("c", "", 0, 1),
        "mantissa_beta": ("", "", 0, scalar),
        "mantissa_bias": ("bias", "", 1, 0),
    }[name]

    def operand(x: str) -> Recipe:
        if x == full:
            return _full_mantissa(gemm, x, seed)
        if x == hot:
            return _along_k(gemm, x, Rule.ONE_HOT, (0, 1), seed)
        return _draw(gemm, x, (-1, 1), seed)

    recipes = {x: operand(x) for x in ("abc" if beta else "ab")}
    recipes |= _epilogue_recipes(gemm, seed, bias=(0,))
    if full == "bias":
        recipes["a"], recipes["bias"] = _draw(gemm, "a", (0,), seed), operand("bias")
    return quantised(gemm, Data(recipes, _scalars(alpha, beta), exact=True), seed)


def _scale_precision(gemm: Contraction, x: str, seed: int) -> Data:
    """Each element of D is the sum of a few long scales of `x`, with random signs.

    One scale alone would not do: a narrow D rounds it just as a narrow step on the way does.
    """
    zeros = min(MOST_ENTRIES - 2, max(0, 2 * gemm.k // _SPARSE_TERMS - 2))
    sparse = "a" if gemm.m > gemm.n else "b"
    recipes = {y: _draw(gemm, y, (-1, 1, *[0] * zeros * (y == sparse)), seed) for y in "ab"}
    recipes |= _epilogue_recipes(gemm, seed, bias=(0,))
    name = f"scale_{x}"
    recipes[name] = long_scales(gemm.tensor(name), generator(seed, gemm.data_key, name, "mantissa"))
    return quantised(gemm, Data(recipes, _scalars(1, 0), exact=True), seed)


def _extreme(gemm: Contraction, scalars: Scalars, seed: int, *, large: bool) -> Data:
    """Powers of two near one end of the types' normal range, with one product in each sum.

    No order of summing can then overflow or round, and a narrower type anywhere on the way shows.
    """

    def room(dtype: DType) -> int:
        """In powers of two from 1, less what alpha, beta and the scales may add."""
        if large:
            return math.floor(math.log2(dtype.largest)) - _SPARE_BITS
        # A fifth of the way up, so that a flush to zero is far beyond the bound of `less_precise`.
        return int(-0.8 * math.log2(dtype.smallest_normal)) - _SPARE_BITS

    types, sign = gemm.types, 1 if large else -1
    total = max(0, min(map(room, (types.c, types.d, types.compute))))
    of_b = max(0, min(room(types.b), total // 2))
    of_a = max(0, min(room(types.a), total - of_b))
    a, b = 2.0 ** (sign * of_a), 2.0 ** (sign * of_b)
    # Block scales take the room that is left. An operand may be dequantised to the other's type.
    left = min([total - of_a - of_b, *(room(t) - of_a - of_b for t in types[:2] if t.size > 1)])
    shift = sign * max(0, min(_MOST_SCALE_SHIFT, left // 2))
    product = a * b * 2.0 ** (shift * len(gemm.blocks))
    recipes = {
        "a": _draw(gemm, "a", (-a, a), seed),
        "b": _along_k(gemm, "b", Rule.ONE_HOT, (0, b), seed),
        **_epilogue_recipes(gemm, seed, bias=(0,)),
    }
    if scalars["beta"] != 0:
        recipes["c"] = _draw(gemm, "c", (-product, product), seed)
    data = Data(recipes, scalars, exact=True)
    return quantised(gemm, data, seed, dict.fromkeys(gemm.blocks, shift))


def with_c(gemm: Contraction, data: Data, seed: int) -> Data:
    """A probe with beta 0 has no C."""
    if data.scalars["beta"] == 0 or "c" in data.recipes:
        return data
    return replace(data, recipes={**data.recipes, "c": _draw(gemm, "c", _C_VALUES, seed)})


def narrow_scalars(gemm: Contraction, scalars: Scalars) -> Scalars:
    """0 and 1 stay, and so does the sign of any other value."""
    general = _scalars(*_GENERAL[gemm.types.a.kind])

    def like(value: Scalar, stand_in: Scalar) -> Scalar:
        if value in (0, 1):
            return value
        return stand_in if (value.real < 0) == (stand_in.real < 0) else -stand_in

    return {name: like(value, general[name]) for name, value in scalars.items()}


def _scalars(alpha: Scalar, beta: Scalar) -> Scalars:
    return {"alpha": alpha, "beta": beta}


def _draw(gemm: Contraction, x: str, values: Sequence[float], seed: int) -> Recipe:
    tensor = gemm.numbers(x)
    return choose(values, tensor.dtype, tensor.shape, generator(seed, gemm.data_key, x, "probe"))


def _epilogue_recipes(gemm: Contraction, seed: int, **own: Sequence[float]) -> dict[str, Recipe]:
    names = [tensor.name for tensor in gemm.epilogue.tensors(gemm.m, gemm.n)]
    return {x: _draw(gemm, x, own.get(x, _EPILOGUE_VALUES[x]), seed) for x in names}


def _completed(gemm: Contraction, recipes: dict[str, Recipe], scalars: Scalars, seed: int) -> Data:
    data = Data(recipes | _epilogue_recipes(gemm, seed), scalars, exact=True)
    return with_c(gemm, quantised(gemm, data, seed), seed)


def _dense(gemm: Contraction, alpha: Scalar, beta: Scalar, seed: int) -> Data:
    """Integers, none of them zero, so that every term shows in the sum.

    With values up to r, any partial sum in any order is a whole number up to terms * r**2. It is
    exact if that fits the accumulator's significand, with two bits spare for alpha and beta * C.
    Complex products hold two terms each, and the three-multiplication method doubles them again.
    """
    types = gemm.types
    terms = max(1, gemm.k) * types.a.lanes * (8 if types.a.kind == "complex" else 1)
    limit = min(3, math.isqrt(2 ** (types.compute.precision - 2) // terms))
    if limit == 0:
        return cancelling(gemm, _scalars(alpha, beta), seed)
    values = tuple(value for value in range(-limit, limit + 1) if value)

    # The sums have mean zero, so ten standard deviations hold them all.
    deviation = math.sqrt(terms) * sum(value**2 for value in values) / len(values)
    if types.a.kind == "float":
        shrink = 2.0 ** -max(0, math.ceil(math.log2(16 * deviation / types.d.largest)))
        alpha *= shrink
        if beta not in (0, 1):
            # As large as the product, or a narrow output would round beta * C away.
            beta *= shrink * 2.0 ** max(0, math.floor(math.log2(deviation)) - 2)
    recipes = {x: _draw(gemm, x, values, seed) for x in "ab"}
    return _completed(gemm, recipes, _scalars(alpha, beta), seed)


def cancelling(gemm: Contraction, scalars: Scalars, seed: int) -> Data:
    """Dense data whose partial sums stay tiny, so that it is exact even in bf16.

    At even k, A holds the steps of a walk x[i] on -1..1 and B holds ones; at odd k the roles are
    exchanged. A sum over any run of k telescopes to the difference of the walks' ends. Each walk
    starts below and ends above all its other points, so that a dropped head or tail of K changes
    every element. Random signs per row, column and k make misplaced elements show.

    A wrong scale would not show on a block whose sum is 0, so the walks make those sums odd.
    """
    period = min((block.depth // 2 for block in gemm.blocks.values()), default=0)
    walks = {x: _along_k(gemm, x, Rule.WALK, WALK_VALUES, seed) for x in "ab"}
    k_signs = random_key(generator(seed, gemm.data_key, "k"))
    recipes: dict[str, Recipe] = {
        x: replace(walk, shared_key=k_signs, parity=i, period=period)
        for i, (x, walk) in enumerate(walks.items())
    }
    return _completed(gemm, recipes, scalars, seed)


def _along_k(gemm: Contraction, x: str, rule: Rule, values: Sequence[float], seed: int) -> Pattern:
    tensor, k_is_fastest = gemm.numbers(x), gemm.k_is_fastest(x)
    table, key = (
        tensor.dtype.real_elements(values),
        random_key(generator(seed, gemm.data_key, x, "k")),
    )
    return Pattern(rule, tensor.dtype, tensor.shape, table, -1 if k_is_fastest else -2, key)


def _full_mantissa(gemm: Contraction, x: str, seed: int) -> Recipe:
    """Values in +-[1, 2) whose last bit is set, so that any narrower type changes each one."""
    tensor = gemm.numbers(x)
    if tensor.dtype.kind == "int":
        return _draw(gemm, x, range(-127, 128), seed)
    if tensor.dtype is F4:
        # Divided by their scales, these are all its numbers.
        return _draw(gemm, x, _C_VALUES, seed)
    rng = generator(seed, gemm.data_key, x, "mantissa")
    one = 2 ** (tensor.dtype.precision - 1)
    values = (rng.integers(one, 2 * one, 4096) | 1) / one * rng.choice([-1, 1], 4096)
    return choose(values, tensor.dtype, tensor.shape, rng)
