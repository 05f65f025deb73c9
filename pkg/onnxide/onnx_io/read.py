"""Read an ONNX model into the plain graph of `ir`, refusing one that is broken or too large."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import LimitError, LoadError, ModelError, UnsupportedError
from onnxide.onnx_io import ir, limits, messages, order, protobuf, rounding, tensors
from onnxide.onnx_io.repeats import Repeat, compare

if TYPE_CHECKING:
    import onnx

Weights = Callable[[messages.Tensor, DType, tuple[int, ...], str], ir.Constant | None]
"""Given a tensor, its type, shape and name for errors: its value, or `None` to read it in place."""

FunctionKey = tuple[str, str, str]

# The field that holds an attribute's value, by `AttributeProto.AttributeType`.
_ATTRIBUTE_FIELDS = {
    1: "f",
    2: "i",
    3: "s",
    4: "t",
    5: "g",
    6: "floats",
    7: "ints",
    8: "strings",
    9: "tensors",
    10: "graphs",
    11: "sparse_tensor",
    12: "sparse_tensors",
    13: "tp",
    14: "type_protos",
}
_PLAIN_CONSTANTS = {
    "value_float": (float, np.float32),
    "value_int": (int, np.int64),
    "value_string": (str, object),
}


def read_model(
    proto: onnx.ModelProto | messages.Model | bytes,
    weights: Weights | None = None,
    repeats: list[Repeat] | None = None,
) -> ir.Model:
    """Read a model. `weights` resolves the tensors whose bytes are not in it.

    `repeats` then gets the names that have two values, for the caller to compare once it has those.
    """
    if not isinstance(proto, messages.Model):
        data = proto if isinstance(proto, bytes) else proto.SerializeToString()
        proto = protobuf.decode(messages.Model, data)
    if proto.graph is None:
        raise LoadError("this is not an ONNX model: it holds no graph")
    opsets = read_opsets(proto.opset_import)
    functions = read_functions(proto.functions)
    if functions:
        _count_inlined(proto.graph.node, functions, {}, [], 0)
    reader = Reader(functions, weights)
    graph, free = reader.graph(proto.graph, Scope(opsets), 0)
    if repeats is None:
        compare(reader.repeats, {})
    else:
        repeats += reader.repeats
    refuse_undefined(free)
    nodes = list(order.all_nodes(graph))
    rounding.mark(graph, nodes)
    if problems := newer_opsets(nodes):
        raise UnsupportedError("\n".join(problems))
    metadata = {
        "producer_name": proto.producer_name,
        "graph_name": proto.graph.name,
        "domain": proto.domain,
        "description": proto.doc_string,
        "graph_description": proto.graph.doc_string,
        "version": proto.model_version,
        "props": {entry.key: entry.value for entry in proto.metadata_props},
    }
    return ir.Model(graph, opsets, metadata)


def newer_opsets(nodes: Iterable[ir.Node]) -> list[str]:
    """A sentence for each opset that is too new. An import that no node uses does no harm."""
    return [
        f"the model uses opset {version} of {domain or 'ai.onnx'}; "
        f"the newest that onnxide knows is {limits.NEWEST_OPSETS[domain]}"
        for domain, version in sorted({(node.domain, node.opset) for node in nodes})
        if version > limits.NEWEST_OPSETS.get(domain, version)
    ]


def refuse_undefined(free: Mapping[str, str]) -> None:
    for name, user in free.items():
        raise ModelError(f"the value {name!r}, used by {user}, is never defined")


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def read_opsets(imports: Iterable[messages.OperatorSet]) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in imports}


def read_functions(functions: Iterable[messages.Function]) -> dict[FunctionKey, messages.Function]:
    return {(canonical_domain(f.domain), f.name, f.overload): f for f in functions}


def callee(node: messages.Node) -> FunctionKey:
    return canonical_domain(node.domain), node.op_type, node.overload


def attribute_graphs(attributes: Iterable[messages.Attribute]) -> Iterator[messages.Graph]:
    for attribute in attributes:
        if attribute.g is not None:
            yield attribute.g
        yield from attribute.graphs


def _count_inlined(
    nodes: Sequence[messages.Node],
    functions: Mapping[FunctionKey, messages.Function],
    counts: dict[FunctionKey, int],
    calling: list[FunctionKey],
    depth: int,
) -> int:
    """Refuse recursion, and functions that multiply into too many nodes, without inlining any."""
    limits.check_nesting(depth)
    count = len(nodes)
    for node in nodes:
        for graph in attribute_graphs(node.attribute):
            count += _count_inlined(graph.node, functions, counts, calling, depth + 1)
        key = callee(node)
        if key in calling:
            names = [name for _, name, _ in (*calling[calling.index(key) :], key)]
            raise ModelError(f"the function {key[1]!r} is recursive: {' calls '.join(names)}")
        if key in functions and key not in counts:
            body = functions[key].node
            counts[key] = _count_inlined(body, functions, counts, [*calling, key], depth + 1)
        count += counts.get(key, 0)
    limits.check_node_count(count)
    return count


@dataclass(frozen=True)
class Scope:
    """What names and attribute references mean: in the model, or in one call of a function."""

    opsets: Mapping[str, int]
    bound: Mapping[str, str] = field(default_factory=dict)
    """The function's inputs and outputs, to the values of the call."""
    suffix: str = ""
    """Makes the function's other values unique to the call."""
    prefix: str = ""
    """Goes before the names of the function's nodes."""
    attributes: Mapping[str, Callable[[int], Any]] = field(default_factory=dict)
    """Each is read afresh at every use, given the depth there, so that no two share a graph."""

    def value(self, name: str) -> str:
        return self.bound.get(name, name and name + self.suffix)

    def values(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.value, names) if self.suffix else names)


class Reader:
    """Reads the graphs of one model, and keeps the counts that its limits apply to."""

    def __init__(
        self, functions: Mapping[FunctionKey, messages.Function], weights: Weights | None = None
    ) -> None:
        self._functions = functions
        self._weights = weights
        self.repeats: list[Repeat] = []
        self._node_count = 0
        self._dense_bytes = 0
        # Every call of a function shares its constants.
        self._constants: dict[messages.Tensor | messages.SparseTensor, ir.Constant] = {}
        self._free: dict[ir.Graph, dict[str, str]] = {}

    def graph(
        self, proto: messages.Graph, scope: Scope, depth: int
    ) -> tuple[ir.Graph, dict[str, str]]:
        """The graph, and the values that it needs from outside, each with one of its users."""
        limits.check_nesting(depth)
        if scope.bound:
            # A subgraph's own input hides a function's input of the same name.
            own = {info.name for info in proto.input} | {item.name for item in proto.initializer}
            scope = replace(scope, bound={k: v for k, v in scope.bound.items() if k not in own})
        graph = ir.Graph(
            nodes=[],
            inputs=[_value_info(scope.value(info.name), info.type) for info in proto.input],
            outputs=[_value_info(scope.value(info.name), info.type) for info in proto.output],
            name=proto.name,
        )
        if not all(info.name for info in (*graph.inputs, *graph.outputs)):
            raise ModelError(f"an input or output of the graph {proto.name!r} has no name")
        for tensor in proto.initializer:
            value = self._tensor(tensor, f"the initializer {tensor.name!r}")
            self._define(graph, scope.value(tensor.name), value)
        for sparse in proto.sparse_initializer:
            name = sparse.values.name if sparse.values else ""
            self._define(
                graph, scope.value(name), self._sparse(sparse, f"the initializer {name!r}")
            )
        self._nodes(proto.node, scope, graph, depth)
        if maps := {info.name: info.mapping[1] for info in graph.inputs if info.mapping}:
            for node in graph.nodes:  # A map does not carry its type with it.
                if node.op == "DictVectorizer" and node.inputs and node.inputs[0] in maps:
                    node.attributes["dtype"] = maps[node.inputs[0]].code
        if not depth:  # A subgraph's inputs go by position.
            graph.inputs = list(dict.fromkeys(graph.inputs))
        return graph, order.arrange(graph)

    def inline(
        self, function: messages.Function, call: ir.Node, outer: Scope, graph: ir.Graph, depth: int
    ) -> None:
        """Add a function's body to `graph`. `outer.attributes` are those that the call gives."""
        limits.check_nesting(depth)
        if len(call.inputs) > len(function.input) or len(call.outputs) > len(function.output):
            raise ModelError(
                f"node {call.name!r} calls the function {function.name!r} with "
                f"{len(call.inputs)} inputs and {len(call.outputs)} outputs; it has "
                f"{len(function.input)} and {len(function.output)}"
            )
        bound = dict.fromkeys(function.input, "")
        bound.update(zip(function.input, call.inputs, strict=False))
        bound.update(outer.bound)
        copies = []
        for formal, actual in zip(function.output, call.outputs, strict=False):
            if actual and formal in bound:  # The function returns an input, or one value twice.
                copies.append((bound[formal], actual))
            elif actual:
                bound[formal] = actual
        scope = Scope(
            opsets={**outer.opsets, **read_opsets(function.opset_import)},
            bound=bound,
            suffix=f"#{self._node_count}",
            prefix=f"{call.name}/",
        )
        defaults = {
            attribute.name: self._deferred(attribute, scope, call.name)
            for attribute in function.attribute_proto
        }
        scope = replace(scope, attributes={**defaults, **outer.attributes})
        self._nodes(function.node, scope, graph, depth)
        opset = scope.opsets.get("") or limits.NEWEST_OPSETS[""]
        for source, target in copies:
            name = f"{call.name}/{target}"
            graph.nodes.append(ir.Node("Identity", (source,), (target,), name=name, opset=opset))

    def _nodes(
        self, protos: Sequence[messages.Node], scope: Scope, graph: ir.Graph, depth: int
    ) -> None:
        limits.check_node_count(self._node_count + len(protos))
        for position, proto in enumerate(protos):
            self._node_count += 1
            # Outside the main graph, count through the whole model, so that names stay distinct.
            number = self._node_count - 1 if depth else position
            node = ir.Node(
                proto.op_type,
                scope.values(proto.input),
                scope.values(proto.output),
                name=scope.prefix + (proto.name or f"{proto.op_type}_{number}"),
                domain=canonical_domain(proto.domain),
            )
            if self._functions and (function := self._functions.get(callee(proto))):
                given = {
                    attribute.name: self._deferred(attribute, scope, node.name)
                    for attribute in proto.attribute
                    if not attribute.ref_attr_name or attribute.ref_attr_name in scope.attributes
                }
                self.inline(function, node, Scope(scope.opsets, attributes=given), graph, depth + 1)
                continue
            # Other runtimes accept a vendor's operator whose domain is not imported.
            node.opset = scope.opsets.get(node.domain, 1 if node.domain else 0)
            if node.opset < 1:
                raise ModelError(
                    f"node {node.name!r} ({node.op}) needs an opset of "
                    f"{node.domain or 'ai.onnx'}, and the model imports none: "
                    "the file may be truncated"
                )
            for attribute in proto.attribute:
                value = self.attribute(attribute, scope, node.name, depth)
                if value is not None:
                    node.attributes[attribute.name] = value
            if node.op == "Constant" and not node.domain:
                self._define(graph, *_constant(node))
                continue
            if self._free:
                for subgraph in order.subgraphs(node):
                    node.captures.update({name: name for name in self._free.pop(subgraph, ())})
            graph.nodes.append(node)

    def _define(self, graph: ir.Graph, name: str, value: ir.Constant) -> None:
        if name and (first := graph.constants.setdefault(name, value)) is not value:
            self.repeats.append(Repeat(name, first, value))

    def _deferred(self, proto: messages.Attribute, scope: Scope, node: str) -> Callable[[int], Any]:
        return lambda depth: self.attribute(proto, scope, node, depth)

    def attribute(self, proto: messages.Attribute, scope: Scope, node: str, depth: int) -> Any:
        """Its value, or `None` if it refers to one that the call of its function leaves out."""
        if proto.ref_attr_name:
            if not scope.suffix:
                raise ModelError(
                    f"the attribute {proto.name!r} of node {node!r} refers to a function's "
                    "attribute, outside any function"
                )
            referred = scope.attributes.get(proto.ref_attr_name)
            return referred(depth) if referred else None
        holder = _ATTRIBUTE_FIELDS.get(proto.type)
        if not proto.type:  # The oldest files do not say.
            holder = next((x for x in _ATTRIBUTE_FIELDS.values() if x in vars(proto)), None)
        value = getattr(proto, holder) if holder else None
        if isinstance(value, (int, float, str)):
            return value
        what = f"the attribute {proto.name!r} of node {node!r}"
        if value is None:
            raise ModelError(f"{what} has no value of its declared type")
        if holder in ("ints", "floats", "strings"):
            return list(value)
        if isinstance(value, (list, tuple)):
            return [self._structured(item, scope, what, depth) for item in value]
        return self._structured(value, scope, what, depth)

    def _structured(self, value: Any, scope: Scope, what: str, depth: int) -> Any:
        if isinstance(value, messages.Tensor):
            return self._tensor(value, what)
        if isinstance(value, messages.SparseTensor):
            return self._sparse(value, what)
        if isinstance(value, messages.Type):
            return _value_info("", value)
        graph, free = self.graph(value, scope, depth + 1)
        self._free[graph] = free
        return graph

    def _tensor(self, proto: messages.Tensor, what: str) -> ir.Constant:
        value = self._constants.get(proto)
        if value is not None:
            return value
        dtype, shape = tensors.describe(proto, what)
        if self._weights:
            value = self._weights(proto, dtype, shape, what)
        if value is None:
            if proto.data_location:
                raise LoadError(f"{what} keeps its data in another file, which was not given")
            value = tensors.to_array(proto, dtype, shape, what)
        self._constants[proto] = value
        return value

    def _sparse(self, proto: messages.SparseTensor, what: str) -> ir.Constant:
        if proto in self._constants:
            return self._constants[proto]
        if proto.values is None:
            raise ModelError(f"{what} is sparse, and has no values")
        if any(part and part.data_location for part in (proto.values, proto.indices)):
            raise UnsupportedError(f"{what} is sparse and keeps its data in another file")
        values = _in_place(proto.values, what)
        indices = _in_place(proto.indices, what) if proto.indices else np.zeros(0, np.int64)
        limits.check_tensor(what, dtypes.from_numpy(values.dtype), proto.dims)
        self._dense_bytes += math.prod(size or 1 for size in proto.dims) * values.itemsize
        if self._dense_bytes > limits.MAX_EXPANDED_BYTES:
            raise LimitError(
                f"{what} is too large: with its shape {list(proto.dims)}, the model's sparse "
                f"tensors pass the limit of {limits.MAX_EXPANDED_BYTES:,} bytes"
            )
        self._constants[proto] = tensors.densify(values, indices, tuple(proto.dims), what)
        return self._constants[proto]


def _in_place(proto: messages.Tensor, what: str) -> Array:
    return tensors.to_array(proto, *tensors.describe(proto, what), what)


def _constant(node: ir.Node) -> tuple[str, ir.Constant]:
    """The name and value of a `Constant` node's output."""
    if len(node.attributes) == len(node.outputs) == 1:
        ((form, value),) = node.attributes.items()
        if form in ("value", "sparse_value") and isinstance(value, (np.ndarray, ir.WeightInfo)):
            return node.outputs[0], value
        kind, dtype = _PLAIN_CONSTANTS.get(form.removesuffix("s"), (None, None))
        items = value if isinstance(value, list) else [value]
        typed = kind is not None and all(isinstance(item, kind) for item in items)
        if typed and isinstance(value, list) == form.endswith("s"):
            return node.outputs[0], np.array(value, dtype)
    raise ModelError(
        f"node {node.name!r} (Constant) needs one output and one value of the right type; "
        f"it has {len(node.outputs)} outputs and the attributes {sorted(node.attributes)}"
    )


def _value_info(name: str, proto: messages.Type | None) -> ir.ValueInfo:
    optional = sequence = False
    if proto and proto.optional_type:
        optional, proto = True, proto.optional_type.elem_type
    if proto and proto.sequence_type:
        sequence, proto = True, proto.sequence_type.elem_type
    tensor = (proto.tensor_type or proto.sparse_tensor_type) if proto else None
    what = f"the value {name!r}"
    if proto and proto.map_type and (item := _value_info(name, proto.map_type.value_type).dtype):
        mapping = tensors.element_type(proto.map_type.key_type, what), item
        return ir.ValueInfo(name, dtypes.OBJECT, None, sequence, optional, mapping)
    if tensor is None:
        declared = proto is not None and bool(vars(proto))
        return ir.ValueInfo(name, dtypes.OBJECT if declared else None, None, sequence, optional)
    dtype = tensors.element_type(tensor.elem_type, what) if tensor.elem_type else None
    shape = None
    if tensor.shape is not None:
        if len(tensor.shape.dim) > limits.MAX_RANK:
            raise LimitError(
                f"{what} has rank {len(tensor.shape.dim)}; the limit is {limits.MAX_RANK}"
            )
        shape = tuple(
            size.dim_value if size.dim_value >= 0 else size.dim_param or "?"
            for size in tensor.shape.dim
        )
    return ir.ValueInfo(name, dtype, shape, sequence, optional)
