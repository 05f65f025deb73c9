"""Read a model as web/loader hands it over: in parts, and without its large tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler.support import check_operators
from onnxide.dtypes import Array, DType
from onnxide.errors import LoadError, ModelError, UnsupportedError
from onnxide.onnx_io import (
    diagnose,
    external,
    ir,
    messages,
    order,
    outline,
    protobuf,
    read,
    repeats,
    tensors,
)

_STEERING = 16
"""A tensor of up to so many elements may be a shape or a coefficient, which a trace goes by."""


class Reader:
    def __init__(self) -> None:
        self._early: messages.Graph | None = None
        """The part of the main graph that came before the weights."""
        self._repeats: list[repeats.Repeat] = []
        self._files: dict[str, list[external.Part]] = {}
        self._awaited: list[external.Part] = []
        """The parts of those that stay on the host, until they come."""
        self.weight_bytes = 0

    def check_outline(self, name: str, unread: int | None, nodes: bytes, rest: bytes) -> None:
        """Refuse unknown operators, before the weights download."""
        self._early = _decoded(name, messages.Graph, nodes)
        model = _decoded(name, messages.Model, rest)
        outline.check_outline(self._early.node, model, unread, check_operators)

    def read(self, name: str, nodes: bytes, stripped: bytes, lengths: Sequence[int]) -> ir.Model:
        """`lengths` are those of the tensors taken out. The model is whole after `fill`."""
        early, self._early = self._early or _decoded(name, messages.Graph, nodes), None
        proto = diagnose.decode_model(name, stripped)
        # In protobuf a list may come in parts, and of two plain fields the later one counts.
        rest = vars(proto.graph)
        for field, first in vars(early).items():
            is_list = isinstance(first, list)
            rest[field] = first + rest.get(field, []) if is_list else rest.get(field, first)
        outside = external.ExternalData(first_id=len(lengths))

        def weights(
            tensor: messages.Tensor, dtype: DType, shape: tuple[int, ...], what: str
        ) -> ir.Constant | None:
            if tensor.data_location:
                return outside.resolve(tensor, dtype, shape, what)
            if tensor.weight_id is None:
                return None
            if not 0 <= tensor.weight_id < len(lengths) or not tensors.streams(dtype):
                raise ModelError(f"{what} has a field that ONNX does not define")
            tensors.check_length(what, dtype, shape, lengths[tensor.weight_id])
            return ir.WeightInfo(tensor.weight_id, dtype, shape)

        try:
            model = read.read_model(proto, weights, self._repeats)
        except UnsupportedError:
            # A newer opset usually brings unknown operators with it: report them together.
            assert proto.graph is not None
            outline.refuse_unsupported(outline.operators(proto.graph.node, proto), check_operators)
            raise
        check_operators(list(order.all_nodes(model.graph)))
        self._files = outside.files
        parts = [part for parts in self._files.values() for part in parts]
        self._awaited = [part for part in parts if not isinstance(part.value, ir.WeightInfo)]
        self.weight_bytes = sum(lengths) + sum(part.length for part in parts)
        return model

    def data_files(self) -> list[dict[str, Any]]:
        """What the loader has to read of each."""
        return [
            _place(location)
            | {
                "ranges": [_range(part) for part in parts],
                "extent": max(part.offset + part.length for part in parts),
            }
            for location, parts in self._files.items()
        ]

    def fill(self, small: Array) -> None:
        """Take the ranges of the data files that stay on the host, end to end."""
        at = 0
        for part in self._awaited:
            part.fill(small[at : at + part.length])
            at += part.length
        self._awaited = []

    @property
    def is_whole(self) -> bool:
        return not self._awaited

    def make_do(self) -> bool:
        """Put stand-ins where `fill` has yet to write, if a guess can be traced with them.

        They differ from each other, and from zeros and ones, as a trained model's tensors do.
        """
        arrays = [part.value for part in self._awaited if isinstance(part.value, np.ndarray)]
        if any(array.size <= _STEERING for array in arrays):
            return False
        for number, array in enumerate(arrays):
            dtype, places = dtypes.from_numpy(array.dtype), np.arange(array.size)
            bits = ((number + 1) >> places % _STEERING & 1).reshape(array.shape)
            array[...] = dtypes.convert(0.5 + bits / 4 if dtype.is_float else bits, dtype)
        return True

    def compare_repeats(self) -> list[list[int | str]]:
        """Compares the values of names that have two, but for those that the loader has to."""
        return repeats.compare(self._repeats, {})


def _decoded(name: str, kind: Any, data: bytes) -> Any:
    try:
        return protobuf.decode(kind, data)
    except protobuf.MalformedError as error:
        raise LoadError(f"{name} is not an ONNX model, or is damaged: {error}") from None


def _place(location: str) -> dict[str, Any]:
    try:
        return {"location": location, "relative": external.confine(location)}
    except LoadError as error:
        return {"location": location, "relative": "", "refusal": str(error)}


def _range(part: external.Part) -> list[int]:
    where = [part.offset, part.length]
    return [*where, part.value.id] if isinstance(part.value, ir.WeightInfo) else where
