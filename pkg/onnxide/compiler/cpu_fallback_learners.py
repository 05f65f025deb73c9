"""The classifiers and regressors of `ai.onnx.ml`, as onnxruntime computes them.

ONNX leaves their two-class forms open, and converters write for onnxruntime. `onnx.reference`
settles them otherwise, and reads none of the attributes that are tensors.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
    if transform == "PROBIT":  # onnxruntime leaves the second unwritten.
        return np.hstack([_probit(score), np.zeros_like(score)])
    return np.hstack([is_probability - score, score])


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


class _Nodes(NamedTuple):
    """The nodes of all trees, by place."""

    modes: Array
    features: Array
    thresholds: Array
    missing: Array
    children: Array
    """Where to go if the test fails, and where if it holds."""
    members: dict[int, Array]


def _descend(x: Array, roots: Array, nodes: _Nodes) -> Array:
    """The place of the leaf that each row reaches in each tree."""
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    rows, thresholds = _rows(x, dtype), nodes.thresholds.astype(dtype)
    at, forks = np.tile(roots, (len(rows), 1)), nodes.modes != "LEAF"
    for _ in range(len(forks) + 1):
        row, tree = np.nonzero(forks[at])
        if not row.size:
            return at
        here = at[row, tree]
        values, modes = rows[row, nodes.features[here]], nodes.modes[here]
        passed = np.isnan(values) & nodes.missing[here]
        for mode in set(np.unique(modes)) - {"BRANCH_MEMBER"}:
            passed |= (modes == mode) & _TESTS[mode](values, thresholds[here])
        for i in np.flatnonzero(modes == "BRANCH_MEMBER"):
            passed[i] |= values[i] in nodes.members[here[i]]
        at[row, tree] = nodes.children[passed.astype(np.intp), here]
    raise ModelError("a tree has a cycle")


def _scores(at: Array, cells: tuple[Array, Array], weights: Array, width: int, how: str) -> Array:
    """What the leaves `at` give to each target or class; NaN if they give none."""
    combine, start = {"MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}.get(
        how, (np.add, 0)
    )
    shape = (max(at.max(initial=0), cells[0].max(initial=0)) + 1, width)
    table, filled = np.full(shape, start, np.float64), np.zeros(shape, bool)
    filled[cells] = True
    combine.at(table, cells, weights)
    scores = combine.reduce(table[at], 1) / (at.shape[1] if how == "AVERAGE" else 1)
    return np.where(filled[at].any(1), scores, np.nan)


def _forest(x: Array, given: dict[str, Any], kind: str, width: int, how: str) -> Array:
    trees, modes = given["nodes_treeids"], np.array(given["nodes_modes"])
    places = {key: i for i, key in enumerate(zip(trees, given["nodes_nodeids"], strict=True))}
    children = [
        [0 if mode == "LEAF" else places[key] for mode, key in zip(modes, zip(trees, ids))]
        for ids in (given["nodes_falsenodeids"], given["nodes_truenodeids"])
    ]
    missing = np.array(given.get("nodes_missing_value_tracks_true") or [0] * len(trees), bool)
    tests = modes, np.array(given["nodes_featureids"]), _numbers(given, "nodes_values"), missing
    roots = np.sort(np.unique(trees, return_index=True)[1])
    at = _descend(x, roots, _Nodes(*tests, np.array(children), {}))
    leaves = [places[key] for key in zip(given[f"{kind}_treeids"], given[f"{kind}_nodeids"])]
    cells = (np.array(leaves, np.intp), np.array(given[f"{kind}_ids"], np.intp))
    return _scores(at, cells, _numbers(given, f"{kind}_weights"), width, how)


def TreeEnsemble(
    x: Array, *, n_targets: int, aggregate_function: int = 1, post_transform: int = 0, **given: Any
) -> Array:
    """It numbers forks and leaves apart. Here the leaves take the places after the forks."""
    forks, targets = len(given["nodes_modes"]), np.array(given["leaf_targetids"], np.intp)
    names = np.array([*_TESTS, "BRANCH_MEMBER"])[given["nodes_modes"]]
    values = _numbers(given, "membership_values")
    sets = np.split(values, np.flatnonzero(np.isnan(values)))
    children = [
        np.add(given[f"nodes_{side}nodeids"], np.multiply(given[f"nodes_{side}leafs"], forks))
        for side in ("false", "true")
    ]
    nodes = _Nodes(
        np.array([*names, *["LEAF"] * len(targets)]),
        np.array(given["nodes_featureids"]),
        given["nodes_splits"],
        np.array(given.get("nodes_missing_value_tracks_true") or [0] * forks, bool),
        np.array(children),
        dict(zip(np.flatnonzero(names == "BRANCH_MEMBER").tolist(), sets)),
    )
    at = _descend(x, np.array(given["tree_roots"]), nodes)
    how = ("AVERAGE", "SUM", "MIN", "MAX")[aggregate_function]
    cells = (forks + np.arange(len(targets)), targets)
    scores = _scores(at, cells, given["leaf_weights"], n_targets, how)
    scores[np.isnan(scores)] = 0
    # The schema has the second and the third the other way round.
    transform = ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT")[post_transform]
    return _transformed(scores, transform).astype(x.dtype)


def TreeEnsembleRegressor(
    x: Array,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **given: Any,
) -> Array:
    scores = _forest(x, given, "target", n_targets, aggregate_function)
    scores[np.isnan(scores)] = 0
    base = _numbers(given, "base_values")
    return _transformed(scores + base if base.size else scores, post_transform).astype(np.float32)


def TreeEnsembleClassifier(
    x: Array, *, post_transform: str = "NONE", **given: Any
) -> tuple[Array, Array]:
    labels, base = _labels(given), _numbers(given, "base_values")
    if len(labels) == 1:
        labels = np.array([0, *labels], labels.dtype)
    found = _forest(x, given, "class", len(labels), "SUM")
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
