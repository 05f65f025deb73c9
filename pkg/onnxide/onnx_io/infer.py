"""What is known before anything runs: every value's element type, and the outputs' shapes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import UnsupportedError
from onnxide.onnx_io import ir, order, schemas, write

_SEED = "#seed"
_DEFAULT_OPSET = 13

# onnx has no schemas for other vendors' operators. Their outputs take the type of their first
# input, except for those listed here with the input that decides.
_TYPED_LIKE_INPUT = {
    "DequantizeLinear": 1,
    "EmbedLayerNormalization": 2,
    "GatherBlockQuantized": 2,
    "MatMulIntegerToFloat": 2,
    "QAttention": 3,
    "QuantizeLinear": 2,
}
_FIXED_OUTPUTS = {("EmbedLayerNormalization", 1): dtypes.INT32}


def value_types(model: ir.Model) -> dict[str, DType]:
    """By name, in subgraphs too; for a sequence, its tensors'. Unknown ones are left out."""
    graph = _skeleton(model.graph, model.opsets.get("", _DEFAULT_OPSET))
    graph.inputs.append(ir.ValueInfo(_SEED, dtypes.FLOAT32, None))
    found = {**dict(_declared(_inferred(model, graph))), **dict(_constant_types(model.graph))}
    del found[_SEED]
    return found


def completed(
    model: ir.Model, inputs: list[ir.ValueInfo], outputs: list[ir.ValueInfo]
) -> list[ir.ValueInfo]:
    """`outputs`, with the types and sizes that ONNX's inference finds for these `inputs`."""
    constants, names = model.graph.constants, {info.name for info in inputs}
    small: dict[str, ir.Constant] = {
        name: x for name, x in constants.items() if not isinstance(x, ir.WeightInfo)
    }
    large = [
        ir.ValueInfo(name, x.dtype, x.shape)
        for name, x in constants.items()
        if isinstance(x, ir.WeightInfo) and name not in names
    ]
    try:
        graph = _inferred(model, ir.Graph(model.graph.nodes, [*inputs, *large], outputs, small))
    except UnsupportedError:  # A subgraph or an attribute has a weight, which only the GPU holds.
        return outputs
    # Inference makes names up for the sizes that it cannot find.
    given = {size for info in (*inputs, *outputs) for size in info.shape or ()}

    def merged(info: ir.ValueInfo, tensor: Any) -> ir.ValueInfo:
        if not tensor.elem_type:
            return info
        sizes = (getattr(dim, dim.WhichOneof("value") or "dim_param") for dim in tensor.shape.dim)
        shape = tuple(size if isinstance(size, int) or size in given else "?" for size in sizes)
        dtype = dtypes.from_onnx(tensor.elem_type)
        return replace(info, dtype=dtype, shape=shape if tensor.HasField("shape") else None)

    return [merged(info, found.type.tensor_type) for info, found in zip(outputs, graph.output)]


def _inferred(model: ir.Model, graph: ir.Graph) -> Any:
    import onnx
    import onnx.shape_inference

    opsets = {"": _DEFAULT_OPSET, **model.opsets}
    for node in order.all_nodes(model.graph):
        opsets.setdefault(node.domain, node.opset)
    proto = onnx.helper.make_model(
        write.graph_to_proto(graph),
        opset_imports=[onnx.helper.make_opsetid(*item) for item in opsets.items()],
    )
    # If the model is at fault, the trace will find that out, and name the node.
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        proto = onnx.shape_inference.infer_shapes(proto)
    return proto.graph


def _skeleton(graph: ir.Graph, opset: int) -> ir.Graph:
    """`graph` without data or shapes, which could only make inference slower or fail."""

    def typed(name: str, dtype: DType) -> ir.Node:
        to = dtype.code if opset >= 6 else dtype.name.upper().replace("FLOAT32", "FLOAT")
        return ir.Node("Cast", (_SEED,), (name,), {"to": to})

    inputs = {info.name for info in graph.inputs}
    nodes = [typed(k, _dtype(v)) for k, v in graph.constants.items() if k not in inputs]
    for node in graph.nodes:
        if schemas.is_known(node):
            attributes = {k: _skeletal(v, opset) for k, v in node.attributes.items()}
            nodes.append(replace(node, attributes=attributes))
            continue
        index = _TYPED_LIKE_INPUT.get(node.op, 0)
        model_input = node.inputs[index] if index < len(node.inputs) else ""
        for position, name in enumerate(node.outputs):
            if name and (node.op, position) in _FIXED_OUTPUTS:
                nodes.append(typed(name, _FIXED_OUTPUTS[node.op, position]))
            elif name and model_input:
                nodes.append(ir.Node("Identity", (model_input,), (name,)))
    return ir.Graph(
        nodes,
        [replace(info, shape=None) for info in graph.inputs],
        [replace(info, shape=None) for info in graph.outputs],
    )


def _skeletal(value: Any, opset: int) -> Any:
    if isinstance(value, ir.WeightInfo):
        return np.zeros(0, value.dtype.numpy)
    return _skeleton(value, opset) if isinstance(value, ir.Graph) else value


def _dtype(value: ir.Constant) -> DType:
    return value.dtype if isinstance(value, ir.WeightInfo) else dtypes.from_numpy(value.dtype)


def _constant_types(graph: ir.Graph) -> Iterator[tuple[str, DType]]:
    for node in graph.nodes:
        for subgraph in order.subgraphs(node):
            yield from _constant_types(subgraph)
    yield from ((name, _dtype(value)) for name, value in graph.constants.items())


def _declared(graph: Any) -> Iterator[tuple[str, DType]]:
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _declared(attribute.g)
    for info in (*graph.input, *graph.output, *graph.value_info):
        declared = info.type
        while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type"):
            declared = getattr(declared, kind).elem_type
        if declared.tensor_type.elem_type in (dtype.code for dtype in dtypes.BY_NAME.values()):
            yield info.name, dtypes.from_onnx(declared.tensor_type.elem_type)
