"""The classifiers and regressors of `ai.onnx.ml`, as onnxruntime computes them.

ONNX leaves their two-class forms open, and converters write for onnxruntime. `onnx.reference`
settles them otherwise, and reads none of the attributes that are tensors.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import ModelError

_TESTS: dict[str, Callable[..., Any]] = {
    "BRANCH_LEQ": np.less_equal,
    "BRANCH_LT": np.less,
    "BRANCH_GTE": np.greater_equal,
    "BRANCH_GT": np.greater,
    "BRANCH_EQ": np.equal,
    "BRANCH_NEQ": np.not_equal,
}


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _probit(p: Array) -> Array:
    """By Winitzki's approximation of the inverse error function."""
    x = 2 * p - 1
    log = np.log((1 - x) * (1 + x))
    middle = 2 / (np.pi * 0.147) + log / 2
    return np.asarray(np.sign(x) * np.sqrt(2 * (np.sqrt(middle**2 - log / 0.147) - middle)))


def _softmax(scores: Array, *, keep_zeros: bool = False) -> Array:
    powers = np.exp(scores - scores.max(1, keepdims=True))
    if keep_zeros:
        powers = np.where(np.abs(scores) > 1e-7, powers, 0)
    return np.asarray(powers / powers.sum(1, keepdims=True))


_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": lambda scores: scores,
    "LOGISTIC": _logistic,
    "PROBIT": _probit,
    "SOFTMAX": _softmax,
    "SOFTMAX_ZERO": lambda scores: _softmax(scores, keep_zeros=True),
}


def _transformed(scores: Array, name: str) -> Array:
    if name not in _TRANSFORMS:
        raise ModelError(f"post_transform is {name!r}, not one of {', '.join(_TRANSFORMS)}")
    return _TRANSFORMS[name](scores) if scores.shape[1] > 1 or name == "PROBIT" else scores


def _both(score: Array, transform: str, is_probability: bool) -> Array:
    """Two classes' scores from the second's."""
    if transform == "LOGISTIC":
        return _logistic(np.hstack([-score, score]))
    both = np.hstack([is_probability - score, score])
    return _probit(both) if transform == "PROBIT" else both


def _labels(given: dict[str, Any]) -> Array:
    if texts := given.get("classlabels_strings"):
        return np.array(texts, object)
    return np.array(given.get("classlabels_ints") or given["classlabels_int64s"], np.int64)


def _rows(x: Array, dtype: Any = np.float32) -> Array:
    if x.ndim not in (1, 2):
        raise ModelError("the input must be one row of features, or a matrix of them")
    return np.atleast_2d(x).astype(dtype).astype(np.float64)


def LinearClassifier(
    x: Array, *, post_transform: str = "NONE", **given: Any
) -> tuple[Array, Array]:
    labels, rows = _labels(given), _rows(x)
    # onnxruntime ignores spare coefficients, and the model of its own tutorial has some.
    needed = len(given.get("intercepts", ())) * rows.shape[1]
    weights = np.reshape(given["coefficients"][: needed or None], (-1, rows.shape[1]))
    scores = rows @ weights.T + given.get("intercepts", 0)
    if len(weights) > 1:
        return labels[scores.argmax(1)], _transformed(scores, post_transform).astype(np.float32)
    both = _both(scores, post_transform, True) if len(labels) == 2 else scores
    if len(labels) != 2:
        labels = (
            np.array(["0", "1"], object) if labels.dtype == object else np.arange(2, dtype="i8")
        )
    return labels[(scores[:, 0] > 0).astype(np.intp)], both.astype(np.float32)


def LinearRegressor(
    x: Array,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Array:
    scores = _rows(x) @ np.reshape(coefficients, (targets, -1)).T
    scores += intercepts if len(intercepts) == targets else 0
    return _transformed(scores, post_transform).astype(np.float32)


def _kernel(rows: Array, vectors: Array, kind: str, parameters: Sequence[float]) -> Array:
    gamma, offset, degree = parameters
    products = rows @ vectors.T
    if kind == "RBF":
        distances = (rows**2).sum(1, keepdims=True) - 2 * products + (vectors**2).sum(1)
        return np.asarray(np.exp(-gamma * distances))
    if kind == "POLY":
        return np.asarray((gamma * products + offset) ** degree)
    return np.asarray(np.tanh(gamma * products + offset) if kind == "SIGMOID" else products)


def _coupled(wins: Array) -> Array:
    """Each class's probability from those of beating each other: Wu, Lin and Weng's second method.

    It stops as early as LIBSVM does, which shows in the third digit.
    """
    count = len(wins)
    q = np.diag((wins**2).sum(0)) - wins * wins.T
    p = np.full(count, 1 / count)
    for _ in range(100):
        if np.abs(q @ p - p @ q @ p).max() < 0.005 / count:
            break
        for i in range(count):
            p[i] += (p @ q @ p - q[i] @ p) / q[i, i]
            p /= p.sum()
    return p


def SVMClassifier(
    x: Array,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    kernel_params: Sequence[float] = (0, 0, 0),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
    **given: Any,
) -> tuple[Array, Array]:
    labels, rows = _labels(given), _rows(x)
    count, total = len(labels), sum(vectors_per_class)
    if not total:
        scores = rows @ np.reshape(coefficients, (count, -1)).T + rho[0]
        winners = scores.argmax(1)
        if count == 2 and not prob_a:
            best = scores.max(1)
            winners[best >= 0.5 if min(coefficients) >= 0 else best > 0] = 1
        return labels[winners], _transformed(scores, post_transform).astype(np.float32)
    kernels = _kernel(rows, np.reshape(support_vectors, (total, -1)), kernel_type, kernel_params)
    weights = np.reshape(coefficients[: (count - 1) * total], (count - 1, total))
    own = [slice(*ends) for ends in itertools.pairwise([0, *np.cumsum(vectors_per_class)])]
    pairs = list(itertools.combinations(range(count), 2))
    scores, votes = np.empty((len(rows), len(pairs))), np.zeros((len(rows), count), int)
    for k, (i, j) in enumerate(pairs):
        first = kernels[:, own[i]] @ weights[j - 1, own[i]]
        scores[:, k] = first + kernels[:, own[j]] @ weights[i, own[j]] + rho[k]
        votes[np.arange(len(rows)), np.where(scores[:, k] > 0, i, j)] += 1
    if prob_a:
        chances = _logistic(-(scores * prob_a[: len(pairs)] + prob_b[: len(pairs)]))
        wins, (above, beside) = np.zeros((len(rows), count, count)), np.transpose(pairs)
        wins[:, above, beside] = np.clip(chances, 1e-7, 1 - 1e-7)
        wins[:, beside, above] = 1 - wins[:, above, beside]
        scores = np.reshape([_coupled(each) for each in wins], (-1, count))
    if scores.shape[1] == 1:
        scores = _both(scores, post_transform, post_transform != "NONE")
    else:
        scores = _transformed(scores, post_transform)
    return labels[votes.argmax(1)], scores.astype(np.float32)


def SVMRegressor(
    x: Array,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    kernel_params: Sequence[float] = (0, 0, 0),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Sequence[float] = (),
) -> Array:
    rows = _rows(x)
    if n_supports:
        vectors = np.reshape(support_vectors, (n_supports, -1))
        rows = _kernel(rows, vectors, kernel_type, kernel_params)
    scores = rows @ np.reshape(coefficients, (-1, 1)) + rho[0]
    return np.asarray(np.where(scores > 0, 1, -1) if one_class else scores, np.float32)


def _numbers(given: dict[str, Any], name: str) -> Array:
    return np.array(given.get(f"{name}_as_tensor", given.get(name, ())), np.float64).ravel()


def _forest(x: Array, given: dict[str, Any], kind: str, width: int, combine: Any) -> Array:
    """What the leaves that each row reaches give to each target or class; NaN if they give none."""
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    rows, trees = _rows(x, dtype), given["nodes_treeids"]
    places = {key: i for i, key in enumerate(zip(trees, given["nodes_nodeids"], strict=True))}
    modes, features = np.array(given["nodes_modes"]), np.array(given["nodes_featureids"])
    thresholds = _numbers(given, "nodes_values").astype(dtype)
    missing = np.array(given.get("nodes_missing_value_tracks_true") or [0] * len(trees), bool)
    forks = modes != "LEAF"
    children = [
        np.array([places[key] if fork else 0 for fork, key in zip(forks, zip(trees, ids))])
        for ids in (given["nodes_falsenodeids"], given["nodes_truenodeids"])
    ]
    roots = np.sort(np.unique(trees, return_index=True)[1])
    at = np.tile(roots, (len(rows), 1))
    for step in itertools.count():
        row, tree = np.nonzero(forks[at])
        if not row.size:
            break
        if step > len(trees):
            raise ModelError("a tree has a cycle")
        nodes = at[row, tree]
        values = rows[row, features[nodes]]
        passed = np.isnan(values) & missing[nodes]
        for mode in np.unique(modes[nodes]):
            passed |= (modes[nodes] == mode) & _TESTS[mode](values, thresholds[nodes])
        at[row, tree] = np.where(passed, children[1][nodes], children[0][nodes])
    leaves = [places[key] for key in zip(given[f"{kind}_treeids"], given[f"{kind}_nodeids"])]
    cells = (np.array(leaves, np.intp), np.array(given[f"{kind}_ids"], np.intp))
    table, filled = np.zeros((len(trees), width)), np.zeros((len(trees), width), bool)
    filled[cells] = True
    table[:] = {np.add: 0, np.minimum: np.inf, np.maximum: -np.inf}[combine]
    combine.at(table, cells, _numbers(given, f"{kind}_weights"))
    return np.where(filled[at].any(1), combine.reduce(table[at], 1), np.nan)


def TreeEnsembleRegressor(
    x: Array,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **given: Any,
) -> Array:
    combine = {"MIN": np.minimum, "MAX": np.maximum}.get(aggregate_function, np.add)
    scores = _forest(x, given, "target", n_targets, combine)
    scores[np.isnan(scores)] = 0
    if aggregate_function == "AVERAGE":
        scores /= len(set(given["nodes_treeids"]))
    base = _numbers(given, "base_values")
    return _transformed(scores + base if base.size else scores, post_transform).astype(np.float32)


def TreeEnsembleClassifier(
    x: Array, *, post_transform: str = "NONE", **given: Any
) -> tuple[Array, Array]:
    labels, base = _labels(given), _numbers(given, "base_values")
    if len(labels) == 1:
        labels = np.array([0, *labels], labels.dtype)
    found = _forest(x, given, "class", len(labels), np.add)
    scores = np.where(np.isnan(found), 0, found)
    if len(labels) > 2:
        scores = scores + base if base.size else scores
        winners = np.where(np.isnan(found) & (not base.size), -np.inf, scores).argmax(1)
        return labels[winners], _transformed(scores, post_transform).astype(np.float32)
    scored = set(given["class_ids"])
    is_probability = len(scored) == 1 and _numbers(given, "class_weights").min() >= 0
    if base.size == 2 and 1 in scored:
        scores = (scores[:, :1] + base[1]) * [-1, 1]
    elif base.size:
        scores[:, 0] += base[0]
    winners = (scores[:, max(scored)] > (0.5 if is_probability else 0)).astype(np.int64)
    if 1 in scored or base.size == 2:
        scores = _transformed(scores, post_transform)
    else:
        scores = _both(scores[:, :1], post_transform, is_probability)
    numbered = len(scored) == 2 and labels.dtype != object
    return winners if numbered else labels[winners], scores.astype(np.float32)
