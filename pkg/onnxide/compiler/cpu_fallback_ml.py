"""The operators of `ai.onnx.ml` that `onnx.reference` lacks, or that give other results there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxide.compiler import cpu_fallback_learners as learners
from onnxide.dtypes import Array
from onnxide.errors import ModelError


def ZipMap(
    x: Array, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, float]]:
    labels: Sequence[Any] = classlabels_strings or classlabels_int64s
    if x.ndim not in (1, 2) or x.shape[-1] != len(labels):
        raise ModelError(f"expected rows of {len(labels)} values, one for each label")
    return [dict(zip(labels, row)) for row in np.atleast_2d(x).tolist()]


def CastMap(
    x: dict[int, Any], *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> Array:
    conversions: dict[str, tuple[Callable[[Any], Any], Any, Any]] = {
        "TO_FLOAT": (float, np.float32, 0.0),
        "TO_INT64": (int, np.int64, 0),
        "TO_STRING": (lambda item: item if isinstance(item, str) else f"{item:f}", object, "0.f"),
    }
    convert, dtype, absent = conversions[cast_to]
    keys = sorted(x) if map_form == "DENSE" else range(max_map)
    return np.array([[convert(x[key]) if key in x else absent for key in keys]], dtype)


def CategoryMapper(
    x: Array,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Array:
    if len(cats_int64s) != len(cats_strings):
        raise ModelError("cats_int64s and cats_strings differ in length")
    items = x.reshape(-1).tolist()
    if x.dtype.kind in "OU":
        numbers = dict(zip(cats_strings, cats_int64s))
        return np.array([numbers.get(i, default_int64) for i in items], np.int64).reshape(x.shape)
    names = dict(zip(cats_int64s, cats_strings))
    return np.array([names.get(i, default_string) for i in items], object).reshape(x.shape)


def DictVectorizer(
    x: dict[Any, Any],
    *,
    int64_vocabulary: Sequence[int] = (),
    string_vocabulary: Sequence[str] = (),
) -> Array:
    """A map carries no element type, so its values decide: string, int64 or else float32."""
    kinds = {type(value) for value in x.values()}
    dtype, absent = {str: (object, ""), int: (np.int64, 0)}.get(
        kinds.pop() if len(kinds) == 1 else float, (np.float32, 0)
    )
    keys: Sequence[Any] = string_vocabulary or int64_vocabulary
    return np.array([[x.get(key, absent) for key in keys]], dtype)


def Normalizer(x: Array, *, norm: str = "MAX") -> Array:
    rows = x.astype(np.float32)
    if norm == "MAX":
        scale = rows.max(-1, keepdims=True)
    else:
        scale = np.linalg.norm(rows, {"L1": 1, "L2": 2}[norm], -1, keepdims=True)
    return rows / np.where(scale == 0, np.float32(1), scale)


def _first_label_encoder(
    x: Array, *, classes_strings: Sequence[str] = (), **defaults: Any
) -> Array:
    numbers = range(len(classes_strings))
    return CategoryMapper(x, cats_int64s=numbers, cats_strings=classes_strings, **defaults)


def find(op: str, opset: int) -> Callable[..., Any] | None:
    return _first_label_encoder if (op, opset) == ("LabelEncoder", 1) else _OPERATORS.get(op)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "LinearClassifier": learners.LinearClassifier,
    "Normalizer": Normalizer,
    "SVMClassifier": learners.SVMClassifier,
    "TreeEnsembleClassifier": learners.TreeEnsembleClassifier,
    "TreeEnsembleRegressor": learners.TreeEnsembleRegressor,
    "DictVectorizer": DictVectorizer,
    "ZipMap": ZipMap,
    "CastMap": CastMap,
    "CategoryMapper": CategoryMapper,
}
