"""Loading a model, and running it."""

from __future__ import annotations

import asyncio
import itertools
import operator
import time
import weakref
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from onnxide.codegen import wgsl_library
from onnxide.compiler.compiler import Compiler
from onnxide.compiler.placement import Placement
from onnxide.compiler.support import check_operators, foresee_fallback
from onnxide.dtypes import Array
from onnxide.errors import ClosedError, Error, InputError, LoadError
from onnxide.ir.context import Options
from onnxide.ir.target import Target
from onnxide.onnx_io import ir
from onnxide.onnx_io.order import all_nodes
from onnxide.runtime import bridge, values
from onnxide.runtime.calls import Handler, numbers
from onnxide.runtime.device import Device, default_device
from onnxide.runtime.feeds import describe_feeds
from onnxide.runtime.reports import Placements, Profile, Shaders, Timing, ValueInfo
from onnxide.runtime.routines import MOST_ROUTINES, Routine, form_of
from onnxide.runtime.tensor import flush_released, take_released

Progress = Callable[[int, int | None], object]


async def load(
    model: Any,
    *,
    device: Device | None = None,
    cpu_fallback: bool = True,
    external_data: Mapping[str, Any] | None = None,
    on_progress: Progress | None = None,
    cache: bool = False,
    emulate_f16: bool = True,
    split_k: str = "two-pass",
    precision: str = "model",
    _debug: Mapping[str, Any] | None = None,
) -> Session:
    """Load a model from a URL, a path, bytes or an `onnx.ModelProto`. See docs/api.md."""
    if split_k not in ("two-pass", "atomic"):
        raise InputError(f"split_k must be 'two-pass' or 'atomic', not {split_k!r}")
    if precision not in ("model", "float32"):
        raise InputError(f"precision must be 'model' or 'float32', not {precision!r}")
    if device is not None and not isinstance(device, Device):
        raise InputError(
            f"device must come from request_device(), not be a {type(device).__name__}"
        )
    from onnxide.runtime.sources import can_reread

    debug = _debug or {}
    choices = {
        "cpu_fallback": bool(cpu_fallback),
        "emulate_f16": bool(emulate_f16),
        "split_k": split_k,
        "precision": precision,
        "fuse": debug.get("fuse", True),
    }
    source = {"source": model, "external_data": external_data, "cache": cache}
    session = Session(device or await default_device(), choices, debug)
    if device is None and can_reread(model, external_data):
        session._source = source
    try:
        await session._open(on_progress=on_progress, **source)
    except BaseException:
        session.close()
        raise
    return session


class Session:
    """A loaded model. Get one from `load`."""

    def __init__(self, device: Device, choices: dict[str, Any], debug: Mapping[str, Any]) -> None:
        self.device = device
        self.inputs: list[ValueInfo] = []
        self.outputs: list[ValueInfo] = []
        self._choices = choices
        self._poison = debug.get("poison", False)
        self._retuned = debug.get("tuning", {})
        """Entries that replace those of the device's tuning table."""
        self._source: dict[str, Any] | None = None
        """How to read the model again after a device loss, if that can be done."""
        self._interface: dict[str, Any] | None = None
        self._trace_seconds = 0.0
        self._traces = 0
        self._routines: dict[Hashable, Routine] = {}
        self._id: int = bridge.ask("createSession", device=device._id)
        bridge.sessions[self._id] = _weakly(self._serve)
        self._finalizer = weakref.finalize(self, _close_soon, self._id)
        self._finalizer.atexit = False

    async def _open(self, source: Any, **how: Any) -> None:
        from onnxide.runtime.loading import fetch_model

        device = self.device
        target = Target.of(device.limits, device.features, device.info)
        target = replace(target, tuning=replace(target.tuning, **self._retuned))
        options = Options(target, **self._choices)
        asyncio.get_running_loop().call_soon(wgsl_library.warm_up)
        model = await fetch_model(source, self._id, check=check_operators, **how)
        compiler = Compiler(model, options, defer=True)
        interface = compiler.interface()
        if self._interface not in (None, interface):
            raise LoadError("the file now holds a model with other inputs or outputs")
        self._foreseen = foresee_fallback(model, options)
        self._compiler, self._interface = compiler, interface
        graph = model.graph
        self._declared = {info.name: info for info in graph.inputs}
        self.inputs = [_public(info) for info in graph.inputs if info.name not in graph.constants]
        self.outputs = [_public(info) for info in graph.outputs]
        message = {"session": self._id, "recoverable": bool(self._source), "poison": self._poison}
        await bridge.call("openSession", message | interface)

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The model's producer, description, version and properties."""
        return self._compiler.model.metadata

    @property
    def operators(self) -> dict[str, int]:
        """How many nodes of each operator the model has."""
        return dict(
            Counter(node.op for node in all_nodes(self._compiler.model.graph)).most_common()
        )

    def run(
        self,
        feeds: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        keep: Iterable[str] | None = None,
        seed: int | None = None,
    ) -> Coroutine[Any, Any, dict[str, Any]]:
        """Queue a run on a snapshot of `feeds`. Await it for the outputs, by name.

        `outputs` may name any value of the graph. Those in `keep` stay on the GPU, as `Tensor`s.
        """
        items: list[int] = []
        form = form_of(feeds, outputs, keep, items) if seed is None else None
        try:
            routine = self._routines.get(form)
        except TypeError:  # A name that is no string, which `_start` reports.
            routine = form = None
        if routine is not None and (call := routine.start(items, self)) is not None:
            return call
        if form is None:
            return self._start(feeds, outputs, keep, seed, self._results)
        number = next(numbers)
        learn = partial(self._learn, form, number, len(feeds))
        return self._start(feeds, outputs, keep, seed, learn, number)

    def profile(
        self,
        feeds: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        keep: Iterable[str] | None = None,
    ) -> Coroutine[Any, Any, Profile]:
        """Run once, and time each dispatch on the GPU."""
        return self._start(feeds, outputs, keep, None, self._profile)

    def _start(
        self, feeds: Any, outputs: Any, keep: Any, seed: Any, on_reply: Handler, form: int = 0
    ) -> Coroutine[Any, Any, Any]:
        try:
            self._check_open()
            blobs: list[Array] = []
            message = {
                "session": self._id,
                "feeds": describe_feeds(self._declared, feeds, blobs),
                "outputs": None if outputs is None else _names("outputs", outputs),
                "keep": None if keep is None else _names("keep", keep),
                "seed": None if seed is None else _seed(seed),
                "profile": on_reply == self._profile,
                "form": form,
                "released": take_released(),
            }
            return bridge.start("run", message, blobs, on_reply=on_reply)
        except Error as error:
            return _raising(error)

    # These are methods so that a pending run keeps its session alive.
    def _results(self, reply: Any, blobs: list[Array]) -> dict[str, Any]:
        return dict(zip(reply["names"], values.revive(reply["values"], blobs), strict=True))

    def _learn(
        self, form: Hashable, number: int, feeds: int, reply: Any, blobs: list[Array]
    ) -> dict[str, Any]:
        results, routines = self._results(reply, blobs), self._routines
        if reply.get("repeatable"):
            routines[form] = Routine(self._id, number, feeds, results)
            if len(routines) > MOST_ROUTINES:
                del routines[next(iter(routines))]
        return results

    def _profile(self, reply: Any, blobs: list[Array]) -> Profile:
        self._results(reply, blobs)  # Kept outputs are freed with their wrappers.
        return Profile([Timing(**timing) for timing in reply["timings"]])

    def placement(self) -> list[Placement]:
        """Where each node of the latest run ran, and why; before any, those bound for the CPU."""
        self._check_open()
        path = bridge.ask("path", session=self._id)
        placed = [each for id in path for each in self._compiler.placements.get(id, ())]
        return Placements({each.node: each for each in placed or self._foreseen}.values())

    def shaders(self, node: str | None = None) -> list[str]:
        """The WGSL that did a node's work in the latest run, or all of that run's."""
        self._check_open()
        if node is not None and not isinstance(node, str):
            raise InputError(f"a node is given by its name, not as a {type(node).__name__}")
        return Shaders(bridge.ask("shaders", session=self._id, node=node))

    async def save(self, path: Any = None, *, portable: bool = True) -> bytes | None:
        """Write a plan that runs with no Python, or return it. See docs/saved-plans.md."""
        from onnxide.runtime.save import save

        self._check_open()
        return await save(self, path, portable=portable)

    def close(self) -> None:
        """Free the weights and plans. Kept tensors stay valid."""
        if self._finalizer.detach():
            flush_released()
            _close(self._id)
            if self._interface:
                self._compiler.forget()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise ClosedError("the session was closed")

    def _serve(self, message: dict[str, Any], blobs: list[Array]) -> bridge.Reply:
        """Answer the executor, in the middle of a run."""
        if "trace" in message:
            started = time.perf_counter()
            reply = self._compiler.trace(message["trace"], blobs)
            self._trace_seconds += time.perf_counter() - started
            self._traces += 1
            return reply
        if "variants" in message:
            return self._compiler.variants(**message["variants"]), []
        if "fallback" in message:
            request = message["fallback"]
            arrays = values.revive(request["values"], blobs)
            results = self._compiler.run_fallback(request["parent"], request["index"], arrays)
            sent: list[Array] = []
            return values.describe(results, sent), sent
        if "forget" in message:
            self._compiler.forget(message["forget"])
        else:
            self._recovery = asyncio.ensure_future(self._recover())
        return None, []

    async def _recover(self) -> None:
        failure = None
        try:
            self.device = await default_device()
            bridge.ask("moveSession", session=self._id, device=self.device._id)
            await self._open(on_progress=None, **(self._source or {}))
        except (Exception, asyncio.CancelledError) as error:  # Runs wait for an answer.
            cause = str(error) or "it was cancelled"
            message = f"the GPU device was lost, and reloading the model failed: {cause}"
            failure = {"code": "device-lost", "message": message}
        bridge.ask("recovered", session=self._id, error=failure)

    def _repr_html_(self) -> str:
        from onnxide import display

        return display.session_html(self)


def _weakly(method: Callable[..., bridge.Reply]) -> Callable[..., bridge.Reply]:
    reference = weakref.WeakMethod(method)

    def serve(*arguments: Any) -> bridge.Reply:
        alive = reference()
        if alive is None:
            raise ClosedError("the session was closed")
        return alive(*arguments)

    return serve


def _close(id: int) -> None:
    bridge.ask("closeSession", session=id)
    bridge.sessions.pop(id, None)


def _close_soon(id: int) -> None:
    """The collector can strike in the middle of a bridge call, so wait for the event loop."""
    try:
        asyncio.get_running_loop().call_soon(_close, id)
    except RuntimeError:
        bridge.sessions.pop(id, None)


def _public(info: ir.ValueInfo) -> ValueInfo:
    dtype = info.dtype.numpy if info.dtype else None
    return ValueInfo(info.name, dtype, info.shape, info.sequence, info.optional)


def _names(option: str, names: Any) -> list[str]:
    is_list = isinstance(names, Iterable) and not isinstance(names, str)
    listed: list[Any] = list(names) if is_list else [None]
    if not all(map(isinstance, listed, itertools.repeat(str))):
        raise InputError(f"{option} must be a list of names, not {names!r}")
    return listed


def _seed(seed: Any) -> int:
    try:
        return operator.index(seed) % 2**32
    except TypeError as error:
        raise InputError(f"the seed must be a whole number, not {seed!r}") from error


async def _raising(error: Error) -> Any:
    raise error
