"""Errors that name the node they come from, with its operator, types and shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxide.errors import Error, InternalError, LimitError
from onnxide.ir.nodes import Tensor, Value
from onnxide.ir.symbolic import Expr
from onnxide.onnx_io.ir import Node


@dataclass(slots=True, eq=False)
class Subject:
    """A node with its inputs, as errors name it."""

    node: Node
    values: Sequence[Value]

    def _pieces(self) -> list[str | Expr]:
        pieces: list[str | Expr] = [f"node {self.node.name!r} ({self.node.op}"]
        for position, value in enumerate(self.values):
            pieces.append(", " if position else " on ")
            if not isinstance(value, Tensor):
                pieces.append("none" if value is None else f"a sequence of {len(value)}")
                continue
            pieces.append(f"{value.dtype}[")
            for axis, extent in enumerate(value.shape):
                pieces += [", " * (axis > 0), extent if isinstance(extent, Expr) else str(extent)]
            pieces.append("]")
        return [*pieces, ")"]

    def __str__(self) -> str:
        return "".join(map(str, self._pieces()))

    def for_later(self, row_of: Callable[[Expr], int]) -> list[str | int]:
        """For the executor to format: text, and the rows of sizes that vary by run."""
        parts: list[str | int] = []
        for piece in self._pieces():
            if isinstance(piece, Expr):
                parts.append(row_of(piece))
            elif parts and isinstance(parts[-1], str):
                parts[-1] += piece
            else:
                parts.append(piece)
        return parts


def blame(subject: Subject | None, error: Exception) -> Error:
    """`error` as an `onnxide.Error`, which names `subject` if that is a node of the model."""
    where = f"{subject}: " if subject and subject.node.op else ""
    if isinstance(error, Error):
        return type(error)(f"{where}{error}")
    if isinstance(error, MemoryError):
        return LimitError(f"{where}Python ran out of memory while compiling")
    if isinstance(error, RecursionError):
        return LimitError(f"{where}the model nests too deeply to compile")
    # Operators refuse a bad model on purpose, so any other exception is our own fault.
    return InternalError.caused_by(error, where)
