"""The functions of templates/lib over all of float32, held to double precision."""

import math
import re

import numpy as np
import pytest

from onnxide.dtypes import FLOAT32
from onnxide.ir.functions import TEMPLATES, functions
from tests.rig.models import make_model, node
from tests.types.samples import edges, full_range, pairs

TINY = np.finfo(np.float32).tiny

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The true function, and the error allowed in units of the last place.
RELATIVE = {
    "Sqrt": (np.sqrt, 0.5),
    "Reciprocal": (np.reciprocal, 0.5),
    "Exp": (np.exp, 3),
    "Expm1": (np.expm1, 8),
    "Log": (np.log, 3),
    "Log1p": (np.log1p, 4),
    "Sin": (np.sin, 4),
    "Cos": (np.cos, 4),
    "Tan": (np.tan, 8),
    "Asin": (np.arcsin, 4),
    "Acos": (np.arccos, 4),
    "Atan": (np.arctan, 4),
    "Sinh": (np.sinh, 8),
    "Cosh": (np.cosh, 4),
    "Tanh": (np.tanh, 6),
    "Asinh": (np.arcsinh, 6),
    "Acosh": (np.arccosh, 6),
    "Atanh": (np.arctanh, 6),
    "Erf": (np.vectorize(math.erf), 4),
    "Softplus": (lambda x: np.logaddexp(x, 0), 6),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 128),
}


def run(gpu, nodes, feeds, constants=None):
    return gpu.run(make_model(nodes, feeds, constants, opset=29), feeds)


def assert_within(actual, exact, ulps, name):
    """Subnormal results may be flushed to zero; infinities and NaN must be in their places."""
    __tracebackhide__ = True
    rounded = exact.astype(np.float32)
    error = np.abs(actual - exact) / np.spacing(np.abs(rounded))
    right = (error <= ulps) | (actual == rounded) | (np.isnan(actual) & np.isnan(exact))
    right |= (np.abs(exact) < TINY) & (np.abs(actual) <= TINY)
    assert right.all(), f"{name} gives {actual[~right][:5]}, not {exact[~right][:5]}"


def wide_range():
    generator = np.random.default_rng(7)
    near_one = 1 + generator.standard_normal(2000) * 10 ** generator.uniform(-7, 0, 2000)
    near_zeros_of_sine = np.pi / 2 * generator.integers(1, 10**6, 2000)
    near_overflow = np.linspace(-105, 90, 2001)
    parts = [
        edges(FLOAT32),
        full_range(FLOAT32, 20000),
        near_one,
        near_zeros_of_sine,
        near_overflow,
    ]
    return np.concatenate(parts).astype(np.float32)


def test_functions_of_one_number(gpu):
    x = wide_range()
    actual = run(gpu, [node(name, "x", name) for name in RELATIVE], {"x": x})
    for name, (function, ulps) in RELATIVE.items():
        assert_within(actual[name], function(x.astype(np.float64)), ulps, name)


def test_tiny_numbers_survive_expm1_and_log1p(gpu):
    x = np.array([1e-45, -1e-40, -0.0, 1e-20], np.float32)
    actual = run(gpu, [node(name, "x", name) for name in ("Expm1", "Log1p")], {"x": x})
    assert actual["Expm1"].tobytes() == actual["Log1p"].tobytes() == x.tobytes()


def test_gelu(gpu):
    x = wide_range()
    nodes = [node("Gelu", "x", form, approximate=form) for form in ("none", "tanh")]
    actual, x = run(gpu, nodes, {"x": x}), x.astype(np.float64)
    exact = x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))
    np.testing.assert_allclose(actual["none"], exact, rtol=5e-7, atol=2e-7)
    exact = x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    np.testing.assert_allclose(actual["tanh"], exact, rtol=5e-7, atol=2e-7)


def test_functions_of_two_numbers(gpu):
    a, b = pairs(FLOAT32, 30001)
    nodes = [
        node("Div", "a b", "div"),
        node("Mod", "a b", "fmod", fmod=1),
        node("Pow", "a b", "pow"),
    ]
    actual = run(gpu, nodes, {"a": a, "b": b})
    a, b = a.astype(np.float64), b.astype(np.float64)
    assert_within(actual["div"], a / b, 0.5, "Div")
    assert_within(actual["fmod"], np.fmod(a, b), 0, "Mod")
    assert_within(actual["pow"], a**b, 64, "Pow")


def test_whole_results_are_exact(gpu):
    base, exponent = np.meshgrid(np.arange(-40.0, 41), np.arange(0.0, 24))
    fits = np.abs(base**exponent) < 2**24
    root = np.arange(4096.0)
    feeds = {
        "base": base[fits],
        "exponent": exponent[fits],
        "square": root**2,
        "half": np.array(0.5),
    }
    nodes = [node("Pow", "base exponent", "power"), node("Pow", "square half", "root")]
    actual = run(gpu, nodes, {name: x.astype(np.float32) for name, x in feeds.items()})
    np.testing.assert_array_equal(actual["power"], (base**exponent)[fits])
    np.testing.assert_array_equal(actual["root"], root)


def test_constant_exponents_keep_the_special_cases(gpu):
    x = np.concatenate([edges(FLOAT32), full_range(FLOAT32, 501)])
    exponents = {str(y): np.float32(y) for y in (0, 1, 2, 3, 0.5, -0.5, -1)}
    actual = run(gpu, [node("Pow", ["x", y], f"x^{y}") for y in exponents], {"x": x}, exponents)
    for name, y in exponents.items():
        exact = np.power(x.astype(np.float64), np.full(x.shape, float(y)))
        assert_within(actual[f"x^{name}"], exact, 2, f"x^{name}")


FRAGILE = re.compile(
    r"(?<![\w.])(pow|exp|exp2|log|log2|sqrt|inverseSqrt|a?(?:sin|cos|tan)h?|atan2|ldexp|frexp"
    r"|pack2x16float|quantizeToF16)\s*\("
)
COMMENT = re.compile(r"\{#.*?#\}|//[^\n]*", re.DOTALL)


def templates():
    paths = [path for path in TEMPLATES.rglob("*.wgsl") if path.parent.name != "lib"]
    assert paths
    return {path.name: COMMENT.sub("", path.read_text(encoding="utf-8")) for path in paths}


def test_only_the_library_calls_fragile_built_ins():
    calls = {name: FRAGILE.findall(text) for name, text in templates().items()}
    assert {name: found for name, found in calls.items() if found} == {}


def test_no_library_function_is_defined_twice():
    text = "\n".join(
        path.read_text(encoding="utf-8") for path in (TEMPLATES / "lib").glob("*.wgsl")
    )
    assert sorted(re.findall(r"^fn (\w+)", text, re.MULTILINE)) == sorted(functions())
