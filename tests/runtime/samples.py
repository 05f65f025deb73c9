"""Small models that the runtime's tests share. They need few pipelines, so that tests are quick."""

import numpy as np
from onnx import TensorProto, helper

from tests.rig.models import make_model, node, random_array

X = random_array((3, 4))


def negation(dtype=np.float32, shape=("rows", 4)):
    """y = -x"""
    return make_model(node("Neg", "x"), {"x": X.astype(dtype)}, free={"x": shape})


def identity(dtype, shape=None):
    model = make_model(node("Identity", "x"), {"x": np.zeros((), dtype)})
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    )
    return model


def layers(seed=0):
    """A model with a temporary, and weights that are large enough to be repacked and freed.

    Gives it, and the matrix that it multiplies `x` by.
    """
    weights = {
        "w1": random_array((160, 128), seed=seed) / 12,
        "w2": random_array((128, 160), seed=seed + 1) / 12,
    }
    nodes = [node("Gemm", "x w1", "h", transB=1), node("Gemm", "h w2", "y", transB=1)]
    model = make_model(nodes, {"x": rows(1)}, weights, free={"x": ["rows", 128]})
    return model, weights["w1"].T @ weights["w2"].T


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 128)).astype(np.float32)


def assert_near(actual, expected):
    """`assert_close` for functions that run in the runtime."""
    assert actual.shape == expected.shape, f"{actual.shape}, not {expected.shape}"
    assert np.allclose(actual, expected, rtol=1e-4, atol=1e-4), f"{actual}, not {expected}"


def counting_loop():
    """y = x + trips, one addition an iteration. With many trips it is as good as endless."""
    value = helper.make_tensor_value_info
    body = helper.make_graph(
        [node("Add", "state one", "next"), node("Identity", "going", "still")],
        "body",
        [
            value("iteration", TensorProto.INT64, []),
            value("going", TensorProto.BOOL, []),
            value("state", TensorProto.FLOAT, None),
        ],
        [value("still", TensorProto.BOOL, []), value("next", TensorProto.FLOAT, None)],
    )
    loop = node("Loop", ["trips", "", "x"], body=body)
    return make_model(loop, trips(1), {"one": np.float32(1)})


def trips(count):
    return {"x": X, "trips": np.array(count, np.int64)}


def growing_cache():
    """present = past, then `new`, along the middle axis."""
    feeds = {"past": np.zeros((2, 0, 4), np.float32), "new": np.zeros((2, 1, 4), np.float32)}
    free = {"past": [2, "past", 4], "new": [2, "new", 4]}
    return make_model(node("Concat", "past new", "present", axis=1), feeds, free=free)
