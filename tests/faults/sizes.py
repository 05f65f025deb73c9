"""Arithmetic on free sizes, and the edges of fused attention.

`feeds` may be a list, for one session.
Importing this adds its cases to `cases.CASES`. The right values are onnxruntime's on the CPU,
within 1e-4 for float32, 5e-3 for float16 and exactly otherwise.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.faults.cases import F32, INT64_MAX, case, graph, i64, normal, op


def on_length(nodes, consts, *lengths):
    """A model that computes `y` from `n`, the free length of its input, as int64[1]."""
    feeds = [{"x": np.zeros(n, F32)} for n in lengths]
    model, _ = graph([op("Shape", "x", "n"), *nodes], feeds[0], "y", consts, dims={"x": ["n"]})
    return model, feeds


def on_counter(nodes, consts, dtype):
    """A Loop of five turns that stacks `h`, computed from its counter `i`."""
    info = helper.make_tensor_value_info
    body = helper.make_graph(
        [*nodes, op("Identity", "go", "on")],
        "body",
        [info("i", TensorProto.INT64, []), info("go", TensorProto.BOOL, [])],
        [info("on", TensorProto.BOOL, []), info("h", dtype, [])],
        [numpy_helper.from_array(np.array(x), name) for name, x in consts.items()],
    )
    return graph([op("Loop", "trips _", "y", body=body)], {"trips": np.array(5, np.int64)}, "y")


@case
def loop_counter_wraps_as_int32(rng):
    """(int32(i) * 1103515245) % 1000: the product is never wrapped to 32 bits."""
    nodes = [
        op("Cast", "i", "j", to=TensorProto.INT32),
        op("Mul", "j a", "p"),
        op("Mod", "p m", "h"),
    ]
    return on_counter(nodes, {"a": np.int32(1103515245), "m": np.int32(1000)}, TensorProto.INT32)


@case
def size_product_passes_2_53(rng):
    """The same from a free dimension: 3000000042000000000 for 3000000042000000147."""
    return on_length([op("Mul", "n a", "p"), op("Mul", "p a", "y")], {"a": i64(1000000007)}, 3)


@case
def where_on_size_picks_int64_max(rng):
    """Where(n == 1, INT64_MAX, n) gives INT64_MIN in the second run."""
    nodes = [op("Equal", "n one", "c"), op("Where", "c most n", "y")]
    return on_length(nodes, {"one": i64(1), "most": i64(INT64_MAX)}, 3, 1)


@case
def ceil_of_infinite_size_ratio(rng):
    """Ceil(10 / n) at n = 0 gives 9.007e15 for inf. Any Floor, Ceil or Cast past 2^53 does."""
    nodes = [
        op("Cast", "n", "f", to=TensorProto.FLOAT),
        op("Div", "ten f", "r"),
        op("Ceil", "r", "y"),
    ]
    return on_length(nodes, {"ten": np.array([10], F32)}, 3, 0)


_ATTENTION = [op("MatMul", "q k", "s"), op("Softmax", "s", "p"), op("MatMul", "p v", "y")]


@case
def attention_over_no_keys(rng):
    """MatMul, Softmax, MatMul with an empty memory: NaN for zeros."""
    feeds = [
        {"q": normal(rng, 3, 16), "k": normal(rng, 16, n), "v": normal(rng, n, 16)} for n in (4, 0)
    ]
    model, _ = graph(_ATTENTION, feeds[0], "y", dims={"k": [16, "keys"], "v": ["keys", 16]})
    return model, feeds


@case
def attention_with_infinite_last_value(rng):
    """A tile's padding that rereads the last value makes 0 * inf, and so NaN for inf."""
    feeds = {"q": normal(rng, 5, 16, scale=0.2), "k": normal(rng, 16, 6), "v": normal(rng, 6, 16)}
    feeds["v"][-1, 0] = np.inf
    return graph(_ATTENTION, feeds, "y")
