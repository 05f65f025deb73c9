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

    Gives it, and the matrix that it multiplies `x` by. Shallow convolutions compile in a moment,
    where a tiled product takes seconds on a software adapter.
    """
    w1, w2 = (random_array((1024, 8, 1, 1), seed=seed + i) for i in range(2))
    nodes = [
        node("Unsqueeze", "x corner", "pixels"),
        node("Conv", "pixels w1", "h"),
        node("Transpose", "h", "column", perm=[0, 2, 1, 3]),
        node("GlobalAveragePool", "column", "mean"),
        node("Conv", "pixels w2", "g"),
        node("Add", "mean g", "sum"),
        node("Flatten", "sum"),
    ]
    constants = {"w1": w1, "w2": w2, "corner": np.array([2, 3])}
    model = make_model(nodes, {"x": rows(1)}, constants, free={"x": ["rows", 8]})
    return model, (w2 + w1.mean(axis=0))[:, :, 0, 0].T


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 8)).astype(np.float32)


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
