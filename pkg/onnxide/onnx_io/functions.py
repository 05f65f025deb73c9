"""Spell an operator in simpler ones, by the function body in its ONNX schema."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from onnxide.dtypes import DType
from onnxide.onnx_io import ir, limits, messages, order, protobuf, read, schemas, write

InputType = tuple[DType, tuple[int, ...]] | ir.ValueInfo | None
"""A tensor's type and shape; a `ValueInfo` can also describe a sequence."""


def has_body(node: ir.Node) -> bool:
    schema = schemas.find(node)
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)


def expand(node: ir.Node, input_types: Sequence[InputType]) -> ir.Graph | None:
    """The body of `node` as a graph, or `None` if ONNX has none for these types and attributes.

    The graph has one input for each of the node's, omitted ones too, and one output for each of
    the node's. An omitted output is called "" there as well. In a shape, whatever is not an `int`
    stands for an unknown size. Outer values keep the names that are the keys of `node.captures`.
    """
    if not has_body(node):
        return None
    schema = schemas.find(node)
    node = replace(node, attributes={**_defaults(schema), **node.attributes})
    function = _body(schema, node, input_types)
    if function is None:
        return None

    inputs = [f"input#{index}" for index in range(len(node.inputs))]
    outputs = [name and f"output#{index}" for index, name in enumerate(node.outputs)]
    graph = ir.Graph([], [ir.ValueInfo(name, None, None) for name in inputs], [], name=node.op)
    graph.outputs = [ir.ValueInfo(name, None, None) for name in outputs if name]
    used = [new if old else "" for old, new in zip(node.inputs, inputs, strict=True)]
    call = replace(node, inputs=_trimmed(used), outputs=_trimmed(outputs))
    scope = read.Scope(
        {"": limits.NEWEST_OPSETS[""], node.domain: node.opset},
        bound={name: name for name in node.captures},
        attributes={name: _always(value) for name, value in node.attributes.items()},
    )
    read.Reader({}).inline(function, call, scope, graph, 1)
    free = order.arrange(graph)
    # A body that uses an omitted input does not cover this form of the operator.
    if free.keys() - node.captures.keys():
        return None
    graph.outputs = [ir.ValueInfo(name, None, None) for name in outputs]
    return graph


def _always(value: Any) -> Callable[[int], Any]:
    return lambda _depth: value


def _trimmed(names: list[str]) -> tuple[str, ...]:
    return tuple(names[: max((i + 1 for i, name in enumerate(names) if name), default=0)])


@lru_cache(maxsize=256)
def _defaults(schema: Any) -> dict[str, Any]:
    reader = read.Reader({})
    return {
        name: reader.attribute(
            protobuf.decode(messages.Attribute, attribute.default_value.SerializeToString()),
            read.Scope({}),
            schema.name,
            0,
        )
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    }


def _nearest(versions: Sequence[int], opset: int) -> int:
    """A body may be written in a later opset than its operator; it means the same."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _body(schema: Any, node: ir.Node, input_types: Sequence[InputType]) -> messages.Function | None:
    if not schema.has_context_dependent_function:
        version = _nearest(schema.function_opset_versions, node.opset)
        return _decoded(schema.get_function_with_opset_version(version))
    version = _nearest(schema.context_dependent_function_opset_versions, node.opset)
    types = [_type_bytes(input_type) for input_type in input_types]
    proto = write.node_to_proto(node).SerializeToString()
    try:
        body = schema.get_context_dependent_function_with_opset_version(version, proto, types)
    except (RuntimeError, ValueError, IndexError):  # onnx's C++ rejected the attributes or types.
        return None
    return _decoded(body)


def _type_bytes(input_type: InputType) -> bytes:
    if input_type is None:
        return b""
    if not isinstance(input_type, ir.ValueInfo):
        dtype, shape = input_type
        sizes = tuple(size if isinstance(size, int) else "?" for size in shape)
        input_type = ir.ValueInfo("", dtype, sizes)
    return bytes(write.type_to_proto(input_type).SerializeToString())


@lru_cache(maxsize=256)
def _decoded(body: bytes) -> messages.Function | None:
    function = protobuf.decode(messages.Function, body)
    return function if function.node else None
