"""Inputs for a model that nothing is known about but its signature."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import InputError, LimitError

_MOST_ELEMENTS = 1 << 27


def example_feeds(
    session: Any, sizes: Mapping[str, int] | None = None, *, seed: int = 0
) -> dict[str, Any]:
    """Made-up feeds for every input. `sizes` sets free dimensions by name.

    Other free dimensions are guessed: a batch of 1, an empty cache with heads of 64, 3 channels
    of 224 by 224 pixels, and 16 of anything else. Floats are random in [0, 1). Integers are 1,
    which is a valid index, size, divisor and mask. Booleans are true only in masks.
    """
    free = {size for spec in session.inputs for size in spec.shape or () if isinstance(size, str)}
    chosen = dict(sizes or {})
    if unknown := sorted(chosen.keys() - free):
        raise InputError(f"no input has the free dimensions {unknown}; there are {sorted(free)}")
    random = np.random.default_rng(seed)
    feeds: dict[str, Any] = {}
    for spec in session.inputs:
        if spec.dtype is None:
            raise InputError(f"input {spec.name!r} declares no element type, so write its feed")
        shape = _shape((None,) if spec.shape is None else tuple(spec.shape), chosen)
        if math.prod(shape) > _MOST_ELEMENTS:
            raise LimitError(f"input {spec.name!r} of shape {shape} is too large to generate")
        values = _values(spec.name, np.dtype(spec.dtype), shape, random)
        feeds[spec.name] = [values] if spec.sequence else values
    return feeds


def _shape(declared: tuple[int | str | None, ...], chosen: dict[str, int]) -> tuple[int, ...]:
    shape = []
    for axis, size in enumerate(declared):
        if isinstance(size, int):
            shape.append(size)
            continue
        guess = _guess((size or "").lower(), axis, declared)
        # Dimensions of one name must agree, whatever their positions suggest.
        shape.append(chosen.setdefault(size, guess) if size and size != "?" else guess)
    return tuple(shape)


def _guess(name: str, axis: int, declared: tuple[int | str | None, ...]) -> int:
    if "batch" in name or (axis == 0 and len(declared) > 1):
        return 1
    if name.startswith("past") and "+" not in name:
        return 0
    if "channel" in name:
        return 3
    if name.endswith(("head_size", "head_dim", "cache_dim")):
        return 64
    is_image = len(declared) == 4 and 3 in (declared[1], declared[3]) and "seq" not in name
    return 224 if "height" in name or "width" in name or is_image else 16


def _values(
    name: str, dtype: np.dtype[Any], shape: tuple[int, ...], random: np.random.Generator
) -> Array:
    if dtype.kind in "fc":
        return np.asarray(random.random(shape, np.float32), dtype)
    if dtype.kind in "iu":
        return np.ones(shape, dtype)
    if dtype.kind == "b":
        return np.full(shape, "mask" in name.lower())
    if dtype.kind == "O":
        return np.full(shape, "text", object)
    return np.zeros(shape, dtype)
