"""The CPU fallback, and what `placement()` says."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array

ML = {"domain": "ai.onnx.ml"}
TO_DOUBLE, TO_FLOAT = {"to": TensorProto.DOUBLE}, {"to": TensorProto.FLOAT}


async def run_and_place(model, feeds, options):
    async with await onnxide.load(model, **options) as session:
        await session.run(feeds)  # A warm run must report as much as the first.
        return await session.run(feeds), {p.op: (p.place, p.reason) for p in session.placement()}


def placed(gpu, model, feeds, tolerance=None, **options):
    results, places = gpu.call(run_and_place, model, feeds, options)
    assert_close(results, oracle(model, feeds), rtol=tolerance)
    assert all(reason for _, reason in places.values())
    return {op: place for op, (place, _) in places.items()}, places


def test_each_node_is_in_one_of_three_places(gpu):
    nodes = [
        node("Shape", "x", "shape"),
        node("Transpose", "x", "turned"),
        node("Exp", "turned", "grown"),
        node("Reshape", "grown shape"),
    ]
    feeds = {"x": random_array((3, 5), np.float64)}
    model = make_model(nodes, feeds, free=True)
    where, why = placed(gpu, model, feeds)
    assert where == {"Shape": "host", "Transpose": "gpu", "Exp": "cpu", "Reshape": "gpu"}
    assert "float64" in why["Exp"][1]
    with pytest.raises(
        onnxide.Error, match=r"(?s)Exp.*cpu_fallback is off|cpu_fallback is off.*Exp"
    ):
        gpu.run(model, feeds)


def test_an_operator_can_refuse_after_reading_its_axes(gpu):
    feeds = {"x": random_array((3, 5), np.float64), "axes": np.array([1])}
    where, _ = placed(gpu, make_model(node("ReduceLogSumExp", "x axes"), feeds), feeds)
    assert where == {"ReduceLogSumExp": "cpu"}


def test_doubles_narrow_in_float32_precision_and_say_so(gpu):
    nodes = [
        node("Cast", "x", "wide", **TO_DOUBLE),
        node("Sin", "wide", "wave"),
        node("ReduceSum", "wave axes", "total"),
        node("Cast", "total", **TO_FLOAT),
        node("Abs", "x", "base"),
        node("Pow", "base wave", "power"),
    ]
    feeds = {"x": random_array((3, 5)), "axes": np.array([1])}
    where, why = placed(gpu, make_model(nodes, feeds), feeds, precision="float32")
    assert set(where.values()) == {"gpu"}
    assert "float32" in why["Sin"][1] and "float32" in why["ReduceSum"][1]


def test_doubles_between_integers_stay_exact(gpu):
    nodes = [
        node("Cast", "x", "wide", **TO_DOUBLE),
        node("Add", "wide wide", "twice"),
        node("Cast", "twice", to=TensorProto.INT64),
    ]
    feeds = {"x": np.array([2**40 + 1, -(2**30) - 1])}
    assert placed(gpu, make_model(nodes, feeds), feeds)[0]["Add"] == "gpu"


@pytest.mark.parametrize(
    ("item", "opset"),
    [
        (node("Softmax", "x", axis=1), 11),
        (node("LogSoftmax", "x"), 7),
        (node("ReduceLogSumExp", "x", axes=[0, 2]), 11),
        (node("Sigmoid", "x"), 7),
    ],
    ids=lambda value: getattr(value, "op_type", value),
)
def test_an_old_operator_keeps_its_old_meaning(gpu, item, opset):
    feeds = {"x": random_array((2, 3, 4), np.float64)}
    where, _ = placed(gpu, make_model(item, feeds, opset=opset), feeds, 1e-6)
    assert where == {item.op_type: "cpu"}


def test_strings_move_and_mix_with_gpu_work(gpu):
    nodes = [
        node("ArgMax", "scores", "best", axis=1, keepdims=0),
        node("Gather", "names best", "chosen"),
        node("StringConcat", "chosen suffix", "joined"),
        node("Concat", "joined chosen", "both", axis=0),
        node("Unsqueeze", "both axes"),
        node("Equal", "chosen suffix", "same"),
        node("Not", "same", "different"),
        node("Shape", "joined", "shape"),
    ]
    feeds = {"scores": random_array((4, 3)), "suffix": np.array(["é"], object)}
    constants = {"names": np.array(["cat", "é", ""], object), "axes": np.array([0])}
    where, _ = placed(gpu, make_model(nodes, feeds, constants), feeds)
    assert (where["ArgMax"], where["StringConcat"], where["Not"]) == ("gpu", "cpu", "gpu")


def test_a_classifier_as_scikit_learn_exports_it(gpu):
    labels = {"classlabels_strings": ["a", "b", "c"]}
    weights = {"coefficients": random_array(12).tolist(), "intercepts": [0.1, 0.2, 0.3]}
    nodes = [
        node("Scaler", "x", "scaled", offset=[0.5], scale=[2.0], **ML),
        node("LinearClassifier", "scaled", "label scores", **labels, **weights, **ML),
        node("Softmax", "scores", "odds"),
        node("ZipMap", "odds", "by_name", **labels, **ML),
        node("CategoryMapper", "label", "code", cats_strings=["a", "c"], cats_int64s=[7, 9], **ML),
    ]
    feeds = {"x": random_array((5, 4))}
    model = make_model(nodes, feeds)
    results, expected = gpu.run(model, feeds, cpu_fallback=True), oracle(model, feeds)
    assert_close(results["code"], expected["code"])
    assert results["by_name"] == [pytest.approx(row, abs=1e-5) for row in expected["by_name"]]


@pytest.mark.parametrize(
    "given", [{2: 1.0, 5: 3.0}, {2: 1}, {2: np.nan, 3: -np.inf, 2**60 + 1: 4.0}]
)
def test_a_map_as_an_input(gpu, given):
    nodes = [
        node("DictVectorizer", "x", "picked", int64_vocabulary=[5, 2, 3, 2**60 + 1], **ML),
        node("CastMap", "x", "spread", map_form="SPARSE", max_map=6, **ML),
    ]
    model = make_model(nodes, {})
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input.add(name="x", type=helper.make_map_type_proto(TensorProto.INT64, values))
    feeds = {"x": given}
    assert_close(gpu.run(model, feeds, cpu_fallback=True), oracle(model, feeds))


def test_a_map_of_scores_holds_floats(gpu):
    feeds = {"x": np.float32([[1, np.inf]])}
    model = make_model(node("ZipMap", "x", classlabels_int64s=[3, 2**60 + 1], **ML), feeds)
    assert repr(gpu.run(model, feeds, cpu_fallback=True)) == repr(oracle(model, feeds))


def test_a_large_tensor_in_an_attribute_reaches_the_cpu(gpu):
    keys = np.arange(20_000)
    tables = {"keys_tensor": keys, "values_tensor": keys * 3, "default_tensor": np.array([-1])}
    feeds = {"x": np.array([19_999, 20_000, 4])}
    model = make_model(node("LabelEncoder", "x", **tables, **ML), feeds)
    model.opset_import[1].version = 4
    assert_close(gpu.run(model, feeds, cpu_fallback=True), {"y": np.array([59_997, -1, 12])})


def test_a_node_in_a_branch_falls_back_with_its_large_weight(gpu):
    def branch(op):
        weight = node("Constant", [], "w", value=random_array((128, 128), np.float64))
        output = helper.make_empty_tensor_value_info("z")
        return helper.make_graph([weight, node(op, "x w", "z")], op, [], [output])

    feeds = {"x": random_array((1, 128), np.float64), "c": np.array(True)}
    model = make_model(node("If", "c", then_branch=branch("Pow"), else_branch=branch("Add")), feeds)
    assert placed(gpu, model, feeds)[0] == {"If": "gpu", "Pow": "cpu"}


@pytest.mark.runtimes("chromium", "node")
def test_the_stand_in_for_ml_dtypes_refuses_to_compute(gpu):
    def convert():
        import ml_dtypes

        from tests.rig.remote import raises

        with raises(TypeError):
            np.array([0x3FC0], np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)
        with raises(TypeError):
            onnx.helper.make_tensor("x", onnx.TensorProto.BFLOAT16, [1], [1.5])
        with raises(TypeError):
            np.ones(2, np.float32).astype(ml_dtypes.bfloat16)
        with raises(TypeError):
            np.full(2, 1.0, ml_dtypes.bfloat16)
        with raises(TypeError):
            np.zeros(2, ml_dtypes.float8_e5m2).astype(ml_dtypes.float8_e4m3fn)

    gpu.call(convert)
    feeds = {"x": np.array(["1.5"], object)}
    model = make_model(node("Cast", "x", to=TensorProto.BFLOAT16), feeds)
    with pytest.raises(onnxide.Error, match="needs the real ml_dtypes"):
        gpu.run(model, feeds, cpu_fallback=True)
