"""Linear quantisation and the quantised operators against onnxruntime. Integers match exactly."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

MICROSOFT = {"domain": "com.microsoft"}
U8, I8 = np.uint8, np.int8


def scales(shape=(), seed=0, around=0.02):
    return np.asarray(np.random.default_rng(seed).uniform(0.5, 1.5, shape) * around, np.float32)


def parameters(name, dtype, seed, around=0.02):
    """A scale, and a zero point near the middle of the type."""
    zero = np.array(seed * 7 - 11 + 128 * (dtype is U8), dtype)
    return {f"{name}_scale": scales((), seed, around), f"{name}_zero": zero}


def quantized(*names):
    return [name + suffix for name in names for suffix in ("", "_scale", "_zero")]


@pytest.mark.parametrize(
    ("dtype", "shape", "form"),
    [
        (U8, (), {}),
        (I8, (7,), {"axis": -2}),
        (np.uint16, (3,), {"axis": 0}),
        (np.int16, (3, 3, 5), {"axis": 1, "block_size": 3}),
    ],
    ids=str,
)
def test_quantize_and_dequantize(gpu, dtype, shape, form):
    constants = {"scale": scales(shape), "zero": random_array(shape, dtype, 1)}
    nodes = [
        node("QuantizeLinear", "x scale zero", "codes", **form),
        node("DequantizeLinear", "codes scale zero", **form),
    ]
    feeds = {"x": random_array((3, 7, 5)) * 2}
    check(gpu, nodes, feeds, constants, outputs=["codes", "y"], free=True, rtol=0, atol=0)


def test_ties_round_to_even_and_the_rest_saturates(gpu):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 300, -300, 1e9], np.float32) * 3
    constants = {"scale": np.float32(3), "zero": I8(1)}
    found = check(gpu, node("QuantizeLinear", "x scale zero"), {"x": x}, constants)
    assert found["y"].tolist() == [1, 3, 3, 1, -1, 127, -128, 127]


def test_scales_that_miss_the_axis_are_refused(gpu):
    feeds = {"x": np.zeros((2, 5), U8)}
    model = make_model(node("DequantizeLinear", "x scale"), feeds, {"scale": scales(4)}, free=True)
    with pytest.raises(onnxide.Error, match="cannot quantise axis 1"):
        gpu.run(model, feeds)


@pytest.mark.parametrize(
    "x",
    [
        random_array((3, 1667)),
        random_array((401, 331)) + 1,
        np.abs(random_array((2, 3))) + 1,
        -np.abs(random_array((2, 3))),
        np.zeros((2, 3), np.float32),
    ],
    ids=["one pass", "two passes", "positive", "negative", "zeros"],
)
def test_dynamic_quantization(gpu, x):
    nodes = [
        node("Transpose", "x", "t"),
        node("DynamicQuantizeLinear", "t", "y scale zero"),
    ]
    check(gpu, nodes, {"x": x}, free=True, rtol=0, atol=0)


def exact_product(a, b, a_zero, b_zero):
    """onnxruntime's own kernels saturate pairs of products on some processors."""
    return ((a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)).astype(np.int32)


@pytest.mark.parametrize(
    ("left", "right", "m", "k", "n", "features"),
    [
        (U8, I8, 7, 400, 36, None),
        (U8, U8, 5, 1040, 20, None),
        (I8, U8, 70, 32, 44, None),
        (U8, U8, 5, 1040, 20, []),
        (I8, I8, 9, 37, 11, None),
    ],
)
def test_integer_products_are_exact(gpu, kernels, left, right, m, k, n, features):
    a, b = random_array((m, k), left), random_array((k, n), right, 1)
    a_zero, b_zero = random_array((m,), left, 2), random_array((n,), right, 3)
    # A sum that float32 could not hold.
    a[0], b[:, 0] = np.iinfo(left).max, np.iinfo(right).max
    a_zero[0], b_zero[0] = np.iinfo(left).min, np.iinfo(right).min
    feeds = {"a": a, "a_zero": a_zero}
    step, free = node("MatMulInteger", "a b a_zero b_zero"), {"a": ["m", k], "a_zero": ["m"]}
    model = make_model(step, feeds, {"b": b, "b_zero": b_zero}, free=free)
    found = gpu.run(model, feeds, features=features)
    assert_close(found["y"], exact_product(a, b, a_zero[:, None], b_zero))


def test_stacked_integer_products_without_zero_points(gpu):
    feeds = {"a": random_array((2, 1, 5, 16), U8), "b": random_array((3, 16, 8), U8, 1)}
    check(gpu, node("MatMulInteger", "a b"), feeds, free=True)


async def kernels_of(model, feeds):
    import onnxide

    session = await onnxide.load(model, cpu_fallback=False)
    outputs = dict(await session.run(feeds))
    return outputs, [each.kernel for each in (await session.profile(feeds)).dispatches]


def test_a_dynamically_quantised_layer_takes_two_dispatches(gpu):
    nodes = [
        node("DynamicQuantizeLinear", "x", "a a_scale a_zero"),
        node("MatMulInteger", "a b a_zero b_zero", "sums"),
        node("Cast", "sums", "floats", to=1),
        node("Mul", "a_scale b_scale", "scale"),
        node("Mul", "floats scale", "scaled"),
        node("Add", "scaled bias"),
    ]
    constants = {"b": random_array((64, 48), U8), "b_zero": random_array((48,), U8)}
    constants |= {"b_scale": scales(48), "bias": random_array((48,))}
    feeds = {"x": random_array((1, 9, 64))}
    model = make_model(nodes, feeds, constants, free={"x": [1, "tokens", 64]})
    outputs, kernels = gpu.call(kernels_of, model.SerializeToString(), feeds)
    assert_close(outputs, oracle(model, feeds))
    assert len(kernels) == 2


@pytest.mark.parametrize(
    ("weights", "form"),
    [
        ((12, 8, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
        ((8, 1, 3, 3), {"group": 8, "auto_pad": "SAME_UPPER"}),
        ((16, 8, 1, 1), {}),
    ],
    ids=["dense", "depthwise", "pointwise"],
)
def test_quantised_convolutions(gpu, weights, form):
    maps = weights[0]
    constants = parameters("x", U8, 1) | parameters("y", U8, 2, 0.5)
    constants |= {"w": random_array(weights, U8, 3), "w_scale": scales(maps), "w_zero": U8(120)}
    constants["bias"] = random_array((maps,), np.int16).astype(np.int32)
    nodes = [
        node("ConvInteger", "x w x_zero w_zero", "sums", **form),
        node("QLinearConv", [*quantized("x", "w"), "y_scale", "y_zero", "bias"], **form),
    ]
    check(gpu, nodes, {"x": random_array((2, 8, 9, 7), U8)}, constants)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_quantised_products(gpu, dtype):
    constants = parameters("a", dtype, 1) | parameters("y", dtype, 2, 0.3)
    # Seven bits, on which onnxruntime's kernels cannot saturate.
    b = random_array((32, 12), dtype, 3) // dtype(2)
    constants |= {"b": b, "b_scale": scales(12), "b_zero": random_array((12,), dtype) // dtype(8)}
    constants |= {"c": np.arange(12, dtype=np.int32) * 99, "bias": random_array((12,))}
    inputs, result = quantized("a", "b"), ["y_scale", "y_zero"]
    nodes = [
        node("QLinearMatMul", inputs + result, "product"),
        node("QGemm", [*inputs, "c", *result], "gemm", alpha=0.5, **MICROSOFT),
        node("QGemm", ["t", *inputs[1:]], "float_gemm", transA=1, **MICROSOFT),
        node("MatMulIntegerToFloat", "a b a_scale b_scale a_zero b_zero bias", **MICROSOFT),
        node("DynamicQuantizeMatMul", "x b b_scale b_zero bias", "dynamic", **MICROSOFT),
    ]
    feeds = {"a": random_array((5, 32), dtype), "t": random_array((32, 5), dtype, 4)}
    check(gpu, nodes, feeds | {"x": random_array((5, 32))}, constants)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_qlinear_operators(gpu, dtype):
    constants = parameters("a", dtype, 1) | parameters("b", dtype, 2)
    constants |= parameters("y", dtype, 3, 0.03)
    constants |= {"unit_scale": np.float32(1 / 256), "unit_zero": dtype(np.iinfo(dtype).min)}
    result, unit = ["y_scale", "y_zero"], ["unit_scale", "unit_zero"]
    one, two = quantized("a"), quantized("a", "b")
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
    cases = [
        ("Add", two + result, {}),
        ("Mul", two + result, {}),
        ("Sigmoid", one + unit, {}),
        ("LeakyRelu", ["a", "a_scale", "", *result], {"alpha": 0.3}),
        ("AveragePool", one + result, window),
        ("AveragePool", one + result, window | {"channels_last": 1}),
        ("GlobalAveragePool", one + result, {"channels_last": 0}),
        ("GlobalAveragePool", one + result, {"channels_last": 1}),
        ("Softmax", one + unit, {"axis": 1, "opset": 13}),
        ("Softmax", one + unit, {"axis": 2, "opset": 11}),
        ("Concat", result + two, {"axis": 1}),
        ("Where", ["pick", *two, *result], {}),
    ]
    nodes = [
        node(f"QLinear{name}", inputs, f"{name}{i}", **form, **MICROSOFT)
        for i, (name, inputs, form) in enumerate(cases)
    ]
    shape = (2, 3, 5, 7)
    feeds = {"a": random_array(shape, dtype), "b": random_array(shape, dtype, 1)}
    check(gpu, nodes, feeds | {"pick": random_array(shape[2:], bool)}, constants)


@pytest.mark.parametrize("dtype", [U8, I8, np.int16])
def test_an_infinite_scale_gives_the_lowest_code_for_nan(gpu, dtype):
    """`quantize_static` writes such a scale for an attention mask."""
    feeds = {"x": np.float32([-np.inf, 0, np.nan, 3, np.inf])}
    constants = {"s": np.float32(np.inf), "z": dtype(3)}
    check(gpu, node("QuantizeLinear", "x s z"), feeds, constants)


@pytest.mark.parametrize(("dtype", "zero"), [(U8, 0), (I8, -128), (I8, 100)])
@pytest.mark.parametrize("steps", [255, 100.7])
def test_qlinear_softmax_counts_whole_steps(gpu, dtype, zero, steps):
    scales = {"xs": np.float32(0.05), "ys": np.float32(1 / steps)}
    nodes = [
        node("QLinearSoftmax", "x xs xz ys yz", f"y{opset}", opset=opset, **MICROSOFT)
        for opset in (11, 13)
    ]
    feeds = {"x": random_array((40, 2, 5), dtype)}
    check(gpu, nodes, feeds, scales | {"xz": dtype(3), "yz": dtype(zero)})


@pytest.mark.parametrize("dtype", [U8, I8])
def test_qlinear_pools_settle_ties_as_the_oracle_does(gpu, dtype):
    overhanging = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    windows = [{"kernel_shape": [2, 2]}, {"kernel_shape": [4, 6]}, overhanging]
    windows += [overhanging | {"count_include_pad": 1, "pads": [1] * 4}]
    nodes = [node("QLinearGlobalAveragePool", "x s z s z", **MICROSOFT)]
    nodes += [
        node("QLinearAveragePool", "x s z s z", f"y{i}", **window, **MICROSOFT)
        for i, window in enumerate(windows)
    ]
    feeds = {"x": random_array((1, 300, 4, 6), dtype)}
    check(gpu, nodes, feeds, {"s": np.float32(0.0235), "z": dtype(101)})
