"""Convolutions of bytes in packed dot products."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.kernels.test_large_images import tuned
from tests.rig.models import assert_close, make_model, node, random_array

pytestmark = pytest.mark.parametrize("kernels", ["gpu"], indirect=True)

U8, I8 = np.uint8, np.int8


def convolution(x_type, w_type, weights, zeros, **form):
    """The model, its feeds, and the exact sums. onnxruntime's kernels saturate, or are missing."""
    feeds = {"x": random_array((2, weights[1] * form.get("group", 1), 9, 7), x_type)}
    feeds["x_zero"] = np.array(201 if x_type is U8 else -77, x_type)
    w = random_array(weights, w_type, 1)
    w_zero = random_array(weights[:1], w_type, 2) if zeros == "each" else np.array(zeros, w_type)
    model = make_model(
        node("ConvInteger", "x w x_zero w_zero", **form), feeds, {"w": w, "w_zero": w_zero}
    )
    wide = {"x": feeds["x"] - np.float64(feeds["x_zero"])}
    centred = {"w": w - w_zero.astype(np.float64).reshape(-1, 1, 1, 1)}
    (sums,) = ReferenceEvaluator(make_model(node("Conv", "x w", **form), wide, centred)).run(
        None, wide
    )
    return model, feeds, {"y": sums.astype(np.int32)}


@pytest.mark.parametrize(
    ("x_type", "w_type", "weights", "zeros", "form"),
    [
        (U8, I8, (24, 16, 3, 3), 0, {"pads": [1, 2, 0, 1]}),
        (U8, U8, (16, 12, 3, 2), "each", {"pads": [1] * 4, "group": 2, "strides": [2, 1]}),
        (I8, U8, (8, 64, 1, 1), 130, {}),
        (I8, I8, (36, 80, 3, 3), "each", {"pads": [2] * 4, "dilations": [2, 2]}),
    ],
)
def test_sums_are_exact(gpu, kernels, x_type, w_type, weights, zeros, form):
    model, feeds, expected = convolution(x_type, w_type, weights, zeros, **form)
    ((outputs, labels),), notes = gpu.call(tuned, model, [feeds], {})
    assert_close(outputs, expected, rtol=0, atol=0)
    assert "convolution_bytes" in labels and notes == ["convolve_bytes applied"]


@pytest.mark.parametrize(("depth", "tuning"), [(3, {}), (8, {"packed_dot": False})])
def test_other_convolutions_widen_their_bytes(gpu, kernels, depth, tuning):
    model, feeds, expected = convolution(U8, U8, (8, depth, 3, 3), 7, pads=[1] * 4)
    ((outputs, labels),), _ = gpu.call(tuned, model, [feeds], tuning)
    assert_close(outputs, expected, rtol=0, atol=0)
    assert "convolution_bytes" not in labels
