"""One node on the CPU, through `onnx.reference`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxide.errors import Error, ModelError, UnsupportedError
from onnxide.graph.ir import Node
from onnxide.graph.write import node_to_proto


def evaluate(node: Node, values: Sequence[Any]) -> list[Any]:
    """The node's outputs, from its inputs followed by its captures."""
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    names = [*node.inputs, *node.captures]
    feeds = {name: value for name, value in zip(names, values, strict=True) if name}
    outputs = [name for name in node.outputs if name]
    graph = helper.make_graph(
        [node_to_proto(node)],
        "fallback",
        [helper.make_empty_tensor_value_info(name) for name in feeds],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    try:
        evaluator = ReferenceEvaluator(graph, opsets={"": 21, node.domain: node.opset})
        with np.errstate(all="ignore"):
            results = dict(zip(outputs, evaluator.run(None, feeds), strict=True))
    except Error:
        raise
    except NotImplementedError as error:
        raise UnsupportedError(f"the CPU fallback cannot run it either: {error}") from error
    except Exception as error:
        raise ModelError(f"the CPU fallback failed: {error}") from error
    return [results.get(name) for name in node.outputs]
