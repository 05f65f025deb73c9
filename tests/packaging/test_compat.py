"""`onnxide.compat` answers as onnxruntime does."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from onnxide import UnsupportedError, compat
from tests.rig.models import assert_close, node, random_array
from tests.rig.remote import raises


@pytest.fixture(scope="module")
def model():
    tensor, sequence = helper.make_tensor_value_info, helper.make_tensor_sequence_value_info
    graph = helper.make_graph(
        [node("Neg", "x", "negated"), node("Add", "n n", "twice")],
        "a graph",
        [
            tensor("x", TensorProto.FLOAT, ["batch", None, 2]),
            tensor("n", TensorProto.INT64, []),
            tensor("unused", TensorProto.DOUBLE, [1]),
            sequence("flags", TensorProto.BOOL, None),
        ],
        [
            tensor("negated", TensorProto.FLOAT, ["batch", None, 2]),
            tensor("twice", TensorProto.INT64, []),
        ],
        doc_string="about the graph",
    )
    described = {"producer_name": "tests", "doc_string": "about it", "domain": "org.example"}
    imports = [helper.make_opsetid("", 20)]
    model = helper.make_model(
        graph, opset_imports=imports, ir_version=9, model_version=7, **described
    )
    model.metadata_props.add(key="author", value="nobody")
    return model.SerializeToString()


FEEDS = {
    "x": random_array((2, 3, 2)),
    "n": np.array(2**40),
    "unused": np.zeros(1),
    "flags": [np.array([True])],
}


def describe(session):
    meta = session.get_modelmeta()
    fields = ["producer_name", "graph_name", "domain", "description", "graph_description"]
    values = [*session.get_inputs(), *session.get_outputs()]
    return (
        [(value.name, value.type, value.shape) for value in values],
        [getattr(meta, name) for name in (*fields, "version", "custom_metadata_map")],
    )


def test_it_describes_and_runs_a_model_as_onnxruntime_does(gpu, model):
    async def use(model):
        session = await compat.InferenceSession.create(model)
        results = [await session.run_async(names, FEEDS) for names in (None, ["twice", "negated"])]
        return describe(session), results

    real = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    description, results = gpu.call(use, model)
    assert description == describe(real)
    assert_close(results, [real.run(names, FEEDS) for names in (None, ["twice", "negated"])])


@pytest.mark.runtimes("chromium", "node")
def test_calls_block_with_jspi_and_name_the_async_call_without(gpu, model):
    async def use(model):
        import js
        from pyodide.ffi import create_once_callable

        options = compat.SessionOptions()
        options.graph_optimization_level = compat.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = compat.InferenceSession(model, options, providers=["CUDAExecutionProvider"])

        def called_by_plain_javascript():
            with raises(UnsupportedError, match="await session.run_async"):
                session.run(None, FEEDS)
            with raises(UnsupportedError, match="await InferenceSession.create"):
                compat.InferenceSession(model)

        js.Reflect.apply(create_once_callable(called_by_plain_javascript), None, js.Array.new())
        return session.run(["twice"], FEEDS)

    assert gpu.call(use, model) == [2**41]
