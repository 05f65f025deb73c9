"""A model's inputs, outputs and metadata, as onnxruntime words them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from onnxide import dtypes
from onnxide.onnx_io import infer, ir
from onnxide.runtime.reports import ValueInfo
from onnxide.runtime.session import Session

# Where ONNX's name for an element type is not NumPy's without its underscores.
_TYPE_NAMES = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class Interface(NamedTuple):
    inputs: list[NodeArg]
    defaults: list[NodeArg]
    outputs: list[NodeArg]


def tensor_type(dtype: dtypes.DType | None) -> str:
    return f"tensor({_type_name(dtype)})"


def _type_name(dtype: dtypes.DType | None) -> str:
    name = dtype.name if dtype else "undefined"
    return _TYPE_NAMES.get(name, name.replace("_", ""))


async def describe(session: Session, sizes: Mapping[str, int]) -> Interface:
    """`sizes` are the free dimensions that were fixed."""
    inputs, defaults, outputs = (
        [_fixed(_declared(value), sizes) for value in values]
        for values in (session.inputs, session.defaults, session.outputs)
    )
    is_static = all(map(_is_fixed, inputs))
    is_vague = any(
        value.dtype is None or (value.shape is None if not is_static else not _is_fixed(value))
        for value in outputs
        if not value.sequence
    )
    if is_vague or any(value.dtype is dtypes.STRING for value in (*inputs, *outputs)):
        # Only the compiler has the graph, and tells a map from a string.
        model = (await session.wake_compiler()).model
        fed = {value.name: _fixed(value, sizes) for value in model.graph.inputs}
        inputs = [fed[value.name] for value in inputs]
        outputs = [_fixed(value, sizes) for value in model.graph.outputs]
        if is_vague:
            outputs = infer.completed(model, [*fed.values()], outputs)
    return Interface(*([*map(_node_arg, values)] for values in (inputs, defaults, outputs)))


def _declared(value: ValueInfo) -> ir.ValueInfo:
    dtype = None if value.dtype is None else dtypes.from_numpy(value.dtype)
    return ir.ValueInfo(value.name, dtype, value.shape, value.sequence, value.optional)


def _fixed(value: ir.ValueInfo, sizes: Mapping[str, int]) -> ir.ValueInfo:
    shape = value.shape and tuple(sizes.get(x, x) if isinstance(x, str) else x for x in value.shape)
    return replace(value, shape=shape)


def _is_fixed(value: ir.ValueInfo) -> bool:
    return value.shape is not None and all(isinstance(size, int) for size in value.shape)


def _node_arg(value: ir.ValueInfo) -> NodeArg:
    kind = tensor_type(value.dtype)
    if value.mapping:
        key, item = value.mapping
        kind = f"map({_type_name(key)},{tensor_type(item)})"
    kind = f"seq({kind})" if value.sequence else kind
    kind = f"optional({kind})" if value.optional else kind
    shape = () if value.sequence or value.shape is None else value.shape
    return NodeArg(value.name, kind, [None if size == "?" else size for size in shape])
