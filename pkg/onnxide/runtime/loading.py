"""Fetch a model. web/loader sends its large tensors to the GPU; Python sees only the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import InputError, LoadError, ModelError, UnsupportedError
from onnxide.onnx_io import (
    diagnose,
    external,
    ir,
    limits,
    messages,
    order,
    outline,
    protobuf,
    read,
    tensors,
)
from onnxide.runtime import bridge, sources
from onnxide.runtime.sources import Source, can_reread

__all__ = ["can_reread", "fetch_model"]

Progress = Callable[[int, int | None], object]

_STRIP_OPTIONS = {
    "threshold": external.HOST_BYTES,
    "types": [dtype.code for dtype in dtypes.BY_NAME.values() if tensors.streams(dtype)],
    "maxTensorBytes": limits.MAX_TENSOR_BYTES,
    "maxGraphBytes": limits.MAX_GRAPH_BYTES,
}


async def fetch_model(
    source: Any,
    session_id: int,
    *,
    external_data: Mapping[str, Any] | None = None,
    on_progress: Progress | None = None,
    cache: bool = False,
    check: outline.Check,
) -> ir.Model:
    """Read a model, and leave its weights among the GPU constants of the session.

    `check` is given flat lists of nodes, those of subgraphs included. Before the weights download,
    a node has only its operator, domain and name, and its opset may be 0.
    """
    if external_data is not None and not isinstance(external_data, Mapping):
        raise InputError(
            "external_data must map each data file's name to its URL, path or bytes; "
            f"got {type(external_data).__name__}"
        )
    if on_progress is not None and not callable(on_progress):
        raise InputError(f"on_progress must be a function, not {type(on_progress).__name__}")
    load = _Load(session_id, on_progress, bool(cache), check)
    return await load.model(sources.model_source(source), external_data or {})


class _Load:
    def __init__(
        self, session_id: int, on_progress: Progress | None, cache: bool, check: outline.Check
    ) -> None:
        self._message = {"session": session_id, "cache": cache}
        self._on_progress = on_progress
        self._check = check
        self._sources: list[Source] = []
        """The model, then its data files."""
        self._name = ""
        self._early = messages.Graph()
        """The part of the main graph that came before the weights."""
        self._finished_bytes = 0
        self._supplies: set[asyncio.Future[Any]] = set()

    async def model(self, source: Source, given: Mapping[str, Any]) -> ir.Model:
        proto, lengths = await self._stripped(source)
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
            model = read.read_model(proto, weights)
        except UnsupportedError:
            # A newer opset usually brings unknown operators with it: report them together.
            assert proto.graph is not None
            outline.refuse_unsupported(outline.operators(proto.graph.node, proto), self._check)
            raise
        self._check(list(order.all_nodes(model.graph)))
        if outside.files:
            await self._fetch_data(outside.files, source, given)
        self._report(0, 0)
        return model

    async def _stripped(self, source: Source) -> tuple[messages.Model, list[int]]:
        """The model without its large tensors, and their lengths."""
        self._name = source.name
        js_objects: list[Any] = []
        described = self._describe(source, js_objects)
        if source.in_python and described["size"] <= external.HOST_BYTES:
            self._finished_bytes = described["size"]
            return diagnose.decode_model(self._name, source.read(0, described["size"])), []
        message = {"source": described, "options": _STRIP_OPTIONS}
        reply, (stripped,) = await self._call("loadModel", message, js_objects)
        self._finished_bytes = reply["size"]
        proto = diagnose.decode_model(self._name, stripped.tobytes())
        # In protobuf a list may come in parts, and of two plain fields the later one counts.
        rest = vars(proto.graph)
        for field, early in vars(self._early).items():
            is_list = isinstance(early, list)
            rest[field] = early + rest.get(field, []) if is_list else rest.get(field, early)
        return proto, reply["weights"]

    async def _fetch_data(
        self, files: dict[str, list[external.Part]], model: Source, given: Mapping[str, Any]
    ) -> None:
        js_objects: list[Any] = []
        requests: list[dict[str, Any]] = []
        for location, parts in files.items():
            source = sources.data_source(location, files, model, given)
            requests.append(
                {
                    "source": self._describe(source, js_objects),
                    "ranges": [_range(part) for part in parts],
                    "extent": max(part.offset + part.length for part in parts),
                }
            )
        _, (small,) = await self._call("loadData", {"files": requests}, js_objects)
        self._finished_bytes += sum(request["extent"] for request in requests)
        at = 0
        for parts in files.values():
            for part in parts:
                if not isinstance(part.value, ir.WeightInfo):
                    part.fill(small[at : at + part.length])
                    at += part.length

    def _describe(self, source: Source, js_objects: list[Any]) -> dict[str, Any]:
        """`source` as web/loader/methods.js takes it."""
        index = len(self._sources)
        self._sources.append(source)
        described: dict[str, Any] = {"index": index, "name": source.name}
        if source.in_python:
            described["size"] = source.size()
            self._check_head(index, source.name, source.read(0, diagnose.HEAD_BYTES))
        elif source.url is not None:
            described["url"] = source.url
        else:
            described["blob"] = len(js_objects)
            js_objects.append(source.js_object)
        return described

    async def _call(self, method: str, message: dict[str, Any], js_objects: list[Any]) -> Any:
        return await bridge.call(method, self._message | message, js_objects, self._on_event)

    def _on_event(self, event: dict[str, Any], blobs: Sequence[Array]) -> None:
        if event["event"] == "progress":
            self._report(event["loaded"], event["total"])
        elif event["event"] == "read":
            self._supply(self._sources[event["index"]], event)
        elif event["event"] == "head":
            self._check_head(event["index"], event["name"], blobs[0].tobytes())
        else:
            self._check_outline(event["afterLength"], *(blob.tobytes() for blob in blobs))

    def _report(self, loaded: int, total: int | None) -> None:
        if self._on_progress is not None:
            done = self._finished_bytes
            self._on_progress(done + loaded, None if total is None else done + total)

    def _supply(self, source: Source, event: dict[str, Any]) -> None:
        chunk = source.read(event["start"], event["end"])
        message = {"ticket": event["ticket"]}
        task = asyncio.ensure_future(bridge.call("supplyBytes", message, [chunk]))
        self._supplies.add(task)
        task.add_done_callback(self._supplies.discard)

    def _check_head(self, index: int, name: str, head: bytes) -> None:
        if index:
            diagnose.check_data_head(name, head)
        else:
            self._name = name
            diagnose.check_model_head(name, head)

    def _check_outline(
        self, unread: int | None, nodes: bytes, before: bytes, after: bytes = b""
    ) -> None:
        try:
            self._early = protobuf.decode(messages.Graph, nodes)
            model = protobuf.decode(messages.Model, before + after)
        except protobuf.MalformedError as error:
            raise LoadError(f"{self._name} is not an ONNX model, or is damaged: {error}") from None
        outline.check_outline(self._early.node, model, 0 if after else unread, self._check)


def _range(part: external.Part) -> list[int]:
    where = [part.offset, part.length]
    return [*where, part.value.id] if isinstance(part.value, ir.WeightInfo) else where
