"""The rig must carry values faithfully and must not let a fault pass."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from onnxide.errors import InputError
from tests.rig.models import assert_close, make_model, node, oracle
from tests.rig.remote import raises
from tests.rig.runtime import Hang

SCALE = 3


def scaled(value, by=SCALE):
    return value * by


async def echo(value):
    return value


def test_values_cross_both_ways(gpu):
    arrays = {
        "fortran": np.asfortranarray(np.arange(6, dtype=np.int64).reshape(2, 3) << 40),
        "bfloat16": np.array([1.5, -2], ml_dtypes.bfloat16),
        "int4": np.array([[-8, 7]], ml_dtypes.int4),
        "empty": np.zeros((0, 2), ml_dtypes.float8_e4m3fn),
        "strings": np.array(["a", "é"], object),
    }
    assert_close(gpu.call(echo, arrays), arrays, rtol=0, atol=0)
    model = make_model(node("Neg", "x"), {"x": np.float32(1)})
    assert gpu.call(echo, [model, b"\0", None]) == [model, b"\0", None]


def test_a_function_brings_what_it_names(gpu):
    offset = 1

    async def compute(count):
        with raises(ZeroDivisionError, match="division"):
            print(1 / 0)
        return scaled(np.arange(count)).tolist(), onnx.TensorProto.FLOAT + offset

    assert gpu.call(compute, 3) == ([0, 3, 6], 2)


def test_errors_keep_their_type_and_place(gpu):
    def fail():
        raise InputError("no such feed")

    with pytest.raises(InputError, match=r"^no such feed$") as caught:
        gpu.call(fail)
    assert 'raise InputError("no such feed")' in str(caught.value.__cause__)


@pytest.mark.runtimes("chromium", "node")
def test_a_validation_error_is_noticed_even_when_caught(gpu):
    async def misuse():
        from pyodide.code import run_js

        await run_js("""(async () => {
            const device = await (await navigator.gpu.requestAdapter()).requestDevice();
            device.pushErrorScope("validation");
            device.createBuffer({ size: 4, usage: 0 });
            await device.popErrorScope();
            device.destroy();
        })()""")

    gpu.call(misuse)
    assert len(gpu.take_errors()) == 1


def test_a_runtime_that_hangs_is_replaced(gpu):
    def hang():
        while True:
            pass

    gpu.time_limit = 0.5
    with pytest.raises(Hang, match="no answer"):
        gpu.call(hang)
    gpu.time_limit = 60
    assert gpu.call(echo, 1) == 1


def test_integers_are_compared_exactly():
    big = np.array([2**62], np.int64)
    with pytest.raises(AssertionError):
        assert_close(big + 1, big, rtol=1)
    with pytest.raises(AssertionError, match="int32"):
        assert_close(np.zeros(1, np.int32), np.zeros(1, np.int64))


def test_a_model_with_free_dimensions_runs_at_other_sizes():
    nodes = [node("Add", "x bias", "sum"), node("Relu", "sum")]
    model = make_model(nodes, {"x": np.ones(2, np.float32)}, {"bias": np.float32(-1)}, free=True)
    result = oracle(model, {"x": np.array([0, 2, 3], np.float32)})
    assert_close(result, {"y": np.array([0, 1, 2], np.float32)})
