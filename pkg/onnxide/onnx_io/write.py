"""Turn parts of the plain graph back into protobuf, for the `onnx` package to work on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array
from onnxide.errors import UnsupportedError
from onnxide.onnx_io import ir, order, schemas

if TYPE_CHECKING:
    import onnx

Downloaded = Mapping[int, Array]
"""The values of weights, by id."""


def weights_in(node: ir.Node) -> Iterator[ir.WeightInfo]:
    """The weights in a node's attributes and subgraphs, whose values `node_to_proto` needs."""
    for value in node.attributes.values():
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, ir.WeightInfo))
    for graph in order.subgraphs(node):
        yield from (value for value in graph.constants.values() if isinstance(value, ir.WeightInfo))
        for inner in graph.nodes:
            yield from weights_in(inner)


def node_to_proto(node: ir.Node, weights: Downloaded | None = None) -> onnx.NodeProto:
    """The node with its subgraphs, which know outer values by the keys of `node.captures`."""
    import onnx

    proto = onnx.NodeProto(
        op_type=node.op, input=node.inputs, output=node.outputs, name=node.name, domain=node.domain
    )
    proto.attribute.extend(_attribute(node, name, weights) for name in node.attributes)
    return proto


def graph_to_proto(graph: ir.Graph, weights: Downloaded | None = None) -> onnx.GraphProto:
    import onnx

    return onnx.helper.make_graph(
        [node_to_proto(node, weights) for node in graph.nodes],
        graph.name or "graph",
        [onnx.helper.make_value_info(info.name, type_to_proto(info)) for info in graph.inputs],
        [onnx.helper.make_value_info(info.name, type_to_proto(info)) for info in graph.outputs],
        [tensor_to_proto(name, value, weights) for name, value in graph.constants.items()],
    )


def type_to_proto(info: ir.ValueInfo) -> onnx.TypeProto:
    import onnx

    proto = onnx.TypeProto()
    if info.dtype is not None and info.dtype is not dtypes.OBJECT:
        shape = None if info.shape is None else [None if x == "?" else x for x in info.shape]
        proto = onnx.helper.make_tensor_type_proto(info.dtype.code, shape)
    if info.sequence:
        proto = onnx.helper.make_sequence_type_proto(proto)
    return onnx.helper.make_optional_type_proto(proto) if info.optional else proto


def tensor_to_proto(
    name: str, value: ir.Constant, weights: Downloaded | None = None
) -> onnx.TensorProto:
    import onnx

    if isinstance(value, ir.WeightInfo):
        if weights is None or value.id not in weights:
            raise UnsupportedError(f"the large constant {name!r} is needed on the CPU")
        value = weights[value.id]
    dtype = dtypes.from_numpy(value.dtype)
    proto = onnx.TensorProto(name=name, data_type=dtype.code, dims=value.shape)
    if dtype is dtypes.STRING:
        proto.string_data.extend(x if isinstance(x, bytes) else x.encode() for x in value.flat)
    elif dtype in (dtypes.FLOAT6_E2M3FN, dtypes.FLOAT6_E3M2FN):
        proto.int32_data.extend(dtypes.pack(value).tolist())
    else:
        proto.raw_data = dtypes.pack(value).tobytes()
    return proto


def _attribute(node: ir.Node, name: str, weights: Downloaded | None) -> onnx.AttributeProto:
    import onnx

    def convert(item: Any) -> Any:
        if isinstance(item, (np.ndarray, ir.WeightInfo)):
            return tensor_to_proto(name, item, weights)
        if isinstance(item, ir.Graph):
            return graph_to_proto(item, weights)
        return type_to_proto(item) if isinstance(item, ir.ValueInfo) else item

    value = node.attributes[name]
    if not isinstance(value, (list, tuple)):
        return onnx.helper.make_attribute(name, convert(value))
    if value:
        return onnx.helper.make_attribute(name, [convert(item) for item in value])
    # An empty list does not show its type.
    schema = schemas.find(node)
    declared = schema.attributes.get(name) if schema else None
    kind: Any = int(declared.type) if declared else onnx.AttributeProto.INTS
    return onnx.AttributeProto(name=name, type=kind)
