"""Arrays that cover an element type's whole range, edges first."""

import ml_dtypes
import numpy as np

from onnxide import dtypes

NUMBERS = [dtype for dtype in dtypes.BY_NAME.values() if dtype.kind]


def edges(dtype):
    if dtype is dtypes.BOOL:
        return np.array([False, True])
    if dtype.is_integer:
        info = ml_dtypes.iinfo(dtype.numpy)
        near = [0, 1, -1, 2, -2, 3, dtype.bits - 1, dtype.bits, 2**24 + 1, 2**32, -(2**32) - 1]
        values = [info.min, info.max, info.min + 1, info.max - 1, *near]
        return np.array([v for v in values if info.min <= v <= info.max], dtype.numpy)
    info = ml_dtypes.finfo(dtype.numpy)
    values = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -3, 2.5, np.inf, -np.inf, np.nan, info.max, info.min]
    return np.array([float(value) for value in values]).astype(dtype.numpy)


def bit_patterns(dtype, count, generator):
    """Uniformly random codes: all exponents are equally likely."""
    if dtype is dtypes.BOOL:
        return generator.random(count) < 0.5
    width = 6 if dtype.name.startswith("float6") else dtype.bits
    return generator.integers(0, 2**width, count, f"u{dtype.numpy.itemsize}").view(dtype.numpy)


def full_range(dtype, count, seed=0):
    """Half random codes, half numbers of everyday sizes.

    There is no float32 subnormal among them, since a device may take one for zero.
    """
    generator = np.random.default_rng(seed)
    values = bit_patterns(dtype, count, generator)
    if dtype.is_float:
        with np.errstate(all="ignore"):
            values[::2] = (generator.standard_normal(values[::2].size) * 3).astype(dtype.numpy)
            values[np.abs(values.astype(np.float64)) < np.finfo(np.float32).tiny] = 0
    elif dtype.is_integer and dtype.native:
        values[::2] >>= generator.integers(0, dtype.bits, values[::2].size).astype(dtype.numpy)
    return values


def pairs(dtype, count):
    """Two operands in which every edge meets every other."""
    a, b, edge = full_range(dtype, count, 1), full_range(dtype, count, 2), edges(dtype)
    a[: edge.size**2], b[: edge.size**2] = np.repeat(edge, edge.size), np.tile(edge, edge.size)
    return a, b
