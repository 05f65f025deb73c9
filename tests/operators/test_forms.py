"""Irregular forms of ONNX's own operators, and irregular files, that onnxruntime runs."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxide
from onnxide.plan.export import read_file
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

IMAGES = {"x": random_array((2, 3, 5, 6))}


@pytest.mark.parametrize("opset", [18, 22])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_pooling_window_larger_than_its_input(gpu, rank, opset):
    window = {"kernel_shape": [2, 2, 4][-rank:], "strides": [1, 2, 3][-rank:]}
    nodes = [
        node("MaxPool", "x", "most at", **window),
        node("LpPool", "x", "norm", **window),
        node("AveragePool", "x", "mean", **window),
        node("AveragePool", "x", "padded", count_include_pad=1, **window),
    ]
    check(gpu, nodes, {"x": random_array((1, 2, *[3, 4, 2][-rank:]))}, free=True, opset=opset)


def test_operators_that_onnx_dropped(gpu):
    nodes = [
        node("Scale", "x", "a", scale=3.0),
        node("ScaledTanh", "x", "b", alpha=2.0, beta=0.3),
        node("ParametricSoftplus", "x", "c", alpha=2.0, beta=0.3),
        node("ThresholdedRelu", "x", "d", alpha=0.2),
        node("Crop", "x", "e", border=[1, 2, 0, 0], scale=[2, 3]),
        node("DynamicSlice", "x starts ends", "f"),
        node("MeanVarianceNormalization", "x", "g"),
        node("MeanVarianceNormalization", "x", "h", across_channels=1),
        node("MeanVarianceNormalization", "x", "i", normalize_variance=0),
    ]
    check(gpu, nodes, IMAGES, {"starts": np.array([0, 1]), "ends": np.array([1, 9])}, opset=8)


@pytest.mark.parametrize("types", ["f2 f4", "f4 f2", "f4 f8", "f8 f4", "f8 f8"])
def test_a_norm_of_mixed_types(gpu, types):
    data, weights = types.split()
    feeds, scale = {"x": random_array((3, 8), data)}, {"s": random_array((8,), weights)}
    tolerance = 2e-3 if "f2" in types else 1e-5
    check(
        gpu,
        node("LayerNormalization", "x s"),
        feeds,
        scale,
        opset=14,
        rtol=tolerance,
        atol=tolerance,
    )


def test_scales_and_zero_points_of_free_length(gpu):
    feeds = {"x": random_array((3, 4)), "s": np.float32([0.1]), "z": np.uint8([7])}
    nodes = [
        node("QuantizeLinear", "x s z", "q"),
        node("MatMulInteger", "q w z z", "sums"),
        node("QLinearMatMul", "q s z w s z big z", "product"),
        node("DequantizeLinear", "q s z", axis=0),
    ]
    constants = {"w": random_array((4, 5), np.uint8), "big": np.float32(0.37)}
    check(gpu, nodes, feeds, constants, free=True)


def test_cast_to_and_from_text(gpu):
    numbers = np.array([1, 0.1, 1e20, 1e-7, 123456789, -0.0, 1 / 3, -np.inf])
    feeds = {"double": numbers, "float": numbers.astype("f4"), "byte": np.int8([65, -3])}
    nodes = [node("Cast", name, f"{name}_text", to=8) for name in feeds]
    feeds["whole"] = np.array(["0", "1.9", "-2", " 7", "300", "12abc", "9007199254740993"], object)
    feeds["real"] = np.array(["INF", "-inf", "NaN", "+1e3", "0x10", ".5f"], object)
    nodes += [node("Cast", "whole", f"whole_{to}", to=to) for to in (1, 2, 6, 7, 9, 13)]
    nodes += [node("Cast", "real", f"real_{to}", to=to) for to in (1, 10, 11)]
    check(gpu, nodes, feeds, cpu_fallback=True)
    with pytest.raises(onnxide.InputError, match="'INF' is not an integer"):
        gpu.run(make_model(node("Cast", "real", to=7), feeds), feeds, cpu_fallback=True)


def twice_defined(first, second):
    feeds = {"x": np.ones(1, np.float32)}
    model = make_model(node("Mul", "x w"), feeds, {"w": first})
    model.graph.initializer.append(numpy_helper.from_array(second, "w"))
    model.graph.input.append(model.graph.input[0])
    return model, feeds


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("length", [3, 5000])
def test_a_name_defined_twice(gpu, tmp_path, length, external):
    def saved(second, name):
        model, feeds = twice_defined(w, second)
        how = {"save_as_external_data": external, "location": f"{name}.data", "size_threshold": 0}
        onnx.save(model, tmp_path / name, **how)
        return tmp_path / name, feeds

    w = random_array((length,))
    path, feeds = saved(w, "same.onnx")
    assert_close(gpu.run(path, feeds)["y"], w)
    read_file(path)
    path, feeds = saved(np.append(w[:-1], np.float32(0)), "other.onnx")
    for attempt in (lambda: gpu.run(path, feeds), lambda: read_file(path)):
        with pytest.raises(onnxide.ModelError, match="'w' is defined twice, with different"):
            attempt()


def test_a_file_saved_for_one_cpu_says_how_to_save_it_again(gpu):
    model = make_model(node("ReorderInput", "x", domain="com.microsoft.nchwc"), IMAGES)
    with pytest.raises(onnxide.UnsupportedError, match="ORT_ENABLE_EXTENDED"):
        gpu.run(model, IMAGES)


def test_a_node_with_no_fallback_gives_the_reason_of_the_gpu(gpu):
    feeds = {"x": random_array((1, 1, 3), np.float64), "mask": np.ones((1, 1, 3), np.int32)}
    pool = node("MaxpoolWithMask", "x mask", domain="com.microsoft", kernel_shape=[2])
    model = make_model(pool, feeds)
    with pytest.raises(onnxide.UnsupportedError, match="no CPU fallback: .* cannot take float64"):
        gpu.run(model, feeds, cpu_fallback=True)


def test_constants_stay_off_a_fallback_that_is_off(gpu):
    texts = {"t": np.array(["aab", "c"], object)}
    model = make_model(node("RegexFullMatch", "t", pattern="(a+)+b"), {}, texts)
    assert_close(gpu.run(model, {}, cpu_fallback=True), oracle(model, {}))
    with pytest.raises(onnxide.UnsupportedError, match="cpu_fallback is off"):
        gpu.run(model, {})


@pytest.mark.parametrize("fed", [True, False])
@pytest.mark.parametrize("bounds", [(np.nan, 0.5), (-0.5, np.nan)])
def test_a_bound_that_is_nan_clips_nothing(gpu, bounds, fed):
    feeds = {"x": np.float32([-1, 0, 1, np.nan, 2])}
    given = {name: np.array(bound, np.float32) for name, bound in zip("ab", bounds)}
    check(gpu, node("Clip", "x a b"), *([feeds | given] if fed else [feeds, given]))
