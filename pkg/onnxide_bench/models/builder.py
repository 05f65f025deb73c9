"""Writing a graph as calls: `g.Add(x, 1.0)` appends a node and returns its output's name."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import checker, helper, numpy_helper

from onnxide_bench.models.feeds import Array

END = np.iinfo(np.int64).max
LOWEST = float(np.finfo(np.float32).min)


class Builder:
    def __init__(self, opset: int, parent: Builder | None = None) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        # A branch of If reads its weights from the enclosing graph.
        self.initializers: list[onnx.TensorProto] = parent.initializers if parent else []
        self.random: np.random.Generator = parent.random if parent else np.random.default_rng(0)
        self._numbers: Iterator[int] = parent._numbers if parent else itertools.count()

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self.node, op)

    def node(
        self, op: str, *inputs: Any, outputs: Sequence[bool] | None = None, **attributes: Any
    ) -> Any:
        """`outputs` says which of several are wanted. An input that is no name is a constant."""
        sources = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        names = [self._name(op) if wanted else "" for wanted in outputs or [True]]
        self.nodes.append(helper.make_node(op, sources, names, self._name(f"/{op}"), **attributes))
        return names if outputs else names[0]

    def constant(self, value: Any) -> Any:
        """The older exporter writes a Constant node; the newer one an initializer."""
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        if self.opset < 18:
            return self.Constant(value=numpy_helper.from_array(array))
        return self.initializer(array)

    def initializer(self, array: Array) -> str:
        self.initializers.append(numpy_helper.from_array(array, self._name("weight")))
        return self.initializers[-1].name

    def weight(
        self, *shape: int, scale: float = 0.1, mean: float = 0.0, dtype: DTypeLike = np.float32
    ) -> str:
        return self.initializer(self.random.normal(mean, scale, shape).astype(dtype))

    def matrix(self, rows: int, columns: int) -> str:
        return self.weight(rows, columns, scale=rows**-0.5)

    def input(self, name: str, dtype: DTypeLike, *shape: int | str) -> str:
        self.inputs.append(_value_info(name, dtype, shape))
        return name

    def output(self, value: str, name: str, dtype: DTypeLike, *shape: int | str) -> None:
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if old == value else old for old in names]
        self.outputs.append(_value_info(name, dtype, shape))

    def branch(self, name: str) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, name, [], self.outputs)

    def model(self, name: str) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)
        imports = [helper.make_opsetid("", self.opset)]
        if any(node.domain for node in self.nodes):
            imports.append(helper.make_opsetid("com.microsoft", 1))
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        if len(imports) == 1:
            checker.check_model(model)
        return model

    def _name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"


def _value_info(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, shape)
