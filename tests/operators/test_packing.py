"""Pack, Unpack, DequantizePacked and GroupedMatMul, which only onnx's reference has."""

import numpy as np
import pytest
from onnx import TensorProto

import onnxide
from onnxide.ops.packing import _GGUF
from tests.rig.models import assert_close, make_model, node, random_array, reference


def check_with_reference(gpu, nodes, feeds, constants=None, **options):
    model = make_model(nodes, feeds, constants, opset=29, **options)
    actual = gpu.run(model, feeds)
    assert_close(actual, reference(model, feeds))
    return actual


@pytest.mark.parametrize("storage", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "form", [{"bits": 3}, {"radix": 5, "group_size": 3}, {"radix": 3, "group_size": 39}], ids=str
)
def test_codes_come_back_from_their_packing(gpu, form, storage):
    codes = random_array((2, 101, 3), np.uint8) % np.uint8(form.get("radix", 8))
    nodes = [
        node("Pack", "x", "packed", axis=1, output_type=storage, **form),
        node("Unpack", "packed count", axis=-2, **form),
    ]
    count = {"count": np.array(101)}
    found = check_with_reference(
        gpu, nodes, {"x": codes}, count, outputs=["packed", "y"], free=True
    )
    assert_close(found["y"], codes)


@pytest.mark.parametrize("name", _GGUF)
def test_gguf_formats(gpu, name):
    elements, size = _GGUF[name]
    step = node("DequantizePacked", "x", format=f"gguf:{name}", shape=[64, elements])
    blocks = random_array((64, size), np.uint8)
    # Random bytes make some scales infinite or NaN, with which shaders promise nothing.
    with np.errstate(all="ignore"):
        feeds = {"x": blocks.ravel()}
        finite = np.isfinite(reference(make_model(step, feeds, opset=29), feeds)["y"]).all(axis=1)
    blocks[~finite] = blocks[finite][0]
    check_with_reference(gpu, step, {"x": blocks.ravel()})


def test_a_payload_of_the_wrong_length_is_refused(gpu):
    feeds = {"x": np.zeros(17, np.uint8)}
    step = node("DequantizePacked", "x", format="gguf:q4_0", shape=[32])
    with pytest.raises(onnxide.Error, match="18 bytes"):
        gpu.run(make_model(step, feeds, opset=29, free=True), feeds)


@pytest.mark.parametrize(("transposed", "k", "n"), [(0, 72, 40), (1, 37, 19)])
def test_grouped_matmul(gpu, kernels, transposed, k, n):
    feeds = {"x": random_array((5, k)), "chosen": random_array((5, 2), np.int64) % 4}
    constants = {
        "w": random_array((4, n, k) if transposed else (4, k, n), seed=1),
        "bias": random_array((4, n), seed=2),
    }
    step = node("GroupedMatMul", "x w chosen bias", transB=transposed)
    check_with_reference(gpu, step, feeds, constants, free={"x": ["m", k], "chosen": ["m", 2]})
