"""The values of each init mode."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from kernelsweep.data.dtypes import Array, DType
from kernelsweep.data.modes import SHAPED_INIT_MODES
from kernelsweep.errors import UnsupportedError

_FLOAT_ONLY = ("NaN", "Inf", "Trig", "Denorm")
_REAL_CONSTANTS = {"Zero": 0, "One": 1, "Two": 2, "NegOne": -1}
_RANDOM_LIMITS = {"f32": 100, "tf32": 100, "c64": 100, "f64": 1000, "c128": 1000}


def generator(seed: int, *names: str) -> np.random.Generator:
    """A stream that depends on nothing but the seed and the names (problem, tensor)."""
    name = hashlib.sha256("\0".join(names).encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(name[:16])])


def require_meaning(mode: str, dtype: DType) -> None:
    if dtype.kind == "int" and mode.startswith(_FLOAT_ONLY):
        raise UnsupportedError(f"init mode {mode} has no meaning for {dtype.name}")


def fill(mode: str, dtype: DType, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """An array of `dtype` elements; `shape` is outermost first."""
    require_meaning(mode, dtype)
    parts_shape = (*shape, dtype.parts)
    if mode == "Random" or (mode == "RandomNarrow" and dtype.kind == "int"):
        limit = _RANDOM_LIMITS.get(dtype.name, 3)
        return choose(range(-limit, limit + 1), dtype, shape, rng)
    if mode in ("Uniform", "Normal", "RandomNarrow"):
        return dtype.pack(dtype.round_parts(_random(mode, dtype, parts_shape, rng)))

    values = _shaped(mode, shape) if mode in SHAPED_INIT_MODES else _constant(mode, dtype)
    parts = np.zeros(parts_shape, dtype.part)
    counting = mode.startswith("Serial")
    real = dtype.kind == "complex" and (mode in _REAL_CONSTANTS or mode == "Identity")
    filled = parts[..., :1] if counting or real else parts
    filled[...] = dtype.round_parts(values)[..., None]
    return dtype.pack(parts)


def choose(
    values: Sequence[float], dtype: DType, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """Elements whose every part is drawn evenly from `values`."""
    table = dtype.round_parts(values)
    picks = rng.integers(len(table), size=(*shape, dtype.parts), dtype=np.uint16)
    # Indexing is several times faster on a native type than on one from ml_dtypes.
    return dtype.pack(table.view(f"u{table.itemsize}")[picks].view(dtype.part))


def _random(mode: str, dtype: DType, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    wide = np.float64 if dtype.precision > 24 else np.float32
    if mode == "Normal":
        normal = rng.standard_normal(shape, wide)
        return np.rint(32 * normal).clip(-128, 127) if dtype.kind == "int" else normal
    if dtype.kind == "int":
        return rng.integers(-128, 128, shape, np.int8)
    if mode == "Uniform":
        uniform = rng.random(shape, wide)
        uniform *= 2
        uniform -= 1
        return uniform
    lowest = max(-189 if dtype.precision > 24 else -100, round(math.log2(dtype.smallest_normal)))
    one = 2 ** (dtype.precision - 1)
    mantissas = rng.integers(one, 2 * one, shape) / one * rng.choice([-1, 1], shape)
    return np.asarray(np.ldexp(mantissas, rng.integers(lowest, 1, shape, np.int32)))


def _shaped(mode: str, shape: tuple[int, ...]) -> Array:
    dim0 = np.arange(shape[-1])
    dim1 = np.arange(shape[-2])[:, None] if len(shape) > 1 else np.zeros(1, int)
    if mode == "SerialDim0":
        return dim0
    if mode == "SerialDim1":
        return dim1
    if mode == "Identity":
        return np.asarray(dim0 == dim1, np.int8)
    position = np.arange(math.prod(shape)).reshape(shape)
    if mode == "SerialIdx":
        return position
    wave: Array = np.sin(position) if mode.endswith("Sin") else np.cos(position)
    return np.abs(wave) if "Abs" in mode else wave


def _constant(mode: str, dtype: DType) -> Array:
    integer = dtype.kind == "int"
    infinity = math.inf if dtype.has_infinity else math.nan
    constants = {
        **_REAL_CONSTANTS,
        "NaN": math.nan,
        "Inf": infinity,
        "BadInput": dtype.largest if integer else math.nan,
        "BadOutput": -dtype.largest - 1 if integer else infinity,
        "Max": dtype.largest,
        "DenormMin": dtype.smallest_subnormal,
        "DenormMax": dtype.smallest_normal - dtype.smallest_subnormal,
    }
    return np.asarray(constants[mode])
