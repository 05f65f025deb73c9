"""Forms of operators that other runtimes' users bring, and that onnxruntime runs.

Importing this adds its cases to `cases.CASES`. The right values are onnxruntime's on the CPU,
within 1e-4 for float32, 5e-3 for float16 and exactly otherwise.
Those with strings or `ai.onnx.ml` may use the CPU fallback.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.faults.cases import F16, F32, Case, case, graph, normal, op

ML = "ai.onnx.ml"


def ms(op_type: str, inputs: str, outputs: str, **attributes):
    return op(op_type, inputs, outputs, domain="com.microsoft", **attributes)


def _typed(types):
    """Each is a type, or a type and a shape."""
    pairs = {n: t if isinstance(t, tuple) else (t, None) for n, t in types.items()}
    return [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
        for n, (t, shape) in pairs.items()
    ]


def sub(nodes, inputs, outputs):
    return helper.make_graph(nodes, "body", _typed(inputs), _typed(outputs))


def model(nodes, feeds, outputs, consts=None, *, opset=21, ml=3) -> Case:
    """As `cases.graph`, for operators whose output types ONNX cannot infer."""
    inputs = _typed({name: (x.dtype, x.shape) for name, x in feeds.items()})
    weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in (consts or {}).items()]
    versions = {"": opset} | {n.domain: ml if n.domain == ML else 1 for n in nodes if n.domain}
    return helper.make_model(
        helper.make_graph(nodes, "case", inputs, _typed(outputs), weights),
        opset_imports=[helper.make_opsetid(*pair) for pair in versions.items()],
        ir_version=10,
    ), feeds


def i32(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


def u8(rng, *shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape).astype(np.uint8)


def texts(*values: str) -> np.ndarray:
    return np.array(values, object)


def _counted(rng, nodes, consts=None) -> Case:
    body = sub(
        [*nodes, op("Identity", "go", "again")],
        {"i": (np.int64, [1]), "go": (bool, [])},
        {"again": (bool, []), "row": F32},
    )
    consts = {"n": np.int64(4), "yes": np.bool_(True), **(consts or {})}
    loop = op("Loop", "n yes", "y", body=body)
    return model([loop], {"x": normal(rng, 4, 3)}, {"y": F32}, consts, opset=13)


@case
def loop_counter_vector_keeps_its_axis(rng):
    """Gather by the counter keeps an axis of one. onnxide gives [4, 3] for [4, 1, 3]."""
    return _counted(rng, [op("Gather", "x i", "row")])


@case
def layer_norm_half_input_float_scale(rng):
    weights = {"s": normal(rng, 12), "b": normal(rng, 12)}
    feeds = {"x": normal(rng, 2, 5, 12, dtype=F16)}
    return model([op("LayerNormalization", "x s b", "y")], feeds, {"y": F32}, weights, opset=14)


def _machine(rng, classes, kernel, vectors, **labels):
    return op(
        "SVMClassifier",
        "x",
        "label p",
        domain=ML,
        kernel_type=kernel,
        kernel_params=[0.25, 0.0, 3.0],
        vectors_per_class=[vectors] * classes,
        support_vectors=normal(rng, classes * vectors * 4).tolist(),
        coefficients=normal(rng, (classes - 1) * classes * vectors).tolist(),
        rho=normal(rng, classes * (classes - 1) // 2).tolist(),
        **labels,
    )


def _calibrated(rng, kernel, vectors) -> Case:
    fit = {"prob_a": [-2.0, -3.0, -1.5], "prob_b": [0.1, -0.2, 0.3]}
    node = _machine(rng, 3, kernel, vectors, classlabels_ints=[0, 1, 2], **fit)
    return model([node], {"x": normal(rng, 9, 4)}, {"label": np.int64, "p": F32})


@case
def svm_three_class_probabilities_radial(rng):
    """Pairwise probabilities are coupled into one for each class."""
    return _calibrated(rng, "RBF", 3)


@case
def cast_flags_and_floats_to_text(rng):
    """onnxide writes True, 1.0, nan and inf for 1, 1, NaN and INF."""
    feeds = {"b": np.array([True, False]), "f": F32([1, -2.5, np.nan, np.inf])}
    nodes = [op("Cast", f"{x}", f"{x}_text", to=TensorProto.STRING) for x in feeds]
    return graph(nodes, feeds, "b_text f_text")


@case
def normalizer_max_ignores_magnitude(rng):
    """ONNX and onnxruntime divide by the maximum; onnxide, like scikit-learn, by the largest
    size."""
    node = op("Normalizer", "x", "y", domain=ML, norm="MAX")
    return model([node], {"x": F32([[1, -4, 2], [3, 1, -2]])}, {"y": F32})


@case
def dequantize_by_one_scale_of_free_length(rng):
    feeds = {"x": u8(rng, 3, 4), "s": F32([0.1]), "z": np.uint8([7])}
    dims = {"s": ["n"], "z": ["n"]}
    return graph([op("DequantizeLinear", "x s z", "y")], feeds, "y", dims=dims)


@case
def multi_head_attention_in_a_roomy_cache(rng):
    """The cache has six places, of which an input says that three are filled."""
    feeds = {name: normal(rng, 1, 1, 8) for name in "qkv"}
    feeds |= {"pk": normal(rng, 1, 2, 6, 4), "pv": normal(rng, 1, 2, 6, 4), "n": i32(3)}
    node = ms("MultiHeadAttention", "q k v _ _ _ pk pv n", "y keys values", num_heads=2)
    return model([node], feeds, {"y": F32})


@case
def image_scaler_of_early_exports(rng):
    node = op("ImageScaler", "x", "y", scale=0.25, bias=[0.0, 0.5, -0.5])
    return model([node], {"x": normal(rng, 1, 3, 4, 5)}, {"y": F32}, opset=7)


@case
def affine_and_crop_of_early_exports(rng):
    nodes = [
        op("Affine", "x", "a", alpha=2.0, beta=-1.0),
        op("Crop", "a", "y", border=[1, 0, 2, 1]),
    ]
    return model(nodes, {"x": normal(rng, 1, 2, 5, 6)}, {"y": F32}, opset=8)


@case
def first_label_encoder_from_text(rng):
    node = op("LabelEncoder", "x", "y", domain=ML, classes_strings=["a", "b"], default_int64=-1)
    return model([node], {"x": texts("b", "?", "a")}, {"y": np.int64}, ml=1)


@case
def two_class_svm_with_text_labels(rng):
    node = _machine(rng, 2, "RBF", 2, classlabels_strings=["low", "high"])
    return model([node], {"x": normal(rng, 5, 4)}, {"label": object, "p": F32})


def _stump(leaves: str):
    return {
        "domain": ML,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [1, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "nodes_values_as_tensor": numpy_helper.from_array(np.array([0.1, 0, 0])),
        f"{leaves}_treeids": [0, 0],
        f"{leaves}_nodeids": [1, 2],
        f"{leaves}_weights_as_tensor": numpy_helper.from_array(np.array([0.25, 0.75])),
    }


@case
def tree_regressor_in_doubles(rng):
    """Thresholds and weights are tensors, as converters write them to keep float64."""
    node = op("TreeEnsembleRegressor", "x", "y", n_targets=1, target_ids=[0, 0], **_stump("target"))
    return model([node], {"x": normal(rng, 6, 2, dtype=np.float64)}, {"y": F32})


@case
def layer_norm_with_a_stray_attribute(rng):
    """Below opset 17 onnxruntime ignores attributes of this operator that it does not know."""
    node = op("LayerNormalization", "x s", "y", tolerance=0.5)
    return model([node], {"x": normal(rng, 2, 6)}, {"y": F32}, {"s": normal(rng, 6)}, opset=12)


@case
def recurrent_activations_without_their_parameters(rng):
    weights = {name: normal(rng, 2, 2 * n, 2) for name, n in zip("wrvs", (1, 1, 4, 4), strict=True)}
    both = {"hidden_size": 2, "direction": "bidirectional"}
    gates = ["ThresholdedRelu", "Elu", "Tanh", "HardSigmoid", "Affine", "Softsign"]
    nodes = [
        op("RNN", "x w r", "y", activations=["Tanh", "Elu"], activation_alpha=[0.1, 0.7], **both),
        op("RNN", "x w r", "z", activations=["LeakyRelu", "ThresholdedRelu"], **both),
        op("LSTM", "x v s", "h", activations=gates, activation_beta=[0.4, 0.3], **both),
    ]
    return graph(nodes, {"x": normal(rng, 3, 2, 2)}, "y z h", weights)


@case
def one_causal_query_after_a_past_sees_all_new_keys(rng):
    runs = [
        {name: normal(rng, 1, 2, n, 4) for name, n in zip("qkvab", lengths, strict=True)}
        for lengths in ((1, 3, 3, 2, 2), (2, 3, 3, 4, 4), (1, 3, 3, 0, 0))
    ]
    dims = {name: [1, 2, name, 4] for name in "qkvab"}
    node = op("Attention", "q k v _ a b", "y keys values", is_causal=1)
    return graph([node], runs[0], "y", opset=23, dims=dims)[0], runs


@case
def affine_grid_of_one_row(rng):
    node = op("AffineGrid", "theta size", "y", align_corners=1)
    return graph([node], {"theta": normal(rng, 2, 2, 3)}, "y", {"size": np.array([2, 1, 1, 3])})


@case
def antialiased_bytes_round_after_each_axis(rng):
    """An axis whose extent stays is left alone, whatever its scale."""
    smooth = {"antialias": 1, "axes": [3, 2]}
    nodes = [
        op("Resize", "x _ s", "y", mode="linear", **smooth),
        op("Resize", "x _ t", "z", mode="cubic", **smooth),
    ]
    return graph(nodes, {"x": u8(rng, 1, 2, 8, 7)}, "y z", {"s": F32([2, 2]), "t": F32([1.1, 0.7])})


@case
def quantised_vector_times_a_stack_of_matrices(rng):
    weights = {"w": u8(rng, 2, 5, 4), "s": normal(rng, 2, 1, 4), "z": u8(rng, 2, 1, 4)}
    node = ms("DynamicQuantizeMatMul", "x w s z", "y")
    return model([node], {"x": normal(rng, 5)}, {"y": F32}, weights)


@case
def sequence_split_by_one_drops_its_axis(rng):
    nodes = [op("SplitToSequence", "x one", "rows", keepdims=0), op("SequenceAt", "rows one", "y")]
    return model(nodes, {"x": normal(rng, 3, 4)}, {"y": F32}, {"one": np.int64(1)})


@case
def crop_leaves_an_axis_that_keeps_its_extent(rng):
    how = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    consts = {"roi": F32([0.2, 0.3, 0.7, 0.9]), "size": np.array([4, 3])}
    node = op("Resize", "x roi _ size", "y", **how)
    return graph([node], {"x": normal(rng, 4, 5)}, "y", consts)


@case
def boxes_on_a_grid_meet_their_thresholds(rng):
    """A fused multiply-add moves an overlap of a half, or a bin of two pixels, by a last digit."""
    corners = rng.integers(0, 8, (300, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 5, (300, 2))])
    feeds = {"boxes": F32(boxes[None] / 10), "scores": normal(rng, 1, 3, 300)}
    feeds |= {"x": normal(rng, 1, 1, 24, 24), "regions": F32(boxes * 20)}
    consts = {"most": np.array([300]), "half": F32([0.5]), "at": np.zeros(300, np.int64)}
    nodes = [
        op("NonMaxSuppression", "boxes scores most half", "y"),
        op("RoiAlign", "x regions at", "z", output_height=2, output_width=2, spatial_scale=0.1),
    ]
    return graph(nodes, feeds, "y z", consts)
