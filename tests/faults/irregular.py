"""Irregular files, older contrib operators and places where a rewrite changes the value.

Importing this adds its cases to `cases.CASES`. The right values are onnxruntime's on the CPU,
within 1e-4 for float32, 5e-3 for float16 and exactly otherwise.
"""

from itertools import pairwise

import numpy as np
from onnx import TensorProto, numpy_helper

from tests.faults.cases import F32, case, graph, i64, normal, op
from tests.faults.forms import i32, model, ms, sub, u8


@case
def pooling_window_taller_than_the_picture(rng):
    """Text recognition on a low strip. onnxruntime gives one row; onnxide gives none, silently."""
    node = op("AveragePool", "x", "y", kernel_shape=[3, 2], strides=[3, 2])
    return model([node], {"x": normal(rng, 1, 4, 2, 10)}, {"y": F32}, opset=14)


@case
def initializer_listed_twice(rng):
    """Graph editors leave these behind."""
    made, feeds = model(
        [op("Mul", "x w", "y")], {"x": normal(rng, 2, 3)}, {"y": F32}, {"w": normal(rng, 3)}
    )
    made.graph.initializer.append(made.graph.initializer[0])
    return made, feeds


@case
def concat_skips_an_empty_operand_of_another_width(rng):
    """torch.cat allows it, and so does onnxruntime where the width is free."""
    feeds = {"a": np.zeros((0, 1), F32), "b": normal(rng, 2, 5)}
    made, _ = model([op("Concat", "a b", "y", axis=0)], feeds, {"y": F32})
    for dim, name in zip(made.graph.input[0].type.tensor_type.shape.dim, "mn"):
        dim.dim_param = name
    return made, feeds


@case
def quantised_convolution_with_channels_last(rng):
    """What onnxruntime's optimiser saves for an 8-bit network."""
    consts = {
        "xs": F32(0.02),
        "xz": np.uint8(120),
        "w": u8(rng, 6, 4, 3, 3),
        "ws": F32(0.01),
        "wz": np.uint8(128),
        "ys": F32(0.25),
        "yz": np.uint8(128),
    }
    node = ms("QLinearConv", "x xs xz w ws wz ys yz", "y", channels_last=1, pads=[1, 1, 1, 1])
    return model([node], {"x": u8(rng, 1, 5, 6, 4)}, {"y": np.uint8}, consts)


@case
def max_pool_with_channels_last(rng):
    node = ms("NhwcMaxPool", "x", "y", kernel_shape=[2, 2], strides=[2, 2])
    return model([node], {"x": u8(rng, 1, 6, 8, 3)}, {"y": np.uint8})


@case
def inverse_of_camera_matrices(rng):
    """The usual way to export torch.inverse."""
    x = normal(rng, 5, 4, 4, scale=0.3) + 2 * np.eye(4, dtype=F32)
    return model([ms("Inverse", "x", "y")], {"x": x}, {"y": F32})


@case
def crop_and_resize_of_a_detector(rng):
    feeds = {
        "x": normal(rng, 2, 3, 9, 11),
        "boxes": F32([[0.1, 0.2, 0.7, 0.9], [0, 0, 1, 1]]),
        "at": i32(1, 0),
    }
    return model(
        [ms("CropAndResize", "x boxes at size", "y")], feeds, {"y": F32}, {"size": i32(4, 5)}
    )


@case
def pairwise_distances(rng):
    """skl2onnx's nearest neighbours, with `optim="cdist"`."""
    node = ms("CDist", "x known", "y", metric="sqeuclidean")
    return model([node], {"x": normal(rng, 3, 6)}, {"y": F32}, {"known": normal(rng, 7, 6)})


@case
def microsoft_trilu(rng):
    """Exports for opsets before 14."""
    node = ms("Trilu", "x k", "y", upper=0)
    return model([node], {"x": normal(rng, 2, 4, 5)}, {"y": F32}, {"k": np.int64(1)}, opset=12)


@case
def microsoft_range(rng):
    return model(
        [ms("Range", "a b", "y")],
        {"a": np.array(2, np.int32), "b": np.array(9, np.int32)},
        {"y": np.int32},
    )


@case
def fused_conv_with_hard_swish(rng):
    node = ms("FusedConv", "x w", "y", activation="HardSwish")
    return model([node], {"x": normal(rng, 1, 3, 6, 6)}, {"y": F32}, {"w": normal(rng, 4, 3, 3, 3)})


@case
def scalar_input_fed_with_one_element(rng):
    """Voice detectors are fed their sample rate so, and onnxruntime accepts it."""
    nodes = [op("Cast", "rate", "f", to=TensorProto.FLOAT), op("Div", "x f", "y")]
    made, feeds = model(nodes, {"x": normal(rng, 2, 3), "rate": np.array(16, np.int64)}, {"y": F32})
    return made, feeds | {"rate": i64(16)}


@case
def timestamp_through_a_double(rng):
    """Seconds since a date. onnxide computes the doubles in float32, and gives 0 for 1."""
    nodes = [
        op("Cast", "t", "d", to=TensorProto.DOUBLE),
        op("Sub", "d start", "since"),
        op("Cast", "since", "y", to=TensorProto.FLOAT),
    ]
    return model(
        nodes, {"t": i64(1700000001, 1700000050)}, {"y": F32}, {"start": np.float64(1.7e9)}
    )


@case
def scores_rounded_to_half_before_softmax(rng):
    """2049 rounds to 2048, so both keys weigh the same. Fused attention drops the Cast."""
    nodes = [
        op("MatMul", "q k", "s"),
        op("Cast", "s", "half", to=TensorProto.FLOAT16),
        op("Cast", "half", "rounded", to=TensorProto.FLOAT),
        op("Softmax", "rounded", "p"),
        op("MatMul", "p v", "y"),
    ]
    q, k = np.zeros((3, 16), F32), np.zeros((16, 2), F32)
    q[:, 0], k[0] = 1, [2049, 2048]
    return model(nodes, {"q": q, "k": k, "v": normal(rng, 2, 16)}, {"y": F32})


@case
def unidirectional_attention_of_one_query(rng):
    """With no past, onnxruntime lets it see every key. onnxide shows it the first only."""
    feeds = {"q": normal(rng, 1, 1, 16), "k": normal(rng, 1, 5, 16), "v": normal(rng, 1, 5, 16)}
    return model(
        [ms("MultiHeadAttention", "q k v", "y", num_heads=2, unidirectional=1)], feeds, {"y": F32}
    )


@case
def many_slices_in_a_row(rng):
    """onnxide runs out of Python's stack."""
    names = ["x", *(f"s{i}" for i in range(299)), "y"]
    nodes = [op("Slice", f"{a} one end", b) for a, b in pairwise(names)]
    made, feeds = model(
        nodes, {"x": normal(rng, 400)}, {"y": F32}, {"one": i64(1), "end": i64(-1 + 2**63)}
    )
    made.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    return made, feeds


@case
def constant_and_initializer_of_one_name(rng):
    w = normal(rng, 3)
    nodes = [op("Constant", "", "w", value=numpy_helper.from_array(w)), op("Add", "x w", "y")]
    return model(nodes, {"x": normal(rng, 2, 3)}, {"y": F32}, {"w": w})


@case
def many_concats_in_a_row(rng):
    """Fused into one shader, their branches nest deeper than a driver may follow."""
    names = ["x", *(f"c{i}" for i in range(99)), "y"]
    nodes = [op("Concat", f"{a} x", b, axis=0) for a, b in pairwise(names)]
    return model(nodes, {"x": normal(rng, 2)}, {"y": F32})


@case
def fourteen_concats_whose_branches_are_all_taken_side_by_side(rng):
    names = ["head", *(f"c{i}" for i in range(13)), "y"]
    nodes = [op("Concat", f"{a} x", b, axis=0) for a, b in pairwise(names)]
    return model(nodes, {"head": normal(rng, 5), "x": normal(rng, 1)}, {"y": F32})


@case
def concats_of_many_parts_in_a_row(rng):
    names = ["head", *(f"c{i}" for i in range(19)), "y"]
    nodes = [op("Concat", f"x x x x x {a}", b, axis=0) for a, b in pairwise(names)]
    return model(nodes, {"head": normal(rng, 5), "x": normal(rng, 2)}, {"y": F32})


@case
def pads_of_many_axes_in_a_row(rng):
    names = ["x", *(f"c{i}" for i in range(23)), "y"]
    nodes = [op("Pad", f"{a} pads fill", b) for a, b in pairwise(names)]
    consts = {"pads": i64(0, 0, 0, 0, 1, 0, 0, 0, 0, 0), "fill": F32(2)}
    return model(nodes, {"x": normal(rng, 2, 2, 2, 2, 3)}, {"y": F32}, consts)


@case
def terms_that_cancel_on_paper(rng):
    """Rounding by a large number, the error of a sum, and a test for what is finite."""
    nodes = [op("Add", "x large", "up"), op("Sub", "up large", "rounded")]
    nodes += [op("Sub", "x w", "less"), op("Sub", "less x", "kept"), op("Sub", "x x", "zeros")]
    nodes += [op("Add", "w less", "back")]
    feeds = {"x": F32([1.3, 2.5, 1e8, np.inf]), "w": F32([1e8, 3, 1, 2])}
    outputs = dict.fromkeys(["rounded", "kept", "zeros", "back"], F32)
    return model(nodes, feeds, outputs, {"large": F32(1.5 * 2**23)})


@case
def slice_backwards_to_the_largest_integer(rng):
    consts = {"start": i64(-1, 2), "end": i64(2**63 - 1, 2**31 - 1), "step": i64(-1, -2)}
    node = op("Slice", "x start end _ step", "y")
    return model([node], {"x": normal(rng, 4, 5)}, {"y": F32}, consts)


@case
def resize_too_slight_for_a_small_picture(rng):
    feeds = [{"x": normal(rng, 1, 1, n, n)} for n in (12, 3)]
    node, scales = op("Resize", "x _ s", "y", mode="linear"), {"s": F32([1, 1, 1.125, 1.25])}
    return graph([node], feeds[0], "y", scales, dims={"x": [1, 1, "n", "n"]})[0], feeds


@case
def mean_of_nothing(rng):
    feeds = [{"x": normal(rng, 2, n)} for n in (3, 0)]
    node = op("ReduceMean", "x last", "y")
    return graph([node], feeds[0], "y", {"last": i64(1)}, dims={"x": [2, "n"]})[0], feeds


@case
def loop_of_no_trips_whose_body_declares_no_shape(rng):
    nodes = [op("Gather", "x i", "row"), op("Identity", "go", "again")]
    body = sub(nodes, {"i": (np.int64, []), "go": (bool, [])}, {"again": (bool, []), "row": F32})
    feeds = {"x": normal(rng, 0, 3), "n": np.array(0)}
    return model([op("Loop", "n _", "y", body=body)], feeds, {"y": F32})
