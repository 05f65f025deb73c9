"""Harder relatives of the cases in `cases.py`. Importing this adds them to `CASES`."""

import numpy as np
from onnx import TensorProto

from tests.faults.cases import F16, F32, INT64_MAX, INT64_MIN, case, graph, i64, normal, op


@case
def rank_eight_broadcast_of_transposes(rng):
    """Three rank-8 operands that each stretch other axes, one of them transposed."""
    feeds = {
        "c": rng.random((2, 1, 3, 1, 1, 2, 1, 3)) < 0.5,
        "a": normal(rng, 3, 2, 1, 3, 2, 1, 2, 1),
        "b": normal(rng, 2, 1, 1, 3, 1, 2, 1),
    }
    nodes = [op("Transpose", "a", "t"), op("Where", "c t b", "y"), op("ReduceMax", "y axes", "z")]
    return graph(nodes, feeds, "y z", {"axes": i64(0, 3, 6)})


@case
def empty_inner_size_gives_zeros(rng):
    """A product over nothing is zero, also with a bias fused in and in a recycled buffer."""
    feeds = {"a": normal(rng, 37, 0), "b": normal(rng, 0, 41), "bias": normal(rng, 41)}
    nodes = [op("MatMul", "a b", "p"), op("Add", "p bias", "y")]
    return graph(nodes, feeds, "y", dims={"a": [37, "k"], "b": ["k", 41]})


@case
def nothing_found_then_gathered(rng):
    """NonZero finds nothing, and that size flows through Gather, Concat and a sum."""
    feeds = {"x": normal(rng, 9), "limit": np.array(100, F32)}
    nodes = [
        op("Greater", "x limit", "over"),
        op("NonZero", "over", "at"),
        op("Gather", "x at", "found"),
        op("Reshape", "found flat", "row"),
        op("Concat", "row x", "y", axis=0),
        op("ReduceSum", "row", "z"),
    ]
    return graph(nodes, feeds, "y z", {"flat": i64(-1)})


@case
def int64_carries_through_sort_scan_and_division(rng):
    """TopK, CumSum, ArgMax, Div and Mod on values whose low words mislead."""
    a = (rng.integers(-(2**20), 2**20, 301) << 32) + rng.integers(2**32 - 9, 2**32, 301)
    nodes = [
        op("TopK", "a k", "top at"),
        op("CumSum", "a axis", "running"),
        op("ArgMax", "a", "best"),
        op("Div", "a b", "q"),
        op("Mod", "a b", "r"),
    ]
    feeds = {"a": a, "b": rng.integers(1, 2**36, 301) * rng.choice([-1, 1], 301)}
    return graph(nodes, feeds, "top at running best q r", {"k": i64(5), "axis": np.array(0)})


@case
def bytes_wrap_between_fused_nodes(rng):
    """A uint8 sum wraps before the next node sees it, though no buffer lies between them."""
    feeds = {name: rng.integers(0, 256, (7, 5), dtype=np.uint8) for name in "ab"}
    nodes = [
        op("Add", "a b", "sum"),
        op("Transpose", "sum", "turned"),
        op("Cast", "turned", "y", to=TensorProto.FLOAT),
        op("ReduceMax", "turned last", "z"),
    ]
    return graph(nodes, feeds, "y z", {"last": i64(-1)})


@case
def f16_mean_of_a_sum_that_overflows(rng):
    """The mean, root sum of squares and softmax of long float16 rows."""
    nodes = [op(name, "x last", name) for name in ("ReduceMean", "ReduceL2")]
    feeds = {"x": normal(rng, 3, 20011, dtype=F16, mean=300, scale=2)}
    nodes.append(op("Softmax", "x", "y"))
    return graph(nodes, feeds, "ReduceMean ReduceL2 y", {"last": i64(-1)})


@case
def built_ins_far_from_zero(rng):
    """Tanh, Sigmoid, Softplus, Erf, Sin and Cos where the built-ins overflow or lose all digits."""
    x = (rng.choice([-1, 1], 99) * 10 ** rng.uniform(1, 7, 99)).astype(F32)
    names = ["Tanh", "Sigmoid", "Softplus", "Erf", "Sin", "Cos"]
    return graph([op(name, "x", name) for name in names], {"x": x}, " ".join(names))


@case
def log_sum_exp_of_huge_and_masked_rows(rng):
    """ReduceLogSumExp and LogSoftmax where a plain exponential overflows or vanishes."""
    x = normal(rng, 3, 37)
    x[0] += 500
    x[1] -= 500
    x[2, :30] = -np.inf
    nodes = [op("ReduceLogSumExp", "x last", "y"), op("LogSoftmax", "x", "z")]
    return graph(nodes, {"x": x}, "y z", {"last": i64(-1)})


@case
def slice_of_a_slice_with_fed_extreme_bounds(rng):
    """Two reversals compose, with bounds at the ends of int64 that arrive as inputs."""
    feeds = {"x": normal(rng, 11, 6), "starts": i64(INT64_MAX), "ends": i64(INT64_MIN)}
    nodes = [
        op("Slice", "x starts ends axis two", "half"),
        op("Slice", "half starts ends axis one", "y"),
    ]
    return graph(nodes, feeds, "y", {"axis": i64(0), "two": i64(-2), "one": i64(-1)})


@case
def twin_kernels_differ_only_in_an_attribute(rng):
    """Nodes of one shape that differ only in an axis, a direction or a slope."""
    nodes = [
        op("Softmax", "x", "a", axis=0),
        op("Softmax", "x", "b", axis=1),
        op("ArgMax", "x", "c"),
        op("ArgMin", "x", "d"),
        op("LeakyRelu", "x", "e", alpha=0.25),
        op("LeakyRelu", "x", "f", alpha=0.5),
    ]
    return graph(nodes, {"x": normal(rng, 8, 8)}, "a b c d e f")


@case
def sum_of_forty_after_a_matmul(rng):
    """One expression that reads 40 buffers, behind a kernel that would like to host it."""
    feeds = {f"x{i}": normal(rng, 9, 9) for i in range(40)}
    nodes = [op("MatMul", "x0 x1", "p"), op("Sum", " ".join(["p", *feeds]), "y")]
    return graph(nodes, feeds, "y")


@case
def scans_and_norms_beyond_dispatch_limit(rng):
    """CumSum, TopK, ArgMax and a norm over 70001 rows."""
    nodes = [
        op("CumSum", "x axis", "a"),
        op("TopK", "x k", "b c"),
        op("ArgMax", "x", "d", axis=1),
        op("LpNormalization", "x", "e"),
    ]
    return graph(
        nodes, {"x": normal(rng, 70001, 3)}, "a b c d e", {"axis": np.array(1), "k": i64(2)}
    )


@case
def stored_intermediate_beyond_buffer_size(rng):
    """A 300 MB result of a kernel, which no fusion can avoid storing, read in every part."""
    feeds = {"a": normal(rng, 18751, 1), "b": normal(rng, 1, 4000), "i": i64(0, 8389, 16778, 18750)}
    nodes = [
        op("Mul", "a b", "outer"),
        op("LpNormalization", "outer", "big"),
        op("Gather", "big i", "y"),
        op("Gather", "big j", "z", axis=1),
    ]
    return graph(nodes, feeds, "y z", {"j": i64(0, 3999)})


@case
def input_and_output_beyond_binding_size(rng):
    """A 137 MiB feed whose rows are reversed into an output as large."""
    feeds = {"x": rng.integers(0, 256, (12001, 12001), dtype=np.uint8)}
    consts = {"starts": i64(-1), "ends": i64(INT64_MIN), "axes": i64(0), "steps": i64(-1)}
    return graph([op("Slice", "x starts ends axes steps", "y")], feeds, "y", consts)
