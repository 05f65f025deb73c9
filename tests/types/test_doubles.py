"""float64 arithmetic on the GPU gives NumPy's bits, and narrows only when asked to."""

import numpy as np
import onnx
import pytest

import onnxide
from onnxide.__main__ import main
from tests.rig.models import assert_close, check, make_model, node, random_array, reference

EDGES = [0.0, 1.0, 0.5, 1.5, 2.5, 3.0, 0.1, 2.0**52 - 0.5, 2.0**53, 1 + 2.0**-52, 1 - 2.0**-53]
EDGES += [
    2.0**-53,
    5e-324,
    1.5e-323,
    2.2250738585072014e-308,
    1.7976931348623157e308,
    np.inf,
    np.nan,
]
FUNCTIONS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Mod": np.fmod,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sign": np.sign,
}


def operands():
    """Edge values in pairs, any bits, neighbours that cancel, ties, and subnormal results."""
    edges = np.array([*EDGES, *np.negative(EDGES)])
    bits = random_array((2, 4000), np.uint64).view(np.float64)
    x, y = random_array((2, 2000), np.float64)
    short = np.rint(np.array([x, y]) * 2.0**26)
    pairs = [np.reshape(np.meshgrid(edges, edges), (2, -1)), bits, [x * 9, y], short]
    pairs += [[x, -x * (1 + y * 1e-12)], [x, y * 1e-16], [x * 1e-160, y * 1e-155]]
    pairs += [[x * 1e-310, y], [x * 1e-308, y * 1e-308], [short[0] ** 2, short[1] / 2]]
    return np.concatenate(pairs, 1)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_arithmetic_is_exact(gpu, op):
    feeds = dict(zip("ab", operands()[: FUNCTIONS[op].nin]))
    model = make_model(node(op, list(feeds), **({"fmod": 1} if op == "Mod" else {})), feeds)
    actual = gpu.run(model, feeds)["y"]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](*feeds.values())
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def test_reductions_and_products(gpu):
    feeds = {"x": random_array((5, 33), np.float64) + 1e6, "w": random_array((33, 4), np.float64)}
    nodes = [node(f"Reduce{op}", "x one", op) for op in ("Sum", "Mean", "L2", "Prod")]
    nodes += [node("MatMul", "x w", "product"), node("Gemm", "x w", "gemm", alpha=0.5)]
    nodes += [node("CumSum", "x axis", "running"), node("Einsum", "x w", equation="ij,jk->k")]
    check(gpu, nodes, feeds, {"one": np.array([1]), "axis": np.array(1)}, rtol=1e-13, atol=1e-6)


async def run_placed(model, feeds, precision):
    async with await onnxide.load(model, precision=precision) as session:
        results = await session.run(feeds)
        return results["y"], [row.place for row in session.placement() if row.node == "middle"]


@pytest.mark.parametrize(("op", "place"), [("Abs", "gpu"), ("Erf", "cpu")])
def test_doubles_narrow_only_when_asked_to(gpu, op, place):
    feeds = {"t": np.array([1700000001, 1700000002])}
    nodes = [
        node("Cast", "t", "d", to=11),
        node("Sub", "d start", "since"),
        node(op, "since", "z", name="middle"),
        node("Cast", "z", to=1),
    ]
    model = make_model(nodes, feeds, {"start": np.float64(1.7e9)})
    exact, places = gpu.call(run_placed, model, feeds, "model")
    assert_close(exact, np.float32({"Abs": [1, 2], "Erf": [0.8427008, 0.9953223]}[op]))
    assert places == [place]
    narrowed, places = gpu.call(run_placed, model, feeds, "float32")
    assert (narrowed.tolist(), places) == ([0, 0], ["gpu"])


@pytest.mark.parametrize(
    ("op", "function"),
    [
        pytest.param("Exp", np.exp, marks=pytest.mark.slow),
        pytest.param("Expm1", np.expm1, marks=pytest.mark.slow),
        ("Log", np.log),
        pytest.param("Log1p", np.log1p, marks=pytest.mark.slow),
        pytest.param("Pow", np.power, marks=pytest.mark.slow),
        ("Sin", np.sin),
        pytest.param("Cos", np.cos, marks=pytest.mark.slow),
        pytest.param("Tanh", np.tanh, marks=pytest.mark.slow),
        pytest.param("Softplus", lambda x: np.logaddexp(x, 0), marks=pytest.mark.slow),
        pytest.param("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), marks=pytest.mark.slow),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_function_whose_result_is_rounded_stays_on_the_gpu(gpu, op, function):
    feeds = dict(zip("ab", operands()[: 1 + (op == "Pow"), :7500]))
    with np.errstate(all="ignore"):
        expected = function(*feeds.values())
        rounded = expected.astype(np.float32)
    # The quotient shows the digits that the rounding hides.
    nodes = [
        node(op, list(feeds), "z"),
        node("Cast", "z", to=1),
        node("Div", "z expected", "ratio"),
    ]
    nodes += [node("Sub", "ratio one", "error"), node("Cast", "error", "errors", to=1)]
    feeds["expected"] = expected
    results = gpu.run(make_model(nodes, feeds, {"one": np.float64(1)}, opset=29), feeds)
    np.testing.assert_allclose(results["y"], rounded, rtol=2**-23, atol=0)
    normal = np.isfinite(expected) & (np.abs(expected) > 1e-300)
    assert np.abs(results["errors"][normal]).max() < (1e-12 if op == "Pow" else 2e-15)


def test_a_function_before_a_step_goes_to_the_fallback(gpu):
    feeds = {"t": np.float32([8, 1024])}
    nodes = [node("Cast", "t", "d", to=11), node("Log", "d", "log", name="middle")]
    nodes += [node("Div", "log two", "bits"), node("Floor", "bits", "z"), node("Cast", "z", to=1)]
    y, places = gpu.call(run_placed, make_model(nodes, feeds, {"two": np.log(2)}), feeds, "model")
    assert (y.tolist(), places) == ([3, 10], ["cpu"])


def test_convolutions_and_scatters(gpu):
    shapes = {"x": (1, 2, 3, 3), "w": (2, 2, 2, 2), "row": (4,), "updates": (3,)}
    feeds = {name: random_array(shape, np.float64) for name, shape in shapes.items()}
    feeds["at"] = np.array([1, 3, 1])
    nodes = [node("Conv", "x w"), node("ConvTranspose", "x w", "larger")]
    nodes += [node("ScatterElements", "row at updates", "sums", reduction="add")]
    model = make_model(nodes, feeds)
    assert_close(gpu.run(model, feeds), reference(model, feeds), rtol=1e-12)


@pytest.mark.parametrize(
    "layer",
    [
        node("Conv", "x w three", group=3, pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]),
        node("AveragePool", "x", kernel_shape=[2, 3], pads=[1, 1, 0, 1]),
        node("LpPool", "x", kernel_shape=[2, 2]),
        node("BatchNormalization", "x six six six six"),
        node("InstanceNormalization", "x six six"),
        *(node(op, "x") for op in ("GlobalAveragePool", "HardSigmoid", "Softsign")),
        node("LpNormalization", "x"),
    ],
    ids=lambda layer: layer.op_type,
)
def test_layers_of_arithmetic_keep_every_digit(gpu, layer):
    shapes = {"x": (2, 6, 5, 7), "w": (3, 2, 2, 3), "three": (3,), "six": (6,)}
    feeds = {name: random_array(shapes[name], np.float64) + 1.5 for name in layer.input}
    model = make_model(layer, feeds)
    assert_close(gpu.run(model, feeds), reference(model, feeds), rtol=1e-11, atol=1e-13)


def test_a_matrix_that_is_singular_in_float32(gpu):
    x = np.array([[1, 1, 0], [1, 1 + 2.0**-40, 0], [4, 0, 2]])
    nodes = [node("Inverse", "x", domain="com.microsoft"), node("Det", "x", "det")]
    results = gpu.run(make_model(nodes, {"x": x}), {"x": x})
    assert_close(results, {"y": np.linalg.inv(x), "det": np.float64(2.0**-39)}, atol=0)


def test_a_fed_range(gpu):
    feeds = dict(zip("abc", np.array([1.7e9, 1.7e9 + 2, 0.25])))
    check(gpu, node("Range", "a b c"), feeds, rtol=0, atol=0)
    with pytest.raises(onnxide.Error, match="delta cannot be 0"):
        gpu.run(make_model(node("Range", "a b c"), feeds), feeds | {"c": np.float64(0)})


def test_an_export_narrows_only_when_asked_to(tmp_path, capsys):
    onnx.save(make_model(node("Erf", "x"), {"x": np.ones(3)}), path := str(tmp_path / "m.onnx"))
    assert main(["export", path]) == 1
    assert "float32" in capsys.readouterr().err
    assert main(["export", path, "--precision", "float32"]) == 0
