"""A node whose inputs are absent or of the wrong type is the model's fault, and is said to be."""

import numpy as np
import pytest
from onnx import helper

import onnxide
from onnxide.ir.context import Options
from tests.rig.models import make_model, node
from tests.shaders.record import rehearse

FEEDS = {
    "heads": np.ones((1, 2, 3, 8), np.float32),
    "bytes": np.ones((1, 2, 3, 8), np.uint8),
    "headless": np.ones((1, 0, 3, 8), np.float32),
    "table": np.ones((5, 4), np.float32),
    "codes": np.ones((5, 4), np.uint8),
    "narrow": np.ones((5, 2), np.float32),
    "ids": np.zeros((1, 3), np.int64),
    "places": np.zeros((1, 3)),
    "labels": np.zeros(5, np.int64),
    "counts": np.ones(4, np.int64),
    "flags": np.ones((4, 4), bool),
    "text": np.array(["2"], object),
}
NODES = [
    (node("Max", ["table", "table", ""]), "the input others is missing"),
    (node("Einsum", ["", "table"], equation="ij,ij"), "the input operands is missing"),
    (node("Einsum", [], equation="ij"), "at least one input"),
    (node("SplitToSequence", "table ids"), "split must be an integer"),
    (node("SplitToSequence", "table narrow"), "split must be an integer"),
    (node("SplitToSequence", "table text"), "expected numbers"),
    (node("Split", "labels", "a b c d e f g", num_outputs=7), "no elements 5 to 5"),
    (node("MatMul", "flags flags"), "cannot take bools"),
    (node("Expand", "table text"), "expected numbers"),
    (node("MeanVarianceNormalization", "places"), "axis 2"),
    (node("Attention", "heads bytes heads"), "floating-point"),
    (node("Attention", "heads headless headless"), "cannot share 0 heads"),
    (node("RotaryEmbedding", "heads codes table ids"), "floating-point"),
    (node("RotaryEmbedding", "heads table table places"), "positions must be int64"),
    (node("RotaryEmbedding", "heads ids table narrow", domain="com.microsoft"), "the sine table"),
    (node("NegativeLogLikelihoodLoss", "table labels counts"), "one floating-point type"),
]


@pytest.mark.parametrize(("wrong", "cause"), NODES, ids=[each.op_type for each, _ in NODES])
def test_the_error_names_the_cause(wrong, cause):
    feeds = {name: x for name, x in FEEDS.items() if name in wrong.input}
    model = make_model(wrong, feeds, opset=23).SerializeToString()
    with pytest.raises(onnxide.ModelError, match=cause):
        rehearse(model, feeds, Options())


@pytest.mark.parametrize("length", [0, 3])
def test_a_scan_output_that_is_a_sequence(length):
    row, rows = map(helper.make_empty_tensor_value_info, ["row", "rows"])
    body = helper.make_graph([node("SequenceConstruct", "row", "rows")], "body", [row], [rows])
    feeds = {"x": np.ones((length, 2), np.float32)}
    model = make_model(node("Scan", "x", body=body, num_scan_inputs=1), feeds)
    with pytest.raises(onnxide.ModelError, match="only tensors can be scan outputs"):
        rehearse(model.SerializeToString(), feeds, Options())


def test_a_window_too_long_for_a_shader():
    feeds = {"heads": FEEDS["heads"]}
    pool = node("AveragePool", "heads", auto_pad="SAME_LOWER", kernel_shape=[1 << 32, 2])
    with pytest.raises(onnxide.LimitError, match="a window reaches"):
        rehearse(make_model(pool, feeds).SerializeToString(), feeds, Options())
