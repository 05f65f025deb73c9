"""A model's inputs, outputs and metadata, as onnxruntime words them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from onnxide import dtypes
from onnxide.runtime.reports import ValueInfo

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


def tensor_type(dtype: dtypes.DType | None) -> str:
    name = dtype.name if dtype else "undefined"
    return f"tensor({_TYPE_NAMES.get(name, name.replace('_', ''))})"


def node_arg(value: ValueInfo, sizes: Mapping[str, int]) -> NodeArg:
    """`sizes` are the free dimensions that were fixed."""
    kind = tensor_type(None if value.dtype is None else dtypes.from_numpy(value.dtype))
    kind = f"seq({kind})" if value.sequence else kind
    kind = f"optional({kind})" if value.optional else kind
    shape = () if value.sequence or value.shape is None else value.shape
    dims = [sizes.get(size, size) if isinstance(size, str) else size for size in shape]
    return NodeArg(value.name, kind, [None if size == "?" else size for size in dims])
