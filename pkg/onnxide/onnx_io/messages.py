"""The ONNX messages and fields that onnxide reads, under their names in `onnx.proto`.

`wire.decode` fills these in. A field that the file leaves out keeps its class's default.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

# How a field is decoded. ENCODED leaves a run of numbers as bytes, for NumPy to take in bulk.
TEXT, MESSAGE, INT, FLOAT, BYTES, ENCODED = range(6)


class Entry:
    key: str = ""
    value: str = ""


class OperatorSet:
    domain: str = ""
    version: int = 0


class Tensor:
    name: str = ""
    dims: Sequence[int] = ()
    data_type: int = 0
    raw_data: memoryview | None = None
    float_data: Sequence[memoryview] = ()
    double_data: Sequence[memoryview] = ()
    int32_data: Sequence[memoryview] = ()
    int64_data: Sequence[memoryview] = ()
    uint64_data: Sequence[memoryview] = ()
    string_data: Sequence[str] = ()
    segment: memoryview | None = None
    data_location: int = 0
    external_data: Sequence[Entry] = ()
    weight_id: int | None = None
    """Not ONNX's: web/loader puts it in place of the data that it has sent to the GPU."""


class SparseTensor:
    values: Tensor | None = None
    indices: Tensor | None = None
    dims: Sequence[int] = ()


class Dimension:
    dim_value: int = -1
    dim_param: str = ""


class Shape:
    dim: Sequence[Dimension] = ()


class TensorType:
    elem_type: int = 0
    shape: Shape | None = None


class ContainerType:
    elem_type: Type | None = None


class MapType:
    key_type: int = 0
    value_type: Type | None = None


class Type:
    tensor_type: TensorType | None = None
    sparse_tensor_type: TensorType | None = None
    sequence_type: ContainerType | None = None
    optional_type: ContainerType | None = None
    map_type: MapType | None = None
    opaque_type: memoryview | None = None


class ValueInfo:
    name: str = ""
    type: Type | None = None


class Attribute:
    name: str = ""
    ref_attr_name: str = ""
    type: int = 0
    f: float = 0.0
    i: int = 0
    s: str = ""
    t: Tensor | None = None
    g: Graph | None = None
    sparse_tensor: SparseTensor | None = None
    tp: Type | None = None
    floats: Sequence[float] = ()
    ints: Sequence[int] = ()
    strings: Sequence[str] = ()
    tensors: Sequence[Tensor] = ()
    graphs: Sequence[Graph] = ()
    sparse_tensors: Sequence[SparseTensor] = ()
    type_protos: Sequence[Type] = ()


class Node:
    input: Sequence[str] = ()
    output: Sequence[str] = ()
    name: str = ""
    op_type: str = ""
    domain: str = ""
    overload: str = ""
    attribute: Sequence[Attribute] = ()


class Graph:
    node: Sequence[Node] = ()
    name: str = ""
    doc_string: str = ""
    initializer: Sequence[Tensor] = ()
    sparse_initializer: Sequence[SparseTensor] = ()
    input: Sequence[ValueInfo] = ()
    output: Sequence[ValueInfo] = ()


class Function:
    name: str = ""
    domain: str = ""
    overload: str = ""
    input: Sequence[str] = ()
    output: Sequence[str] = ()
    attribute_proto: Sequence[Attribute] = ()
    node: Sequence[Node] = ()
    opset_import: Sequence[OperatorSet] = ()


class Model:
    producer_name: str = ""
    domain: str = ""
    model_version: int = 0
    doc_string: str = ""
    graph: Graph | None = None
    opset_import: Sequence[OperatorSet] = ()
    metadata_props: Sequence[Entry] = ()
    functions: Sequence[Function] = ()


# For each message, a field's number to its name and to its kind or the class of its message.
FIELDS: dict[type, dict[int, tuple[str, Any]]] = {
    Entry: {1: ("key", TEXT), 2: ("value", TEXT)},
    OperatorSet: {1: ("domain", TEXT), 2: ("version", INT)},
    Tensor: {
        1: ("dims", INT),
        2: ("data_type", INT),
        3: ("segment", BYTES),
        4: ("float_data", ENCODED),
        5: ("int32_data", ENCODED),
        6: ("string_data", TEXT),
        7: ("int64_data", ENCODED),
        8: ("name", TEXT),
        9: ("raw_data", BYTES),
        10: ("double_data", ENCODED),
        11: ("uint64_data", ENCODED),
        13: ("external_data", Entry),
        14: ("data_location", INT),
        2000: ("weight_id", INT),
    },
    SparseTensor: {1: ("values", Tensor), 2: ("indices", Tensor), 3: ("dims", INT)},
    Dimension: {1: ("dim_value", INT), 2: ("dim_param", TEXT)},
    Shape: {1: ("dim", Dimension)},
    TensorType: {1: ("elem_type", INT), 2: ("shape", Shape)},
    ContainerType: {1: ("elem_type", Type)},
    MapType: {1: ("key_type", INT), 2: ("value_type", Type)},
    Type: {
        1: ("tensor_type", TensorType),
        4: ("sequence_type", ContainerType),
        5: ("map_type", MapType),
        7: ("opaque_type", BYTES),
        8: ("sparse_tensor_type", TensorType),
        9: ("optional_type", ContainerType),
    },
    ValueInfo: {1: ("name", TEXT), 2: ("type", Type)},
    Attribute: {
        1: ("name", TEXT),
        2: ("f", FLOAT),
        3: ("i", INT),
        4: ("s", TEXT),
        5: ("t", Tensor),
        6: ("g", Graph),
        7: ("floats", FLOAT),
        8: ("ints", INT),
        9: ("strings", TEXT),
        10: ("tensors", Tensor),
        11: ("graphs", Graph),
        14: ("tp", Type),
        15: ("type_protos", Type),
        20: ("type", INT),
        21: ("ref_attr_name", TEXT),
        22: ("sparse_tensor", SparseTensor),
        23: ("sparse_tensors", SparseTensor),
    },
    Node: {
        1: ("input", TEXT),
        2: ("output", TEXT),
        3: ("name", TEXT),
        4: ("op_type", TEXT),
        5: ("attribute", Attribute),
        7: ("domain", TEXT),
        8: ("overload", TEXT),
    },
    Graph: {
        1: ("node", Node),
        2: ("name", TEXT),
        5: ("initializer", Tensor),
        10: ("doc_string", TEXT),
        11: ("input", ValueInfo),
        12: ("output", ValueInfo),
        15: ("sparse_initializer", SparseTensor),
    },
    Function: {
        1: ("name", TEXT),
        4: ("input", TEXT),
        5: ("output", TEXT),
        7: ("node", Node),
        9: ("opset_import", OperatorSet),
        10: ("domain", TEXT),
        11: ("attribute_proto", Attribute),
        13: ("overload", TEXT),
    },
    Model: {
        2: ("producer_name", TEXT),
        4: ("domain", TEXT),
        5: ("model_version", INT),
        6: ("doc_string", TEXT),
        7: ("graph", Graph),
        8: ("opset_import", OperatorSet),
        14: ("metadata_props", Entry),
        25: ("functions", Function),
    },
}
