"""The operators of `ai.onnx.ml` that `onnx.reference` lacks, or that give other results there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler import cpu_fallback_learners as learners
from onnxide.dtypes import Array
from onnxide.errors import InputError, ModelError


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
    dtype: int = dtypes.FLOAT32.code,
) -> Array:
    """The reader adds `dtype`, which is that of the values that the model declares for `x`."""
    keys: Sequence[Any] = string_vocabulary or int64_vocabulary
    absent = "" if dtype == dtypes.STRING.code else 0
    return np.array([[x.get(key, absent) for key in keys]], dtypes.from_onnx(dtype).numpy)


def Normalizer(x: Array, *, norm: str = "MAX") -> Array:
    rows = x.astype(np.float32)
    if norm == "MAX":
        scale = rows.max(-1, keepdims=True)
    else:
        scale = np.linalg.norm(rows, {"L1": 1, "L2": 2}[norm], -1, keepdims=True)
    return rows / np.where(scale == 0, np.float32(1), scale)


def Scaler(x: Array, *, offset: Sequence[float], scale: Sequence[float]) -> Array:
    exact = x if x.dtype == np.float64 else x.astype(np.float32)
    return np.asarray((exact - np.array(offset, "f4")) * np.array(scale, "f4"), np.float32)


def Imputer(
    x: Array,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    replaced = replaced_value_float if imputed_value_floats else replaced_value_int64
    values = np.array(imputed_value_floats or imputed_value_int64s, x.dtype)
    missing = np.isnan(x) if np.isnan(replaced) else x == replaced
    return np.where(missing, values if values.shape == x.shape[-1:] else values[0], x)


def FeatureVectorizer(*inputs: Array, inputdimensions: Sequence[int]) -> Array:
    """Each input's rows are cut, or filled with zeros, to its width."""
    parts = []
    for x, width in zip(map(np.atleast_2d, inputs), inputdimensions, strict=True):
        rows = x.reshape(len(x), math.prod(x.shape[1:]))[:, :width].astype(np.float32)
        parts.append(np.pad(rows, ((0, 0), (0, width - rows.shape[1]))))
    return np.hstack(parts)


def OneHotEncoder(
    x: Array, *, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> Array:
    known = np.array(cats_strings, object) if cats_strings else np.array(cats_int64s, np.int64)
    hot = x.astype(known.dtype)[..., None] == known
    if not zeros and not hot.any(-1).all():
        raise InputError("a category is unknown, and zeros is 0")
    return np.asarray(hot, np.float32)


_LISTS = {
    "strings": (object, "default_string", "_Unused"),
    "int64s": (np.int64, "default_int64", -1),
    "floats": (np.float32, "default_float", -0.0),
}
"""The type of each list attribute, with the name and the value of its default."""


def _label_encoder(x: Array, *, nan_is_key: bool, **given: Any) -> Array:
    """Of equal keys, the first counts."""

    def table(role: str) -> Array:
        lists = [
            np.array(given[key], kind[0])
            for name, kind in _LISTS.items()
            if (key := f"{role}_{name}") in given
        ]
        return lists[0] if lists else np.ravel(given[f"{role}_tensor"])

    keys, values = table("keys"), table("values")
    _, name, usual = _LISTS[{"O": "strings", "f": "floats"}.get(values.dtype.kind, "int64s")]
    default = np.ravel(given.get("default_tensor", given.get(name, usual)))[0:1].tolist()[0]
    pairs = list(zip(keys.tolist(), values.tolist(), strict=True))
    known = dict(reversed(pairs))
    for_nan = next((value for key, value in pairs if key != key and nan_is_key), default)
    items = [known.get(item, default) if item == item else for_nan for item in x.ravel().tolist()]
    return np.array(items, values.dtype).reshape(x.shape)


def _first_label_encoder(
    x: Array, *, classes_strings: Sequence[str] = (), **defaults: Any
) -> Array:
    numbers = range(len(classes_strings))
    return CategoryMapper(x, cats_int64s=numbers, cats_strings=classes_strings, **defaults)


def find(op: str, opset: int) -> Callable[..., Any] | None:
    if op == "LabelEncoder":
        return (
            _first_label_encoder if opset == 1 else partial(_label_encoder, nan_is_key=opset >= 4)
        )
    return _OPERATORS.get(op)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "LinearClassifier": learners.LinearClassifier,
    "LinearRegressor": learners.LinearRegressor,
    "SVMRegressor": learners.SVMRegressor,
    "FeatureVectorizer": FeatureVectorizer,
    "Imputer": Imputer,
    "OneHotEncoder": OneHotEncoder,
    "Scaler": Scaler,
    "Normalizer": Normalizer,
    "SVMClassifier": learners.SVMClassifier,
    "TreeEnsemble": learners.TreeEnsemble,
    "TreeEnsembleClassifier": learners.TreeEnsembleClassifier,
    "TreeEnsembleRegressor": learners.TreeEnsembleRegressor,
    "DictVectorizer": DictVectorizer,
    "ZipMap": ZipMap,
    "CastMap": CastMap,
    "CategoryMapper": CategoryMapper,
}
