"""Every element-wise operator on every type that its schema allows, over the whole range."""

import numpy as np
import onnx
import pytest

from onnxide import dtypes
from tests.rig.models import assert_close, make_model, node, oracle, reference
from tests.types.samples import NUMBERS, full_range, pairs

SHAPE = (3, 7, 23)
NEWEST = onnx.defs.onnx_opset_version()

UNARY = """
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor
    Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh
    ThresholdedRelu
"""
BINARY = """
    Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual
    Max Mean Min Mod Mul Or Pow PRelu Sub Sum Xor
"""
NODES = [
    *(node(name, "a", name) for name in UNARY.split()),
    *(node(name, "a b", name) for name in BINARY.split()),
    node("Mod", "a b", "fmod", fmod=1),
    node("BitShift", "a b", "left", direction="LEFT"),
    node("BitShift", "a b", "right", direction="RIGHT"),
    node("Clip", "a low high", "Clip"),
    node("Where", "mask a b", "Where"),
]
TYPES = """
    bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64
"""
# float64 is moved and compared on the GPU, but not computed.
DOUBLE_ON_GPU = """
    Abs Clip Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Max Min Neg
    ThresholdedRelu Where
"""

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def allows(op, dtype):
    schema = onnx.defs.get_schema(op)
    name = onnx.TensorProto.DataType.Name(dtype.code).lower()
    return f"tensor({name})" in schema.inputs[1 if op == "Where" else 0].types


def whole_power(base, exponent, dtype):
    fraction = exponent < 0 and abs(base) != 1
    return 0 if fraction else pow(base, abs(exponent), 2**dtype.bits)


def expected_integers(item, feeds, dtype):
    """onnxruntime takes some integers through doubles, and refuses a zero divisor."""
    a, b = feeds["a"].astype(object), feeds["b"].astype(object)
    if item.op_type == "Pow":
        powers = np.frompyfunc(whole_power, 3, 1)(a, b, dtype)
        return powers.astype(np.uint64).astype(dtype.numpy)
    if item.op_type == "Shrink":
        return feeds["a"]  # No integer but zero lies within its default of one half.
    return reference(make_model(item, feeds, opset=NEWEST), feeds)[item.output[0]]


def expected_floats(item, feeds, dtype):
    """The newest operators aside, onnxruntime's float32 result, rounded once."""
    wide = np.float64 if dtype is dtypes.FLOAT64 else np.float32
    feeds = {name: x.astype(wide) if name != "mask" else x for name, x in feeds.items()}
    if item.op_type in ("Expm1", "Log1p", "Mod") or dtype is dtypes.FLOAT64:
        result = reference(make_model(item, feeds, opset=NEWEST), feeds)[item.output[0]]
    else:
        result = oracle(make_model(item, feeds, opset=24), feeds)[item.output[0]]
    return result if result.dtype == bool else result.astype(dtype.numpy)


@pytest.mark.parametrize("name", TYPES.split())
def test_every_operator(gpu, name):
    dtype = dtypes.BY_NAME[name]
    nodes = [item for item in NODES if allows(item.op_type, dtype)]
    if dtype is dtypes.FLOAT64:
        nodes = [item for item in nodes if item.op_type in DOUBLE_ON_GPU.split()]
    a, b = (x.reshape(SHAPE) for x in pairs(dtype, np.prod(SHAPE)))
    ordered = np.sort(a[np.isfinite(a.astype(np.float32))].astype(object))
    low, high = (np.array(ordered[ordered.size * n // 5], a.dtype) for n in (1, 4))
    mask = np.arange(23) % 3 == 0
    feeds = {"a": a, "b": b, "low": low, "high": high, "mask": mask}
    actual = gpu.run(make_model(nodes, feeds, opset=NEWEST), feeds)
    expect = expected_floats if dtype.is_float else expected_integers
    wrong = []
    for item in nodes:
        expected = expect(item, feeds, dtype)
        try:
            assert_close(actual[item.output[0]], expected, name=item.output[0])
        except AssertionError as error:
            wrong.append(str(error))
    assert not wrong, "\n".join(wrong)


def test_every_type_moves_unchanged(gpu):
    """Odd sizes and strides put the elements of packed types at every place in a word."""
    nodes, feeds, expected = [], {"picks": np.array([4, -1, 0, 2, 2])}, {}
    for dtype in NUMBERS:
        name = dtype.name
        x = feeds[name] = full_range(dtype, 35).reshape(5, 7)
        nodes += [
            node("Transpose", name, f"{name}_turned"),
            node("Gather", f"{name}_turned picks", f"{name}_picked"),
            node("Concat", f"{name}_picked {name}", f"{name}_joined", axis=1),
        ]
        expected[f"{name}_joined"] = np.concatenate([x.T[feeds["picks"]], x], 1)
    assert_close(gpu.run(make_model(nodes, feeds, opset=NEWEST), feeds), expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [dtypes.INT64, dtypes.UINT64], ids=str)
def test_reductions_keep_all_64_bits(gpu, dtype):
    x = full_range(dtype, 3 * 301).reshape(3, 301) | 1
    exact = {"ReduceSum": np.sum, "ReduceProd": np.prod, "ReduceMax": np.max, "ReduceMin": np.min}
    nodes = [node(name, "x axes", name, keepdims=0) for name in exact]
    model = make_model(nodes, {"x": x}, {"axes": np.array([1])})
    assert_close(gpu.run(model, {"x": x}), {name: f(x, axis=1) for name, f in exact.items()})
