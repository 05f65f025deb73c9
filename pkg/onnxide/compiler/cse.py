"""Recognises a node that is an earlier one over again, and needs no shader.

Exporters spell out the same arithmetic on shapes in every layer, often half of the graph.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxide.ir.nodes import Tensor, Value, View, from_constant
from onnxide.onnx_io.ir import Node

_PLAIN = {int, float, str}


def repeat_key(node: Node, values: Sequence[Value]) -> tuple[Any, ...] | None:
    """Equal for nodes that must give the same result; `None` if that is not worth finding out."""
    for value in values:
        if type(value) is list:
            return None
    key = (node.op, node.domain, node.opset, *values)
    for name, attribute in node.attributes.items():
        kind = type(attribute)
        if kind is np.ndarray:
            key += name, from_constant(attribute)
        elif kind in _PLAIN or (kind is list and _PLAIN.issuperset(map(type, attribute))):
            key += name, repr(attribute)  # 0.0 equals -0.0, and 1 equals 1.0.
        else:
            return None
    return key


def does_no_work(result: Value, values: Sequence[Value]) -> bool:
    """Whether `result` is known on the host, or only rearranges such a value or the first input.

    Other results belong to one node: for its shaders, its errors and its random numbers.
    """
    source = result.base if type(result) is View else result
    if not isinstance(source, Tensor):
        return False
    first = values[0] if values else None
    return source.host is not None or source is (first.base if type(first) is View else first)
