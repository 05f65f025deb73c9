"""`onnxide.compat` answers as onnxruntime does."""

import asyncio

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from onnxide import InputError, UnsupportedError, compat
from tests.desktop import script
from tests.rig.models import assert_close, node, random_array
from tests.rig.remote import raises
from tests.runtime.samples import counting_loop, trips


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


@pytest.mark.parametrize("batch", [1, "batch"])
def test_outputs_that_the_model_leaves_vague_are_described(gpu, batch):
    tensor = helper.make_tensor_value_info
    number = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    chances = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.INT64, number))
    labels = {"classlabels_int64s": range(2000), "domain": "ai.onnx.ml"}
    nodes = [node("MatMul", "x w", "y"), node("Shape", "y", "dims"), node("NonZero", "y", "at")]
    graph = helper.make_graph(
        [*nodes, node("ZipMap", "y", "maps", **labels), node("Neg", "y", "named")],
        "vague",
        [tensor("x", TensorProto.FLOAT, [batch, 3])],
        [
            tensor("y", TensorProto.FLOAT, None),
            ValueInfoProto(name="dims"),
            tensor("at", TensorProto.INT64, None),
            helper.make_value_info("maps", chances),
            tensor("named", TensorProto.FLOAT, [batch, "classes"]),
        ],
        [numpy_helper.from_array(random_array((3, 2000)), "w")],
    )
    imports = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=9).SerializeToString()

    async def use(model):
        return describe(await compat.InferenceSession.create(model))[0]

    assert gpu.call(use, model) == describe(onnxruntime.InferenceSession(model))[0]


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


@pytest.fixture(scope="module")
def affine():
    """y = x * w + bias, where a feed may override the bias."""
    tensor = helper.make_tensor_value_info
    graph = helper.make_graph(
        [node("Mul", "x w", "p"), node("Add", "p bias", "y"), node("Shape", "y", "dims")],
        "affine",
        [
            tensor("x", TensorProto.FLOAT, ["batch", 3], shape_denotation=["DATA_BATCH", ""]),
            tensor("bias", TensorProto.FLOAT, [3]),
        ],
        [tensor("y", TensorProto.FLOAT, ["batch", 3]), tensor("dims", TensorProto.INT64, [2])],
        [numpy_helper.from_array(np.float32([1, 2, 3]), name) for name in ("w", "bias")],
    )
    imports = [helper.make_opsetid("", 20)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=9, model_version=1)
    return model.SerializeToString()


@pytest.mark.parametrize(
    "part",
    [
        script.module,
        script.options,
        script.hardware,
        script.running,
        script.overrides,
        script.errors,
        script.values,
        script.binding,
        script.profiling,
    ],
)
def test_one_script_sees_the_same_on_both(gpu, affine, part):
    async def use(model):
        return part(compat, model, "cuda")

    np.testing.assert_equal(gpu.call(use, affine), part(onnxruntime, affine, "cpu"))


def test_bound_values_never_leave_the_gpu(gpu, affine):
    async def use(model):
        session = compat.InferenceSession(model)
        device, bound = session.session.device, session.io_binding()
        value = compat.OrtValue.ortvalue_from_numpy(np.ones((4096, 3), np.float32), "cuda")
        bound.bind_ortvalue_input("x", value)
        bound.bind_ortvalue_output("y", value)
        session.run_with_iobinding(bound)
        before = device._counters()
        for _ in range(3):
            session.run_with_iobinding(bound)
        moved = {name: count - before[name] for name, count in device._counters().items()}
        with raises(compat.InvalidArgument, match="another library's memory"):
            bound.bind_input("x", "cuda", 0, np.float32, [4096, 3], 1 << 30)
        return moved, value.numpy()[-1].tolist()

    moved, row = gpu.call(use, affine)
    assert row == [5, 46, 201]
    assert moved["dispatches"] >= 3
    assert moved["readback_bytes"] < 1024


def test_errors_are_onnxides_too(gpu, affine):
    async def use(model):
        with raises(InputError, match="expects shape"):
            compat.InferenceSession(model).run(None, {"x": np.ones(2, np.float32)})

    gpu.call(use, affine)


def test_a_callback_hears_of_outputs_and_errors_and_terminate_stops_a_run(gpu):
    async def use(model):
        session, loop = compat.InferenceSession(model), asyncio.get_running_loop()
        options, heard = compat.RunOptions(), asyncio.Queue()

        def callback(*told):
            loop.call_soon_threadsafe(heard.put_nowait, told)

        session.run_async(None, trips(2), callback, "short")
        short = await heard.get()
        session.run_async(None, trips(2**50), callback, "endless", options)
        await asyncio.sleep(0.2)
        options.terminate = True
        return short, await heard.get(), session.run(None, trips(2))

    short, endless, after = gpu.call(use, counting_loop())
    np.testing.assert_equal(short, (after, "short", ""))
    assert endless[:2] == ([], "endless")
    assert "terminate" in endless[2]
