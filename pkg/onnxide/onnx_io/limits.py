"""What a model may ask for. A model is untrusted, so each limit is checked before work is done."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide.dtypes import DType
from onnxide.errors import LimitError, ModelError

MAX_RANK = 16
MAX_TENSOR_BYTES = 4 << 30
MAX_NODES = 500_000
"""In all graphs together, once local functions are inlined."""
MAX_NESTING = 32
"""Subgraphs and calls of local functions, one inside another."""
MAX_GRAPH_BYTES = 1 << 30
"""The part of a file that comes to Python: all but the raw data of large tensors."""
MAX_EXPANDED_BYTES = 512 << 20
"""Host memory for constants whose bytes are not in the file: sparse and small external ones."""

NEWEST_OPSETS = {
    "": 29,
    "ai.onnx.ml": 5,
    "ai.onnx.preview": 1,
    "ai.onnx.preview.training": 1,
    "ai.onnx.training": 1,
    "com.microsoft": 1,
}
"""Written out because importing `onnx` to ask takes seconds under Pyodide. A test compares them."""


def check_tensor(what: str, dtype: DType, shape: Sequence[int]) -> None:
    """Refuse a shape that is negative or passes a limit. `what` names the tensor."""
    if len(shape) > MAX_RANK:
        raise LimitError(f"{what} has rank {len(shape)}; the limit is {MAX_RANK}")
    bits = dtype.bits or 32  # A string costs at least a pointer.
    for size in shape:
        if size < 0:
            raise ModelError(f"{what} has a negative size in its shape {list(shape)}")
        # An empty tensor counts too: its other sizes still become strides and output shapes.
        bits *= size or 1
    if bits > MAX_TENSOR_BYTES * 8:
        raise LimitError(
            f"{what} is too large: {dtype}{list(shape)} passes the limit of "
            f"{MAX_TENSOR_BYTES:,} bytes for one tensor"
        )


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise LimitError(
            f"the model has more than {MAX_NODES:,} nodes, which is the limit "
            "(subgraphs and every call of a local function count)"
        )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(
            f"the model nests subgraphs or functions more than {MAX_NESTING} deep, "
            "which is the limit"
        )
