"""GEMM's reference, and a worst-case bound on each element's error.

Arrays are row-major, so everything here is transposed: D^T[n, m] = op(B)^T[n, k] op(A)^T[k, m].
"""

from __future__ import annotations

import cmath
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kernelsweep.data.dtypes import Array, DType, Scalar
from kernelsweep.data.expected import Claim, Expected
from kernelsweep.ops.gemm.epilogue import NONE

if TYPE_CHECKING:
    from kernelsweep.ops.base import Data
    from kernelsweep.ops.gemm.problem import Gemm

# The declared bound of `less_precise`. Inputs may be cut to bf16's precision, and partial sums
# may be rounded this many times to the output type or to an fp8 matrix unit's short accumulator.
LOOSE_INPUT_PRECISION = 8
LOOSE_PARTIAL_ROUNDINGS = 32
FP8_ACCUMULATOR_PRECISION = 13


class _Terms(NamedTuple):
    a: Array
    b: Array
    c: Array
    alpha: Scalar
    beta: Scalar
    bias: Array
    scale: Array
    """Of each element's product: scale_a times scale_b."""


class _Peaks(NamedTuple):
    """The largest magnitudes. Each takes a pass over an operand, and several bounds need them."""

    a: float
    b: float
    alpha: float
    beta: float


def expected(gemm: Gemm, data: Data, *, loose: bool, blas: bool) -> Expected:
    with np.errstate(all="ignore"):
        terms = _terms(gemm, data)
        claims = np.full((gemm.batch, gemm.n, gemm.m), Claim.BETWEEN, np.uint8)
        special = None
        if not data.exact:
            terms, special = _set_aside_non_finite(gemm, terms)
        a, b, c, alpha, beta, bias, scale = terms
        factor = alpha * scale
        value = np.broadcast_to(factor * _product(b, a, blas) + (beta * c + bias), claims.shape)
        if data.exact and not loose:
            return Expected.within(gemm.types.d, *_finished(gemm, data, value, None))

        peaks = _Peaks(*map(_largest, (a, b, factor, beta)))
        sums = _product(_magnitude(b), _magnitude(a), blas)
        addend = _magnitude(np.asarray(beta)) * _magnitude(c) + np.abs(bias)
        total = _magnitude(factor) * sums + addend
        total = np.broadcast_to(total, claims.shape).astype(np.float64)
        error = np.zeros(claims.shape) if data.exact else _strict_error(gemm, terms, peaks, total)
        # Alpha may be applied to either input or to the sum, so each must fit.
        scaled_input = peaks.alpha * max(peaks.a, peaks.b)
        highest = np.maximum(np.maximum(sums, total), scaled_input)
        overflows = ~(highest + error <= gemm.types.compute.largest)
        vacuous = error > total / 2 + 1
        if loose:
            error = error + _loose_error(gemm, terms, peaks, total)
            overflows |= total > gemm.types.d.largest
        claims[overflows | vacuous] = Claim.NOTHING
        if special is not None:
            claims = np.where(special == Claim.BETWEEN, claims, special).astype(np.uint8)
        return Expected.within(gemm.types.d, *_finished(gemm, data, value, error), claims)


def _finished(
    gemm: Gemm, data: Data, value: Array, error: Array | None
) -> tuple[Array, Array | None]:
    """After the activation and D's scale, whose own rounding `_roundings` has counted."""
    value, error = gemm.epilogue.activate(value, error)
    if "scale_d" not in data.arrays:
        return value, error
    scale = data.arrays["scale_d"]
    return value * scale, None if error is None else error * scale


def _terms(gemm: Gemm, data: Data) -> _Terms:
    # What is exact in the accumulator is exact in f32, which halves the time and the memory.
    single = data.exact and gemm.types.compute.precision <= 24
    real, complex_ = (np.float32, np.complex64) if single else (np.float64, np.complex128)
    wide = complex_ if gemm.types.a.kind == "complex" else real

    def operand(x: str, trans: str) -> Array:
        dtype: DType = getattr(gemm.types, x)
        array = data.arrays[x] if trans == "N" else data.arrays[x].swapaxes(1, 2)
        if dtype.lanes > 1:
            lanes = dtype.unpack(array)
            batch, outer, inner = array.shape
            if x == "a":
                array = lanes.swapaxes(2, 3).reshape(batch, outer * dtype.lanes, inner)
            else:
                array = lanes.reshape(batch, outer, inner * dtype.lanes)
        return array.astype(wide).conj() if trans == "C" else array.astype(wide)

    alpha, beta = data.scalars["alpha"], data.scalars["beta"]
    c = data.arrays["c"].astype(wide) if beta != 0 else np.zeros((1, 1, 1), wide)

    def vector(name: str, absent: int) -> Array:
        return data.arrays.get(name, np.full((1, 1, 1), absent)).astype(real)

    a, b = operand("a", gemm.trans[0]), operand("b", gemm.trans[1])
    scale = vector("scale_a", 1) * vector("scale_b", 1)
    return _Terms(a, b, c, alpha, beta, vector("bias", 0), scale)


def _product(left: Array, right: Array, blas: bool) -> Array:
    if blas:
        return np.asarray(np.matmul(left, right))
    # einsum's own loops, which are fastest when the summed axis is contiguous.
    rows, columns = np.ascontiguousarray(left), np.ascontiguousarray(right.swapaxes(1, 2))
    return np.asarray(np.einsum("...nk,...mk->...nm", rows, columns, optimize=False))


def _magnitude(array: Array) -> Array:
    """For complex numbers |re| + |im|, which bounds either part of a product."""
    size: Array = np.abs(array.real)
    return size + np.abs(array.imag) if np.iscomplexobj(array) else size


def _set_aside_non_finite(gemm: Gemm, terms: _Terms) -> tuple[_Terms, Array]:
    """Zero each NaN and Inf, and return the claims on the elements that they reach.

    Whether Inf turns into NaN depends on the order of operations, so the claim is only that the
    result is not finite. BLAS lets a solution skip the product when alpha is 0, and an fp8 output
    may saturate Inf, and an activation may turn either into 0: no claim is made then.
    """
    a, b, c, alpha, beta, bias, scale = terms
    bad_a, bad_b, bad_c, bad_bias = (~np.isfinite(x) for x in (a, b, c, bias))
    by_product = bad_a.any(1, keepdims=True) | bad_b.any(2, keepdims=True)
    by_product = by_product | (not cmath.isfinite(alpha))
    by_c = bad_c | bad_bias | (not cmath.isfinite(beta))
    saturates = gemm.types.d.size == 1 and any(np.isinf(x).any() for x in terms)
    certain = Claim.NOTHING if saturates or gemm.epilogue.activation != NONE else Claim.NOT_FINITE
    claims = np.where(
        by_product, certain if alpha != 0 and gemm.k else Claim.NOTHING, Claim.BETWEEN
    )
    a[bad_a], b[bad_b], c[bad_c], bias[bad_bias] = 0, 0, 0, 0
    alpha, beta = (x if cmath.isfinite(x) else 0 for x in (alpha, beta))
    return _Terms(a, b, c, alpha, beta, bias, scale), np.where(by_c, certain, claims)


def _whole(terms: _Terms) -> bool:
    def whole(array: Array) -> bool:
        return bool((array == np.round(array)).all())

    arrays = [np.atleast_3d(term) for term in terms]
    return all(whole(x[:, :1]) for x in arrays) and all(whole(x) for x in arrays)


def _largest(values: Array | Scalar) -> float:
    # Scalars too: Python's abs() raises an error on a complex number near the largest double.
    array = np.asarray(values)
    if np.iscomplexobj(array):
        return float(_magnitude(array).max(initial=0))
    return float(max(array.max(initial=0), -array.min(initial=0)))


def _roundings(gemm: Gemm) -> int:
    """On the longest path to an element: K products and sums, then alpha, beta and C."""
    return (gemm.k + 4 + len(gemm.epilogue_tensors)) * (2 if gemm.types.a.kind == "complex" else 1)


def _underflow(gemm: Gemm, peaks: _Peaks, step: float) -> float:
    """Each operation can lose `step`, which a later factor then multiplies."""
    factor = max(1, peaks.alpha, peaks.a, peaks.b)
    return float(_roundings(gemm) * step * factor)


def _strict_error(gemm: Gemm, terms: _Terms, peaks: _Peaks, total: Array) -> Array:
    """Higham's bound for a sum in any order: ((1 + e)**n - 1) times the sum of magnitudes.

    e is a whole unit in the last place, not half of one: matrix units truncate, and for f64 the
    other half is the reference's own rounding.
    """
    compute = gemm.types.compute
    if compute.kind == "int":
        return np.zeros(total.shape)
    growth = math.expm1(min(1, _roundings(gemm) * math.log1p(2.0 ** (1 - compute.precision))))
    error = growth * total + _underflow(gemm, peaks, compute.smallest_subnormal)
    exact = _whole(terms) and gemm.epilogue.scale_d == NONE
    return np.where(total <= 2.0**compute.precision, 0, error) if exact else error


def _loose_error(gemm: Gemm, terms: _Terms, peaks: _Peaks, total: Array) -> Array:
    """What narrower inputs and scalars, narrower partial sums and flushed subnormals can add."""
    types = gemm.types
    # Integer epilogues often pass through f32.
    precision = min(types.d.precision, 24) if types.d.kind == "int" else types.d.precision
    if types.a.size == 1 and types.a.kind == "float":
        precision = min(precision, FP8_ACCUMULATOR_PRECISION)
    error = np.zeros(total.shape)
    if precision < types.compute.precision:
        error += LOOSE_PARTIAL_ROUNDINGS * 2.0**-precision * total
        if _whole(terms):
            error[total <= 2.0**precision] = 0
    if types.d.kind == "int":
        return np.floor(error)

    flushed = _underflow(gemm, peaks, types.compute.smallest_normal) + types.d.smallest_normal
    bias = [] if gemm.epilogue.bias == NONE else [(terms.bias, gemm.tensor("bias").dtype, 1.0)]
    for array, dtype, weight in (
        *bias,
        (terms.a, types.a, peaks.alpha * gemm.k * peaks.b),
        (terms.b, types.b, peaks.alpha * gemm.k * peaks.a),
        (terms.c, types.c, peaks.beta),
    ):
        parts = (array.real, array.imag) if dtype.kind == "complex" else (array,)
        if dtype.precision > LOOSE_INPUT_PRECISION and not all(map(_is_short, parts)):
            error += 2.0 ** (1 - LOOSE_INPUT_PRECISION) * total
        if any(((part != 0) & (np.abs(part) < dtype.smallest_normal)).any() for part in parts):
            flushed += 2 * dtype.smallest_normal * weight
    scalars = np.array([terms.alpha, terms.beta], complex).view(float)
    if not _is_short(scalars):
        error += 2.0 ** (1 - LOOSE_INPUT_PRECISION) * total
    return error + flushed


def _is_short(array: Array) -> bool:
    """Whether every value has at most `LOOSE_INPUT_PRECISION` significant bits."""
    scaled = np.frexp(array)[0] * 2**LOOSE_INPUT_PRECISION
    return bool((scaled == np.round(scaled)).all())
