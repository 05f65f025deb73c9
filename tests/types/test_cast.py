"""Cast, CastLike and BitCast between all element types, held to NumPy and ml_dtypes exactly."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import onnxide
from onnxide import dtypes
from onnxide.dtypes import BOOL, FLOAT8_E8M0FNU, FLOAT16, FLOAT32, FLOAT64, INT64
from tests.rig.models import assert_close, make_model, node
from tests.types.samples import NUMBERS, bit_patterns, edges, full_range

OPSET = 28
NARROW_FLOATS = [d for d in NUMBERS if d.is_float and d.bits < 32 and d is not FLOAT8_E8M0FNU]
WIDE = [dtype for dtype in NUMBERS if dtype.bits >= 32 or dtype is BOOL]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(gpu, nodes, feeds, constants=None):
    return gpu.run(make_model(nodes, feeds, constants, opset=OPSET), feeds)


def assert_same(actual, expected, name=""):
    assert_close(actual, expected, rtol=0, atol=0, name=name)
    wide = expected.astype(np.float64)
    signs = np.signbit(actual.astype(np.float64)) == np.signbit(wide)
    assert np.all(signs | np.isnan(wide)), f"{name} has a zero of the wrong sign"


def all_codes(dtype):
    count = 2 if dtype is BOOL else 64 if dtype.name.startswith("float6") else 2**dtype.bits
    return (
        np.arange(count + 1).astype(f"u{dtype.numpy.itemsize}")[np.r_[:count, 1]].view(dtype.numpy)
    )


def around_every_tie(dtype):
    """Each value of `dtype`, each midpoint between two, and the float32 on either side."""
    values = np.unique(all_codes(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.r_[-beyond, values, beyond]
    points = np.r_[values, (values[1:] + values[:-1]) / 2].astype(np.float32)
    around = [np.nextafter(points, np.float32(toward)) for toward in (-np.inf, np.inf)]
    return np.concatenate([points, *around, edges(FLOAT32)])


def test_every_code_of_every_narrow_type_is_read(gpu):
    feeds = {dtype.name: all_codes(dtype) for dtype in NUMBERS if dtype.bits < 32}
    actual = run(gpu, [node("Cast", name, f"{name}_wide", to=1) for name in feeds], feeds)
    for name, codes in feeds.items():
        assert_same(actual[f"{name}_wide"], codes.astype(np.float32), name)


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
def test_floats_round_to_nearest_even(gpu, dtype):
    x = around_every_tie(dtype)
    nodes = [node("Cast", "x", "plain", to=dtype.code, saturate=0)]
    expected = {"plain": x.astype(dtype.numpy)}
    if dtype.name.startswith("float8"):
        nodes.append(node("Cast", "x", "saturated", to=dtype.code))
        expected["saturated"] = numpy_helper.saturate_cast(x, dtype.numpy)
    actual = run(gpu, nodes, {"x": x})
    for name, value in expected.items():
        assert_same(actual[name], value, name)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_exponent_only_floats_follow_round_mode(gpu, mode):
    x = around_every_tie(FLOAT8_E8M0FNU)
    x = x[((x > 0) & np.isfinite(x)) | np.isnan(x)]
    to = {"to": FLOAT8_E8M0FNU.code, "round_mode": mode}
    nodes = [node("Cast", "x", "plain", saturate=0, **to), node("Cast", "x", "saturated", **to)]
    actual = run(gpu, nodes, {"x": x})
    normal = ~(x < 2.0**-127)
    assert_same(actual["plain"][normal], numpy_helper.to_float8e8m0(x[normal], False, mode))
    assert_same(actual["saturated"], numpy_helper.to_float8e8m0(x, True, mode))


@pytest.mark.parametrize("source", WIDE, ids=str)
def test_between_wide_types(gpu, source):
    generator = np.random.default_rng(5)
    spread = generator.standard_normal(999) * 2.0 ** generator.integers(-160, 70, 999)
    x = np.concatenate([edges(source), full_range(source, 1001), spread.astype(source.numpy)])
    targets = [dtype for dtype in WIDE if dtype is not source]
    actual = run(gpu, [node("Cast", "x", d.name, to=d.code) for d in targets], {"x": x})
    for target in targets:
        defined = np.ones(x.shape, bool)
        if source.is_float and target.is_integer:
            info = np.iinfo(target.numpy)
            defined = (x >= float(info.min)) & (x < float(info.max))
        assert_same(actual[target.name][defined], x[defined].astype(target.numpy), target.name)


def test_narrow_integers_keep_the_low_bits(gpu):
    x = full_range(INT64, 203)
    targets = [dtype for dtype in NUMBERS if dtype.is_integer and dtype.bits < 32]
    actual = run(gpu, [node("Cast", "x", d.name, to=d.code) for d in targets], {"x": x})
    for target in targets:
        least = ml_dtypes.iinfo(target.numpy).min
        expected = (x % 2**target.bits - least) % 2**target.bits + least
        assert_same(actual[target.name].astype(np.int64), expected, target.name)


def test_floats_outside_a_sub_byte_integer_give_zero(gpu):
    x = np.array([-9, -8.5, -1, -0.5, 7.9, 8, 15.5, 16, np.nan, np.inf], np.float32)
    nodes = [node("Cast", "x", d.name, to=d.code) for d in (dtypes.INT4, dtypes.UINT4)]
    actual = run(gpu, nodes, {"x": x})
    assert actual["int4"].tolist() == [0, -8, -1, 0, 7, 0, 0, 0, 0, 0]
    assert actual["uint4"].tolist() == [0, 0, 0, 0, 7, 8, 15, 0, 0, 0]


def test_from_each_narrow_type_to_another(gpu):
    narrow = [dtype for dtype in NUMBERS if dtype.bits < 32 and dtype is not FLOAT8_E8M0FNU]
    routes = list(zip(narrow, narrow[7:] + narrow[:7]))
    x = np.resize([0, 1, 1, 0, 1, 0, 0], 37)
    feeds = {source.name: x.astype(np.float32).astype(source.numpy) for source, _ in routes}
    nodes = [node("CastLike", [a.name, b.name], f"to_{b.name}") for a, b in routes]
    actual = run(gpu, nodes, feeds)
    for _, target in routes:
        assert_same(actual[f"to_{target.name}"], feeds[target.name], target.name)


def test_a_cast_rounds_inside_a_fused_chain(gpu):
    x = np.array([0.1, 2049, 70000, 1e-8, -300.7], np.float32)
    nodes = [node("Cast", "x", "half", to=FLOAT16.code), node("Cast", "half", "y", to=1)]
    assert_same(run(gpu, nodes, {"x": x})["y"], x.astype(np.float16).astype(np.float32))


@pytest.mark.parametrize("source", [FLOAT32, FLOAT64], ids=str)
def test_floats_out_of_range_saturate_on_the_gpu_and_on_the_host(gpu, source):
    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, -1.5, 300.9], source.numpy)
    expected = {
        "int32": [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), -1, 300],
        "int64": [0, 2**63 - 1, -(2**63), 2**63 - 1, -(2**63), -1, 300],
        "uint64": [0, 2**64 - 1, 2**63, 2**64 - 1, 2**63, 2**64 - 1, 300],
        "uint8": [0, 255, 0, 255, 0, 255, 44],
    }
    nodes = [node("Cast", "x", name, to=dtypes.BY_NAME[name].code) for name in expected]
    for actual in (run(gpu, nodes, {"x": x}), run(gpu, nodes, {}, {"x": x})):
        assert {name: value.tolist() for name, value in actual.items()} == expected


def test_bitcast_keeps_every_bit(gpu):
    routes = ["float32 int32", "uint64 float64", "uint16 float16", "float16 bfloat16"]
    routes += ["int8 float8_e5m2", "uint4 float4_e2m1fn", "int2 uint2"]
    generator, feeds, nodes = np.random.default_rng(3), {}, []
    for source, target in map(str.split, routes):
        feeds[source] = bit_patterns(dtypes.BY_NAME[source], 1001, generator).reshape(7, 143)
        nodes.append(node("BitCast", source, f"{source}_bits", to=dtypes.BY_NAME[target].code))
    actual = run(gpu, nodes, feeds)
    for source, target in map(str.split, routes):
        assert actual[f"{source}_bits"].dtype.name == target
        assert actual[f"{source}_bits"].tobytes() == feeds[source].tobytes(), source


def test_bitcast_of_a_transposed_result(gpu):
    x = np.arange(15, dtype=np.float16).reshape(3, 5) / 8
    nodes = [node("Neg", "x", "n"), node("Transpose", "n", "t"), node("BitCast", "t", to=4)]
    assert_same(run(gpu, nodes, {"x": x})["y"], (-x).T.view(np.uint16))


def test_bitcast_to_another_width_is_refused(gpu):
    with pytest.raises(onnxide.Error, match="float32 and int64 do not have the same width"):
        run(gpu, node("BitCast", "x", to=INT64.code), {"x": np.ones(2, np.float32)})
