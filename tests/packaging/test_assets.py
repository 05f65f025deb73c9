"""The bundle's packages still work once trimmed and compiled, with the stand-in for ml_dtypes."""

import numpy as np
import onnx
import pytest

from onnxide import dtypes
from tests.rig.models import assert_close

pytestmark = pytest.mark.runtimes("chromium", "node")


def use_packages(model):
    from onnx import parser, printer, version_converter
    from onnx.reference import ReferenceEvaluator

    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    onnx.checker.check_model(model)
    model = parser.parse_model(printer.to_text(version_converter.convert_version(model, 24)))
    x = np.random.default_rng(0).random((3, 3), np.float32)
    np.testing.assert_allclose(np.fft.ifft(np.fft.fft(x)).real, x, atol=1e-6)
    return [
        ReferenceEvaluator(model).run(None, {"x": x})[0],
        np.linalg.inv(x),
        np.ma.masked_less(x, 0.5).filled(0),
        np.polynomial.polynomial.polyval(x, [1, 2]),
    ]


def test_numpy_and_onnx_answer_as_on_the_host(gpu, small_model):
    assert_close(gpu.call(use_packages, small_model), use_packages(small_model))


def test_types_that_numpy_lacks_pass_through_onnx(gpu):
    def round_trip(tensors):
        return [onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(t)) for t in tensors]

    extra = [dtype for dtype in dtypes.BY_NAME.values() if not dtype.native]
    bits = np.array([1, 3, 2, 0, 1])
    arrays = [bits.astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy) for dtype in extra]
    tensors = [onnx.numpy_helper.from_array(array) for array in arrays]
    assert gpu.call(round_trip, tensors) == tensors
