"""Reading protobuf into the plain graph, on the host."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from onnxide import dtypes
from onnxide.errors import LimitError, ModelError, UnsupportedError
from onnxide.onnx_io import functions, infer, ir, limits, schemas, write
from onnxide.onnx_io.read import read_model
from tests.loading.samples import bare, call, function, graph, referring
from tests.rig.models import assert_close, make_model, node, oracle, random_array

X = np.float32([-2, -1, 3])
NUMERIC = [dtype for dtype in dtypes.BY_NAME.values() if dtype.bits]


def evaluate(read, feeds):
    opsets = {item.domain: item.opset for item in read.nodes} | {"": 23}
    return ReferenceEvaluator(write.graph_to_proto(read), opsets=opsets).run(None, feeds)


def constant_of(tensor):
    tensor.name = "y"
    return read_model(bare([], initializers=[tensor])).graph.constants["y"]


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)], ids=str)
@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_every_element_type_raw_and_typed(dtype, shape):
    bits = 6 if dtype.name.startswith("float6_") else 1 if dtype is dtypes.BOOL else dtype.bits
    data = random_array((*shape, dtype.numpy.itemsize), np.uint8) & np.uint8(2 ** min(bits, 8) - 1)
    array = data.view(dtype.numpy).reshape(shape)
    with np.errstate(all="ignore"):
        typed = helper.make_tensor("", dtype.code, shape, array.reshape(-1))
    for tensor in (numpy_helper.from_array(array), typed, write.tensor_to_proto("", array)):
        found, expected = constant_of(tensor), numpy_helper.to_array(tensor)
        assert (found.dtype, found.shape) == (dtype.numpy, shape)
        assert found.tobytes() == expected.tobytes()
    assert found.tobytes() == array.tobytes()


def test_constant_nodes_become_constants():
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.int32([7, 9])),
        numpy_helper.from_array(np.int64([[0, 1], [1, 0]])),
        [2, 2],
    )
    forms = {
        "value": (np.uint8([1, 2]), np.uint8([1, 2])),
        "value_float": (0.5, np.float32(0.5)),
        "value_floats": ([0.5, 2.0], np.float32([0.5, 2])),
        "value_int": (-(2**63), np.int64(-(2**63))),
        "value_ints": ([-1, 2**40], np.int64([-1, 2**40])),
        "value_string": ("é", np.array("é", object)),
        "value_strings": (["a", ""], np.array(["a", ""], object)),
        "sparse_value": (sparse, np.int32([[0, 7], [9, 0]])),
    }
    nodes = [node("Constant", "", form, **{form: given}) for form, (given, _) in forms.items()]
    read = read_model(bare(nodes, outputs="value")).graph
    assert read.nodes == []
    assert_close(read.constants, {form: expected for form, (_, expected) in forms.items()})


def with_sparse(indices, dims):
    model = bare([])
    values = numpy_helper.from_array(np.float32([5]), "y")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)
    model.graph.sparse_initializer.append(sparse)
    return model


def test_sparse_initializer_with_flat_indices():
    read = read_model(with_sparse([2], [2, 2])).graph
    assert_close(read.constants, {"y": np.float32([[0, 0], [5, 0]])})


def test_declared_types():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT16, ["batch", None, 0, -1])
    sequence = helper.make_sequence_type_proto(tensor)
    model = bare([], inputs="y")
    for name, kind in {
        "tensor": tensor,
        "maybe": helper.make_optional_type_proto(sequence),
        "map": helper.make_map_type_proto(TensorProto.INT64, tensor),
    }.items():
        model.graph.input.append(helper.make_value_info(name, kind))
    shape = ("batch", "?", 0, "?")
    assert read_model(model).graph.inputs == [
        ir.ValueInfo("y", None, None),
        ir.ValueInfo("tensor", dtypes.FLOAT16, shape),
        ir.ValueInfo("maybe", dtypes.FLOAT16, shape, sequence=True, optional=True),
        ir.ValueInfo("map", dtypes.OBJECT, None, mapping=(dtypes.INT64, dtypes.FLOAT16)),
    ]


def test_nodes_are_sorted_and_named_and_know_their_captures():
    inner = node("If", "go", "b", then_branch=graph([], "", "late"), else_branch=graph([], "", "x"))
    branches = {"then_branch": graph([inner], "", "b"), "else_branch": graph([], "", "x")}
    model = bare([node("If", "go", **branches), node("Neg", "x", "late", name="neg")], "x go")
    first, second = read_model(model).graph.nodes
    assert (first.name, second.name) == ("neg", "If_0")
    assert second.captures == {"go": "go", "late": "late", "x": "x"}


def test_a_long_reversed_chain_is_sorted():
    nodes = [node("Neg", f"v{index}", f"v{index + 1}") for index in reversed(range(5000))]
    read = read_model(bare(nodes, "v0", "v5000")).graph
    assert [item.inputs[0] for item in read.nodes] == [f"v{index}" for index in range(5000)]


def test_functions_with_references_defaults_and_overloads():
    leaky = [referring(node("LeakyRelu", "a", "b"), "alpha", "slope")]
    forward = referring(call("Leaky", "a", "x"), "slope", "outer")
    defined = [
        function("Leaky", "a", "b", leaky, attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Leaky", "a", "b", [node("Abs", "a", "b")], overload="abs"),
        function("Outer", "a", "b", [forward, node("Neg", "x", "b")], attributes=["outer"]),
    ]
    nodes = [
        call("Leaky", "x", "given", slope=0.25),
        call("Leaky", "x", "overloaded", overload="abs"),
        call("Outer", "x", "forwarded", outer=2.0),
        call("Outer", "x", "defaulted"),
    ]
    model = bare(nodes, outputs="given overloaded forwarded defaulted", functions=defined)
    read = read_model(model).graph
    assert {(item.domain, item.opset) for item in read.nodes} == {("", 21)}
    assert len({item.name for item in read.nodes}) == len(read.nodes)
    expected = [[-0.5, -0.25, 3], [2, 1, 3], [4, 2, -3], [1, 0.5, -3]]
    assert_close(evaluate(read, {"x": X}), list(np.float32(expected)))


def test_function_with_omitted_input_returned_input_and_subgraph():
    branch = graph([node("Clip", ["a", "", "high"], "t")], "", "t")
    body = [node("If", "go", "b", then_branch=branch, else_branch=branch)]
    defined = function("Limit", "go a high", "b a", body)
    nodes = [call("Limit", "go x", "free same"), call("Limit", "go x one", "limited")]
    one = numpy_helper.from_array(np.float32(1), "one")
    read = read_model(bare(nodes, "x go", "free same limited", [one], [defined])).graph
    assert_close(evaluate(read, {"x": X, "go": np.array(True)}), [X, X, np.minimum(X, 1)])


def doubling(levels):
    defined = [function("F0", "a", "b", [node("Neg", "a", "b")])]
    for level in range(1, levels):
        twice = [call(f"F{level - 1}", "a", "t"), call(f"F{level - 1}", "t", "b")]
        defined.append(function(f"F{level}", "a", "b", twice))
    return bare([call(f"F{levels - 1}", "x")], functions=defined)


def nested(levels):
    model = bare([node("If", "x")])
    inner = model.graph
    for _ in range(levels):
        inner = inner.node[0].attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        inner.node.add(op_type="If", input=["x"], output=["y"])
    return model


def declaring(dims, data_type=TensorProto.FLOAT, **data):
    return bare([], initializers=[TensorProto(name="y", data_type=data_type, dims=dims, **data)])


MUTUAL = [
    function("Ping", "a", "b", [call("Pong", "a", "b")]),
    function("Pong", "a", "b", [call("Ping", "a", "b")]),
]
REFUSED = {
    "cycle": (bare([node("Add", "x y", "t"), node("Neg", "t")]), ModelError, "cycle.*Add_0"),
    "own input": (bare([node("Neg", "y")]), ModelError, "cycle"),
    "undefined": (bare([node("Add", "x ghost")]), ModelError, "'ghost'.*Add_0.*never defined"),
    "undefined output": (bare([]), ModelError, "'y'.*never defined"),
    "twice": (bare([node("Neg", "x"), node("Abs", "x")]), ModelError, "'y' is defined twice"),
    "over an input": (bare([node("Neg", "y", "y")], "y"), ModelError, "twice"),
    "empty constant": (bare([node("Constant", "")]), ModelError, "Constant_0.*one value"),
    "recursion": (bare([call("Ping", "x")], functions=MUTUAL), ModelError, "Ping calls Pong"),
    "too many arguments": (
        bare([call("F0", "x x")], functions=doubling(1).functions),
        ModelError,
        "2 inputs",
    ),
    "multiplying functions": (doubling(30), LimitError, "500,000 nodes"),
    "deep functions": (doubling(400), LimitError, "32 deep"),
    "deep subgraphs": (nested(33), LimitError, "32 deep"),
    "very deep subgraphs": (nested(300), LimitError, "32 deep"),
    "newer opset": (bare([node("Neg", "x")], opset=99), UnsupportedError, "opset 99.*29"),
    "rank": (declaring([1] * 17, float_data=[1]), LimitError, "rank 17"),
    "huge": (declaring([2**20, 2**20]), LimitError, "too large"),
    "huge and empty": (declaring([0, 2**62]), LimitError, "too large"),
    "huge and sparse": (with_sparse([0], [2**29]), LimitError, "sparse"),
    "sparse index": (with_sparse([4], [2, 2]), ModelError, "index outside"),
    "negative": (declaring([-1]), ModelError, "negative"),
    "short raw data": (declaring([2**28], raw_data=b"1234"), ModelError, "its data has 4"),
    "long data": (declaring([1], TensorProto.INT64, int64_data=[1, 2]), ModelError, "has 2"),
    "element type": (declaring([1], 99), UnsupportedError, "'y'.*99"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    model, error, words = REFUSED[case]
    with pytest.raises(error, match=words):
        read_model(model)


def test_too_many_nodes_are_refused_while_decoding():
    nodes = b"\x0a\x00" * 2**19
    with pytest.raises(LimitError, match="500,000 nodes"):
        read_model(b"\x3a\x80\x80\x40" + nodes)


def test_a_newer_opset_that_no_node_uses_is_accepted():
    model = bare([node("Neg", "x")])
    model.opset_import.add(domain="ai.onnx.ml", version=99)
    assert read_model(model).opsets["ai.onnx.ml"] == 99


def test_newest_opsets_are_those_of_onnx():
    for domain, (_, newest) in onnx.defs.C.schema_version_map().items():
        assert limits.NEWEST_OPSETS[domain] == newest


def test_reading_does_not_import_onnx():
    script = (
        "import sys; from onnxide.onnx_io.read import read_model;"
        "read_model(sys.stdin.buffer.read()); assert 'onnx' not in sys.modules"
    )
    source = f"import sys; sys.path[:] = {sys.path!r}; {script}"
    subprocess.run(
        [sys.executable, "-c", source], input=doubling(3).SerializeToString(), check=True
    )


def test_known_operators_depend_on_the_opset():
    known = [schemas.is_known(ir.Node("Gelu", (), (), opset=opset)) for opset in (19, 20, 0)]
    assert known == [False, True, True]
    assert not schemas.is_known(ir.Node("Gelu", (), (), domain="com.microsoft", opset=1))


@pytest.mark.parametrize(
    "made",
    [
        node("Selu", "x"),
        node("HardSigmoid", "x", alpha=0.3),
        node("Clip", ["x", "", "high"]),
        node("LayerNormalization", "x scale", ["y", "", "deviation"]),
    ],
    ids=lambda made: made.op_type,
)
def test_function_bodies(made):
    values = {"x": random_array((2, 3)), "scale": X, "high": np.array(0.1, np.float32)}
    feeds = {name: values[name] for name in made.input if name}
    model = make_model(made, feeds)
    (read,) = read_model(model).graph.nodes
    assert functions.has_body(read)
    types = [(dtypes.FLOAT32, feeds[name].shape) if name else None for name in read.inputs]
    body = functions.expand(read, types)
    assert [bool(info.name) for info in body.outputs] == [bool(name) for name in read.outputs]
    body.outputs = [info for info in body.outputs if info.name]
    given = {info.name: feeds[name] for info, name in zip(body.inputs, read.inputs) if name}
    assert_close(evaluate(body, given), list(oracle(model, feeds).values()))


def test_value_types_pass_through_vendor_operators_and_subgraphs():
    branch = graph([node("Cast", "fast", "inner", to=TensorProto.INT8)], "", "inner")
    nodes = [
        node("FastGelu", "x", "fast", domain="com.microsoft"),
        node("Shape", "fast", "shape"),
        node("If", "go", then_branch=branch, else_branch=branch),
    ]
    model = make_model(nodes, {"x": np.float16([1])}, {"go": np.array(True)})
    found = {name: dtype.name for name, dtype in infer.value_types(read_model(model)).items()}
    assert found == {
        "x": "float16",
        "fast": "float16",
        "shape": "int64",
        "go": "bool",
        "inner": "int8",
        "y": "int8",
    }
