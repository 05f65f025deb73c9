"""Loading a model, and running it."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

from onnxide import dtypes
from onnxide.compiler.compiler import Compiler
from onnxide.compiler.placement import Placement
from onnxide.dtypes import Array
from onnxide.errors import ClosedError, DeviceLostError, Error, InputError
from onnxide.onnx_io import ir
from onnxide.runtime import bridge, service, sources, values
from onnxide.runtime.calls import Handler
from onnxide.runtime.device import Device, default_device, shared_device
from onnxide.runtime.feeds import describe_feeds, needs_widening
from onnxide.runtime.reports import Placements, Profile, Shaders, Timing, ValueInfo
from onnxide.runtime.tensor import flush_released, take_released

Progress = Callable[[int, int | None], object]


async def load(
    model: Any,
    *,
    device: Device | None = None,
    cpu_fallback: bool = True,
    external_data: Mapping[str, Any] | None = None,
    on_progress: Progress | None = None,
    headers: Mapping[str, str] | None = None,
    cache: bool = False,
    plan_cache: bool = True,
    emulate_f16: bool = True,
    split_k: str = "two-pass",
    precision: str = "model",
    _expected: Mapping[str, Any] | None = None,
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
    if external_data is not None and not isinstance(external_data, Mapping):
        raise InputError(
            "external_data must map each data file's name to its URL, path or bytes; "
            f"got {type(external_data).__name__}"
        )
    if on_progress is not None and not callable(on_progress):
        raise InputError(f"on_progress must be a function, not {type(on_progress).__name__}")
    if headers is not None and not _is_text_map(headers):
        raise InputError("headers must map names to values, all of them strings")

    debug = _debug or {}
    files = sources.Files()
    recoverable = device is None and sources.can_reread(model, external_data)
    message: dict[str, Any] = {
        "model": files.describe(sources.model_source(model)),
        "data": [
            (str(name), files.describe(sources.data_source(name, given)))
            for name, given in (external_data or {}).items()
        ],
        "options": {
            "cpu_fallback": bool(cpu_fallback),
            "emulate_f16": bool(emulate_f16),
            "split_k": split_k,
            "precision": precision,
            "fuse": debug.get("fuse", True),
        },
        "headers": headers and dict(headers),
        "cache": bool(cache),
        "expected": _expected,
        "progress": on_progress is not None,
        "recoverable": recoverable,
        "poison": debug.get("poison", False),
    }
    session = Session(device or await default_device())
    message |= {"session": session.handle, "build": bridge.build() if plan_cache else None}
    if "tuning" in debug:
        service.retuned[session.handle] = debug["tuning"]
        message["options"]["retuned"], message["build"] = session.handle, None
    sources.open_files[session.handle] = files
    try:
        summary, _ = await bridge.call("load", message, files.js_objects, on_progress)
    except BaseException:
        session.close()
        raise
    if not recoverable:
        del sources.open_files[session.handle]
    session._describe(summary)
    return session


class Session:
    """A loaded model. Get one from `load`."""

    inputs: list[ValueInfo]
    defaults: list[ValueInfo]
    """Those that have an initializer, which a feed overrides."""
    outputs: list[ValueInfo]
    metadata: Mapping[str, Any]
    """The model's producer, description, version and properties."""
    operators: dict[str, int]
    """How many nodes of each operator the model has."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.handle: int = bridge.ask("createSession", device=device.handle)
        self._routines = bridge.routines(self.handle)
        self._finalizer = weakref.finalize(self, bridge.later, partial(_close, self.handle))
        self._finalizer.atexit = False

    def _describe(self, summary: dict[str, Any]) -> None:
        inputs = summary["inputs"]
        self._declared = {each["name"]: _declared(each) for each in inputs}
        self.inputs = [_public(_declared(each)) for each in inputs if not each["hasDefault"]]
        self.defaults = [_public(_declared(each)) for each in inputs if each["hasDefault"]]
        self.outputs = [_public(_declared(each)) for each in summary["outputs"]]
        self.metadata, self.operators = summary["metadata"], dict(summary["operators"])

    @property
    def device(self) -> Device:
        """A new one after it has recovered from a loss."""
        if self._finalizer.alive and self.handle in sources.open_files:
            handle = bridge.ask("deviceOf", session=self.handle)
            if handle != self._device.handle:
                self._device = shared_device(handle)
        return self._device

    @property
    def _compilation(self) -> service.Compilation:
        return service.find(bridge.ask("compilationOf", session=self.handle))

    @property
    def _compiler(self) -> Compiler:
        return self._compilation.compiler

    @property
    def _traces(self) -> int:
        return self._compilation.traces

    @property
    def trace_seconds(self) -> float:
        return self._compilation.trace_seconds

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
        routines = self._routines
        if routines is None or seed is not None:
            return self._start(feeds, outputs, keep, seed, self._results)
        if repeated := routines.repeat(feeds, outputs, keep, self):
            return repeated
        if needs_widening(self._declared, feeds):  # A routine takes a feed's bytes as they are.
            return self._start(feeds, outputs, keep, None, self._results)
        return self._start(
            feeds, outputs, keep, None, *routines.watch(feeds, outputs, keep, self._results)
        )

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
                "session": self.handle,
                "feeds": self.describe_feeds(feeds, blobs),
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

    def describe_feeds(self, feeds: Any, blobs: list[Array]) -> list[tuple[str, Any]]:
        """For `generate` too: feeds as the bridge carries them."""
        return describe_feeds(self._declared, feeds, blobs)

    # These are methods so that a pending run keeps its session alive.
    def _results(self, reply: Any, blobs: list[Array]) -> dict[str, Any]:
        return dict(zip(reply["names"], values.revive(reply["values"], blobs), strict=True))

    def _profile(self, reply: Any, blobs: list[Array]) -> Profile:
        self._results(reply, blobs)  # Kept outputs are freed with their wrappers.
        return Profile([Timing(**timing) for timing in reply["timings"]])

    def placement(self) -> list[Placement]:
        """Where each node of the latest run ran, and why; before any, those bound for the CPU."""
        self._check_open()
        return Placements(map(_placement, bridge.ask("placement", session=self.handle)))

    def shaders(self, node: str | None = None) -> list[str]:
        """The WGSL that did a node's work in the latest run, or all of that run's."""
        self._check_open()
        if node is not None and not isinstance(node, str):
            raise InputError(f"a node is given by its name, not as a {type(node).__name__}")
        return Shaders(bridge.ask("shaders", session=self.handle, node=node))

    async def save(self, path: Any = None, *, portable: bool = True) -> bytes | None:
        """Write a plan that runs with no Python, or return it. See docs/saved-plans.md."""
        from onnxide.runtime.save import save

        compiler = await self.wake_compiler()
        visits = bridge.ask("visits", session=self.handle)
        return await save(compiler, visits, self.fetch_weight, path, portable=portable)

    async def wake_compiler(self) -> Compiler:
        """For `save` and `compare`. With cached plans, the model has not been read yet."""
        self._check_open()
        await bridge.call("wakeCompiler", {"session": self.handle})
        return self._compiler

    async def fetch_weight(self, id: int) -> tuple[int, Array]:
        """For `save` and `compare`: the constant that holds a weight now, and its bytes."""
        holder, (data,) = await bridge.call("readWeight", {"session": self.handle, "id": id})
        return holder, data

    def close(self) -> None:
        """Free the weights and plans. Kept tensors stay valid."""
        if self._finalizer.detach():
            _close(self.handle)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise ClosedError("the session was closed")

    def _repr_html_(self) -> str:
        from onnxide import display

        return display.session_html(self)


def _close(handle: int) -> None:
    sources.open_files.pop(handle, None)
    with suppress(DeviceLostError):  # The executor's process has ended, and all that it held.
        flush_released()
        bridge.ask("closeSession", session=handle)


def _is_text_map(given: Any) -> bool:
    return isinstance(given, Mapping) and all(
        isinstance(text, str) for pair in given.items() for text in pair
    )


def _declared(described: dict[str, Any]) -> ir.ValueInfo:
    dtype, dims = described["type"] and dtypes.BY_NAME[described["type"]], described["dims"]
    kinds = {name: described[name] for name in ("sequence", "optional")}
    return ir.ValueInfo(described["name"], dtype, None if dims is None else tuple(dims), **kinds)


def _placement(fields: dict[str, Any]) -> Placement:
    return Placement._make(tuple(x) if isinstance(x, list) else x for x in fields.values())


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
