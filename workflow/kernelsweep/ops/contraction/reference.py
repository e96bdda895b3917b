"""GEMM's reference in NumPy, with the range that each element may take.

Arrays are row-major, so everything here is transposed: D^T[n, m] = op(B)^T[n, k] op(A)^T[k, m].
"""

import cmath

import numpy as np

from kernelsweep.data.dtypes import F4, Array, DType
from kernelsweep.data.expected import Claim, Expected
from kernelsweep.ops.base import Data
from kernelsweep.ops.contraction.bound import Terms, bound, magnitude
from kernelsweep.ops.contraction.definition import Contraction
from kernelsweep.ops.contraction.epilogue import NONE


def expected(gemm: Contraction, data: Data, *, loose: bool, blas: bool) -> Expected:
    with np.errstate(all="ignore"):
        terms = _terms(gemm, data)
        claims = np.full((gemm.batch, gemm.n, gemm.m), Claim.BETWEEN, np.uint8)
        special = None
        if not data.exact:
            terms, special = _set_aside_non_finite(gemm, terms)
        a, b, c, alpha, beta, bias, scale_a, scale_b = _dequantised(gemm, terms)
        factor = alpha * (scale_a * scale_b)
        value = np.broadcast_to(factor * product(b, a, blas) + (beta * c + bias), claims.shape)
        if data.exact and not loose:
            return Expected.within(gemm.types.d, *_finished(gemm, data, value, None))

        rule = bound(gemm, terms, data, loose=loose)
        sums = product(magnitude(b), magnitude(a), blas)
        addend = magnitude(np.asarray(beta)) * magnitude(c) + np.abs(bias)
        total = np.broadcast_to(magnitude(factor) * sums + addend, claims.shape).astype(np.float64)
        error = rule.strict.of(total)
        highest = np.maximum(np.maximum(sums, total), rule.scaled_input)
        overflows = ~(highest + error <= rule.largest_sum) | (total > rule.largest_total)
        vacuous = error > total / 2 + 1
        if loose:
            more = rule.partial.of(total) + rule.narrowed.of(total)
            error = error + (np.floor(more) if gemm.types.d.kind == "int" else more)
        claims[overflows | vacuous] = Claim.NOTHING
        if special is not None:
            claims = np.where(special == Claim.BETWEEN, claims, special).astype(np.uint8)
        return Expected.within(gemm.types.d, *_finished(gemm, data, value, error), claims)


def _dequantised(gemm: Contraction, terms: Terms) -> Terms:
    """With the block scales moved into their operands."""
    one = np.ones((1, 1, 1), terms.a.dtype)
    if block := gemm.blocks.get("a"):
        scales = block.spread(terms.scale_a, gemm.m, gemm.k).swapaxes(1, 2)
        terms = terms._replace(a=terms.a * scales, scale_a=one)
    if block := gemm.blocks.get("b"):
        terms = terms._replace(b=terms.b * block.spread(terms.scale_b, gemm.n, gemm.k), scale_b=one)
    return terms


def _finished(
    gemm: Contraction, data: Data, value: Array, error: Array | None
) -> tuple[Array, Array | None]:
    """After the activation and D's scale, whose own rounding the bound has counted."""
    value, error = gemm.epilogue.activate(value, error)
    if "scale_d" not in data.arrays:
        return value, error
    scale = data.arrays["scale_d"]
    return value * scale, None if error is None else error * scale


def _terms(gemm: Contraction, data: Data) -> Terms:
    # What is exact in the accumulator is exact in f32, which halves the time and the memory.
    single = data.exact and gemm.types.compute.precision <= 24
    real, complex_ = (np.float32, np.complex64) if single else (np.float64, np.complex128)
    wide = complex_ if gemm.types.a.kind == "complex" else real

    def operand(x: str, trans: str) -> Array:
        dtype: DType = getattr(gemm.types, x)
        array = data.arrays[x]
        if dtype is F4:
            codes = np.stack([array & 15, array >> 4], -1)
            array = codes.reshape(gemm.numbers(x).shape).view(F4.storage)
        array = array if trans == "N" else array.swapaxes(1, 2)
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
    return Terms(
        a, b, c, alpha, beta, vector("bias", 0), vector("scale_a", 1), vector("scale_b", 1)
    )


def product(left: Array, right: Array, blas: bool) -> Array:
    if blas:
        return np.asarray(np.matmul(left, right))
    # einsum's own loops, which are fastest when the summed axis is contiguous.
    rows, columns = np.ascontiguousarray(left), np.ascontiguousarray(right.swapaxes(1, 2))
    return np.asarray(np.einsum("...nk,...mk->...nm", rows, columns, optimize=False))


def _set_aside_non_finite(gemm: Contraction, terms: Terms) -> tuple[Terms, Array]:
    """Zero each NaN and Inf, and return the claims on the elements that they reach.

    Whether Inf turns into NaN depends on the order of operations, so the claim is only that the
    result is not finite. BLAS lets a solution skip the product when alpha is 0, and an fp8 output
    may saturate Inf, and an activation may turn either into 0: no claim is made then.
    """
    a, b, c, alpha, beta, bias, *_ = terms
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
    return terms._replace(alpha=alpha, beta=beta), np.where(by_c, certain, claims)
