"""Tools for a model that amplifies rounding: cut it into stages, or measure its own noise.

Where a graph rounds, or takes the angle of noise, one unit in the last place becomes a large
difference downstream. Fed the oracle's values at those places, every stage must agree closely.
"""

import copy

import numpy as np
from onnx import helper, numpy_helper


def operands_of(model, *op_types):
    """The computed values that are the first operand of a node of these types."""
    computed = {name for node in model.graph.node for name in node.output}
    found = (node.input[0] for node in model.graph.node if node.op_type in op_types)
    return [name for name in found if name in computed]


def results_of(model, *op_types):
    return [node.output[0] for node in model.graph.node if node.op_type in op_types]


def probe(model, names):
    """`model`, with these values among its outputs."""
    model = copy.deepcopy(model)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, dict.fromkeys(names)))
    return model


def cut(model, values):
    """`model` with each of `values` as an output, and a new input like it for those who read it."""
    model = probe(model, values)
    for node in model.graph.node:
        node.input[:] = [_forced(name) if name in values else name for name in node.input]
    for name, value in values.items():
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(helper.make_tensor_value_info(_forced(name), kind, value.shape))
    return model


def with_forced(feeds, values):
    """The feeds of a model that is cut at `values`."""
    return feeds | {_forced(name): value for name, value in values.items()}


def _forced(name):
    return f"{name}.forced"


def jittered(model, seed):
    """`model` with each float of its larger weights moved by at most one unit in the last place."""
    model, random = copy.deepcopy(model), np.random.default_rng(seed)
    for weight in model.graph.initializer:
        values = numpy_helper.to_array(weight)
        # The small ones are exponents, scales of Resize and the like, and the window of an STFT.
        if values.dtype == np.float32 and values.size >= 64:
            steps = random.integers(-1, 2, values.shape, np.int32) * (values != 0)
            moved = (values.view(np.int32) + steps).view(np.float32)
            weight.CopyFrom(numpy_helper.from_array(moved, weight.name))
    return model
