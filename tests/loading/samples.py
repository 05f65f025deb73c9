"""Models for the loading tests."""

import numpy as np
import onnx
from onnx import helper

from tests.rig.models import make_model, node, random_array

# Odd, so that neither chunks nor tensors end on a word.
SIZE = 100_003
FEEDS = {"x": random_array(SIZE, seed=1)}


def weighted(seed=0, extra_nodes=(), opset=23):
    """y = x * large + small, and the result for `FEEDS`."""
    constants = {"large": random_array(SIZE, seed=seed + 2), "small": np.float32([seed + 0.5])}
    nodes = [node("Mul", "x large", "scaled"), node("Add", "scaled small"), *extra_nodes]
    model = make_model(nodes, FEEDS, constants, free=True)
    model.opset_import[0].version = opset
    return model, {"y": FEEDS["x"] * constants["large"] + constants["small"]}


def move_out(model, location="weights.data", gap=3):
    """Move the initializers' data into a file, at unaligned offsets. Returns that file."""
    data = bytearray()
    for tensor in model.graph.initializer:
        data += bytes(gap)
        point_at(tensor, location, len(data), len(tensor.raw_data))
        data += tensor.raw_data
        tensor.ClearField("raw_data")
    return bytes(data)


def point_at(tensor, location, offset=None, length=None):
    tensor.data_location = onnx.TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))


def graph(nodes, inputs="", outputs="y", initializers=()):
    """A graph that declares no types, and that nothing has checked."""
    inputs, outputs = (
        [helper.make_empty_tensor_value_info(name) for name in names.split()]
        for names in (inputs, outputs)
    )
    return helper.make_graph(nodes, "graph", inputs, outputs, list(initializers))


def bare(nodes, inputs="x", outputs="y", initializers=(), functions=(), opset=23):
    """A model of `graph`, whose local functions are in the domain "local"."""
    return helper.make_model(
        graph(nodes, inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("local", 1)],
        functions=list(functions),
        ir_version=10,
    )


def function(name, inputs, outputs, nodes, **options):
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, imports, **options
    )


def call(name, inputs, outputs="y", **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def referring(made, name, referred, kind=onnx.AttributeProto.FLOAT):
    made.attribute.add(name=name, ref_attr_name=referred, type=kind)
    return made
