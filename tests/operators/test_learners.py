"""The operators of `ai.onnx.ml` give onnxruntime's results on the fallback."""

import itertools

import numpy as np
import pytest

from onnxide.compiler.cpu_fallback import evaluate
from onnxide.onnx_io.read import read_model
from tests.rig.models import assert_close, make_model, node, oracle, random_array

TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]


def compare(op, outputs, x, version=3, **attributes):
    given = {key: value for key, value in attributes.items() if np.size(value)}
    model = make_model(node(op, "x", outputs, domain="ai.onnx.ml", **given), {"x": x})
    model.opset_import[1].version = version
    results = evaluate(read_model(model).graph.nodes[0], [x])
    assert_close(dict(zip(outputs.split(), results)), oracle(model, {"x": x}), atol=1e-4)


def numbers(count, seed):
    return random_array((count,), seed=seed).tolist()


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("classes", [2, 4])
def test_support_vector_machines(classes, transform):
    x, pairs = random_array((20, 3)), classes * (classes - 1) // 2
    common = {"classlabels_ints": range(5, 5 + classes), "post_transform": transform}
    common |= {"rho": numbers(pairs, 1), "kernel_params": [0.3, 0.5, 3.0]}
    compare("SVMClassifier", "y p", x, coefficients=numbers(3 * classes, 2), **common)
    for kernel, fitted in itertools.product(["LINEAR", "POLY", "RBF", "SIGMOID"], [0, pairs]):
        counts = [1, 3, 2, 2][:classes]
        compare(
            "SVMClassifier",
            "y p",
            x,
            kernel_type=kernel,
            vectors_per_class=counts,
            support_vectors=numbers(3 * sum(counts), 3),
            coefficients=numbers((classes - 1) * sum(counts), 4),
            prob_a=numbers(fitted, 5),
            prob_b=numbers(fitted, 6),
            **common,
        )


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("rows", "classes"), [(1, 2), (2, 2), (3, 3)])
def test_linear_classifiers(rows, classes, transform):
    weights = {"coefficients": numbers(3 * rows, 1), "intercepts": numbers(rows, 2)}
    labels = {"classlabels_strings": list("abc")[:classes], "post_transform": transform}
    compare("LinearClassifier", "y p", random_array((9, 3)), **weights, **labels)


def test_a_linear_classifier_with_spare_coefficients():
    weights = {"coefficients": numbers(12, 1), "intercepts": numbers(3, 2)}
    compare("LinearClassifier", "y p", random_array((9, 2)), classlabels_ints=range(3), **weights)


def forest(kind, targets, weights, *, tensors=False):
    """Two trees of two forks each. Each leaf has a weight for each of `targets`."""
    leaves = list(itertools.product([0, 1], [2, 3, 4], targets))
    values = {
        "nodes_values": numbers(10, 7),
        f"{kind}_weights": weights(random_array((len(leaves),), seed=8)).tolist(),
    }
    if tensors:
        values = {f"{name}_as_tensor": np.array(items) for name, items in values.items()}
    modes = ["BRANCH_LEQ", "BRANCH_GT", *["LEAF"] * 3, "BRANCH_LT", "BRANCH_GTE", *["LEAF"] * 3]
    return values | {
        "nodes_treeids": [0] * 5 + [1] * 5,
        "nodes_nodeids": [*range(5)] * 2,
        "nodes_featureids": [0, 1, 0, 0, 0, 2, 0, 0, 0, 0],
        "nodes_modes": modes,
        "nodes_truenodeids": [1, 3, 0, 0, 0] * 2,
        "nodes_falsenodeids": [2, 4, 0, 0, 0] * 2,
        "nodes_missing_value_tracks_true": [1] + [0] * 9,
        **dict(zip([f"{kind}_treeids", f"{kind}_nodeids", f"{kind}_ids"], zip(*leaves))),
    }


def features(dtype):
    x = random_array((30, 3), dtype)
    x[::7, 0] = np.nan
    return x


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 2])
def test_tree_regressors(targets, aggregate):
    for dtype, transform in itertools.product(["f4", "f8"], TRANSFORMS):
        trees = forest("target", range(targets), np.positive, tensors=dtype == "f8")
        trees |= {"aggregate_function": aggregate, "post_transform": transform}
        base = numbers(targets, 9)
        trees |= (
            {"base_values_as_tensor": np.array(base)} if dtype == "f8" else {"base_values": base}
        )
        compare("TreeEnsembleRegressor", "y", features(dtype), n_targets=targets, **trees)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    ("classes", "scored", "bases"),
    [(2, 1, 0), (2, 1, 1), (2, 1, 2), (2, 2, 0), (2, 2, 2), (3, 3, 0), (3, 3, 3)],
)
def test_tree_classifiers(classes, scored, bases, positive, transform):
    trees = forest("class", range(scored), (lambda w: abs(w) / 3) if positive else np.positive)
    trees |= {"classlabels_int64s": range(classes), "base_values": [0.125] * bases}
    compare("TreeEnsembleClassifier", "y p", features("f4"), post_transform=transform, **trees)


@pytest.mark.parametrize("shape", [(3,), (4, 3)])
def test_regressors(shape):
    x = random_array(shape)
    compare("LinearRegressor", "y", x, coefficients=numbers(3, 1))
    for transform in TRANSFORMS:
        weights = {"coefficients": numbers(6, 1), "intercepts": numbers(2, 2), "targets": 2}
        compare("LinearRegressor", "y", x, post_transform=transform, **weights)
    common = {"kernel_params": [0.3, 0.5, 3.0], "rho": [0.2]}
    compare("SVMRegressor", "y", x, coefficients=numbers(3, 1), **common)
    common |= {"n_supports": 2, "support_vectors": numbers(6, 1), "coefficients": numbers(2, 2)}
    for kernel, one_class in itertools.product(["POLY", "RBF", "SIGMOID"], [0, 1]):
        compare("SVMRegressor", "y", x, kernel_type=kernel, one_class=one_class, **common)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("shape", [(3,), (4, 3)])
def test_preprocessing(shape, dtype):
    x = (random_array(shape) * 3).astype(dtype)
    compare("Scaler", "y", x, offset=numbers(3, 1), scale=numbers(3, 2))
    compare("OneHotEncoder", "y", x, cats_int64s=[0, -1, 3])
    for width, norm in zip([2, 3, 5], ["L1", "L2", "MAX"]):
        compare("FeatureVectorizer", "y", x, inputdimensions=[width])
        compare("Normalizer", "y", x, norm=norm)


def test_missing_values_and_labels():
    x = np.float32([1, np.nan, 0])
    compare("Imputer", "y", x, imputed_value_floats=[4.0, 5.0, 6.0], replaced_value_float=np.nan)
    compare("Imputer", "y", np.int64([[0, 1]]), imputed_value_int64s=[5], replaced_value_int64=1)
    for version in (2, 4):
        table = {"keys_floats": [1.0, np.nan, 1.0], "values_strings": list("abc")}
        compare("LabelEncoder", "y", x, version, **table)
    tensors = {"values_tensor": np.int16([3]), "default_tensor": np.int16([7])}
    compare("LabelEncoder", "y", np.array(["a", "z"], object), 4, keys_strings=["a"], **tensors)


@pytest.mark.parametrize("transform", range(4))
@pytest.mark.parametrize("aggregate", range(4))
def test_the_forest_of_the_fifth_version(aggregate, transform):
    x = np.rint(random_array((30, 2)) * 2)
    x[0] = np.nan
    forest = {
        "tree_roots": [0, 2],
        "nodes_modes": np.uint8([0, 6, 3]),
        "nodes_featureids": [0, 1, 1],
        "nodes_splits": np.float32([0, 0, -1]),
        "nodes_missing_value_tracks_true": [0, 0, 1],
        "membership_values": np.float32([1, -2, np.nan]),
        "nodes_truenodeids": [1, 1, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [0, 2, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": random_array(5),
    }
    settings = {"aggregate_function": aggregate, "post_transform": transform, "n_targets": 2}
    compare("TreeEnsemble", "y", x, 5, **forest, **settings)


@pytest.mark.parametrize("op", ["TreeEnsembleClassifier", "SVMClassifier", "LinearClassifier"])
def test_a_single_probit_score_comes_first(op):
    """onnxruntime never writes the second. Its linear kernel also packs the rows together."""
    given = {"classlabels_ints": [0, 1], "coefficients": [0.01, -0.02, 0.03], "intercepts": [0.3]}
    if op == "SVMClassifier":
        given = {"classlabels_ints": [0, 1], "coefficients": [0.01, -0.02], "rho": [0.3]}
        given |= {"vectors_per_class": [1, 1], "support_vectors": numbers(6, 1)}
        given |= {"kernel_params": [1.0, 0.0, 1.0]}
    if op == "TreeEnsembleClassifier":
        given = forest("class", [0], lambda w: abs(w) / 9) | {"classlabels_int64s": [0, 1]}
    x = random_array((1 if op == "LinearClassifier" else 9, 3))
    item = node(op, "x", "y p", post_transform="PROBIT", domain="ai.onnx.ml", **given)
    model = make_model(item, {"x": x})
    labels, scores = evaluate(read_model(model).graph.nodes[0], [x])
    expected = oracle(model, {"x": x})
    assert_close([labels, scores[:, 0]], [expected["y"], expected["p"][:, 0]], atol=1e-4)
