"""Writing a graph as calls: `g.Add(x, 1.0)` appends a node and returns its output's name."""

import itertools
from functools import partial

import numpy as np
from onnx import checker, helper, numpy_helper

END = np.iinfo(np.int64).max
LOWEST = float(np.finfo(np.float32).min)


class Builder:
    def __init__(self, opset, parent=None):
        self.opset = opset
        self.nodes, self.inputs, self.outputs = [], [], []
        # A branch of If reads its weights from the enclosing graph.
        self.initializers = parent.initializers if parent else []
        self.random = parent.random if parent else np.random.default_rng(0)
        self._numbers = parent._numbers if parent else itertools.count()

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self.node, op)

    def node(self, op, *inputs, outputs=None, **attributes):
        """`outputs` says which of several are wanted. An input that is no name is a constant."""
        inputs = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        names = [self._name(op) if wanted else "" for wanted in outputs or [True]]
        self.nodes.append(helper.make_node(op, inputs, names, self._name(f"/{op}"), **attributes))
        return names if outputs else names[0]

    def constant(self, value):
        """The older exporter writes a Constant node; the newer one an initializer."""
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        if self.opset < 18:
            return self.Constant(value=numpy_helper.from_array(array))
        return self.initializer(array)

    def initializer(self, array):
        self.initializers.append(numpy_helper.from_array(array, self._name("weight")))
        return self.initializers[-1].name

    def weight(self, *shape, scale=0.1, mean=0.0, dtype=np.float32):
        return self.initializer(self.random.normal(mean, scale, shape).astype(dtype))

    def matrix(self, rows, columns):
        return self.weight(rows, columns, scale=rows**-0.5)

    def input(self, name, dtype, *shape):
        self.inputs.append(_value_info(name, dtype, shape))
        return name

    def output(self, value, name, dtype, *shape):
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if old == value else old for old in names]
        self.outputs.append(_value_info(name, dtype, shape))

    def branch(self, name):
        return helper.make_graph(self.nodes, name, [], self.outputs)

    def model(self, name):
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)
        imports = [helper.make_opsetid("", self.opset)]
        if any(node.domain for node in self.nodes):
            imports.append(helper.make_opsetid("com.microsoft", 1))
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        if len(imports) == 1:
            checker.check_model(model)
        return model

    def _name(self, stem):
        return f"{stem}_{next(self._numbers)}"


def _value_info(name, dtype, shape):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, shape)
