"""The compiler's end of its protocol; web/bridge/compilation.js is the executor's.

A request is JSON with a `method`, and blobs; so is its reply. The compiler never asks anything
itself, and the same requests always get the same replies. It may therefore live in the executor's
thread, in a worker or in another process, and a cache may stand in for it.

| Method                       | Asks                                                      |
|------------------------------|-----------------------------------------------------------|
| `open`, `close`              | to begin with a device and options, and to end            |
| `diagnose`, `outline`        | whether the start of a file is worth downloading the rest |
| `read`, `fill`               | for a graph's data files; then for the model's summary    |
| `guess`                      | for the shaders that the first run is likely to need      |
| `trace`, `variants`, `forget`| for a segment, for more of its steps, or to drop them all |
| `fallback`                   | to run a node on the CPU                                  |
| `save`, `supply`, `abandon`  | for a saved plan, which takes each weight in turn         |
"""

from __future__ import annotations

import asyncio
import time
import types
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from onnxide.codegen import wgsl_library
from onnxide.compiler.compiler import Compiler
from onnxide.compiler.guess import Guess
from onnxide.compiler.placement import Placement
from onnxide.compiler.support import foresee_fallback
from onnxide.dtypes import Array
from onnxide.errors import ClosedError
from onnxide.ir.context import Options
from onnxide.ir.target import Target
from onnxide.onnx_io import diagnose, ir
from onnxide.onnx_io.order import all_nodes
from onnxide.runtime import values
from onnxide.runtime.reading import Reader

Json = dict[str, Any]
Reply = tuple[Any, list[Array]]


retuned: dict[int, Mapping[str, Any]] = {}
"""For tests: entries that replace those of the device's tuning table, by the option `retuned`."""


class Compilation:
    """One model. Each public method answers the request of its name."""

    compiler: Compiler
    _model: ir.Model

    def __init__(self, device: Json, options: Mapping[str, Any]) -> None:
        choices = dict(options)
        target = Target.of(device["limits"], device["features"], device["info"])
        tuning = replace(target.tuning, **retuned.pop(choices.pop("retuned", 0), {}))
        self._options = Options(replace(target, tuning=tuning), **choices)
        self._reader = Reader()
        self._saves: dict[int, Coroutine[int, Any, bytes | None]] = {}
        self._guess: Guess | None = None
        """One that waits for spare time, or whose trace the first run may take over."""
        self.traces = 0
        self.trace_seconds = 0.0
        with suppress(RuntimeError):  # There is no event loop.
            asyncio.get_running_loop().call_soon(wgsl_library.warm_up)

    def diagnose(self, blobs: list[Array], name: str, data: bool) -> Reply:
        check = diagnose.check_data_head if data else diagnose.check_model_head
        check(name, blobs[0].tobytes())
        return None, []

    def outline(self, blobs: list[Array], name: str, unread: int | None) -> Reply:
        nodes, before, after = (blob.tobytes() for blob in blobs)
        self._reader.check_outline(name, unread, nodes, before + after)
        return None, []

    def read(self, blobs: list[Array], name: str, weights: Sequence[int]) -> Reply:
        nodes, stripped = (blob.tobytes() for blob in blobs)
        self._model = self._reader.read(name, nodes, stripped, weights)
        return self._reader.data_files(), []

    def fill(self, blobs: list[Array]) -> Reply:
        self._reader.fill(blobs[0])
        model = self._model
        self.compiler = Compiler(model, self._options, defer=True)
        return self.compiler.interface() | {
            "repeats": self._reader.compare_repeats(),
            "metadata": model.metadata,
            "operators": Counter(node.op for node in all_nodes(model.graph)).most_common(),
            "placementFields": Placement._fields,
            "foreseen": foresee_fallback(model, self._options),
        }, []

    def guess(self, blobs: list[Array], sizes: Json, decoding: str, spare: bool) -> Reply:
        """`spare`: whether there is time for a bet. With no reply, it is worth asking again."""
        least, reader = self._options.target.tuning.guess_bytes, self._reader
        if least is not None and reader.weight_bytes >= least and not self.traces:
            with suppress(Exception):  # A run that meets the same will raise it.
                if not reader.make_do():
                    return None, []
                guess, self._guess = self._guess, None
                guess = guess or Guess(self._model, self._options, sizes, decoding)
                if not (guess.is_sure or spare):
                    self._guess = guess
                    return None, []
                shaders = guess.shaders()
                self._guess = guess if guess.is_sure and reader.is_whole else None
                return {"shaders": shaders, "sure": guess.is_sure}, []
        return {"shaders": [], "sure": False}, []

    def trace(self, blobs: list[Array], request: Json) -> Reply:
        started = time.perf_counter()
        guess, self._guess = self._guess, None
        guessed = guess and guess.answer(request, self.compiler)
        segment, constants = guessed or self.compiler.trace(request, blobs)
        self.trace_seconds += time.perf_counter() - started
        self.traces += 1
        return segment | {"placements": self.compiler.placements[segment["id"]]}, constants

    def variants(self, blobs: list[Array], segment: int, positions: Sequence[int]) -> Reply:
        return self.compiler.variants(segment, positions), []

    def forget(self, blobs: list[Array], freed: Sequence[int]) -> Reply:
        self.compiler.forget(freed)
        return None, []

    def fallback(self, blobs: list[Array], parent: int, index: int, sent: list[Any]) -> Reply:
        results = self.compiler.run_fallback(parent, index, values.revive(sent, blobs))
        leaving: list[Array] = []
        return values.describe(results, leaving), leaving

    def save(self, blobs: list[Array], job: int, portable: bool, visits: list[Json]) -> Reply:
        from onnxide.runtime.save import save

        self._saves[job] = save(self.compiler, visits, _wanted, portable=portable)
        return self._go_on_saving(job, None)

    def supply(self, blobs: list[Array], job: int, holder: int) -> Reply:
        return self._go_on_saving(job, (holder, blobs[0]))

    def abandon(self, blobs: list[Array], job: int) -> Reply:
        self._saves.pop(job, None)
        return None, []

    def _go_on_saving(self, job: int, weight: tuple[int, Array] | None) -> Reply:
        """Gives the id of the next weight that it needs, or else the plan."""
        try:
            return self._saves[job].send(weight), []
        except StopIteration as done:
            del self._saves[job]
            return None, [np.frombuffer(done.value, np.uint8)]


@types.coroutine
def _wanted(weight: int) -> Generator[int, Any, tuple[int, Array]]:
    supplied: tuple[int, Array] = yield weight
    return supplied


_compilations: dict[int, Compilation] = {}


def find(id: int) -> Compilation:
    if id not in _compilations:
        raise ClosedError("the session was closed")
    return _compilations[id]


def serve(id: int, message: Json, blobs: list[Array]) -> Reply:
    method = message.pop("method")
    if method == "open":
        _compilations[id] = Compilation(**message)
    elif method == "close":
        _compilations.pop(id, None)
    else:
        answer: Callable[..., Reply] = vars(Compilation)[method]
        return answer(find(id), blobs, **message)
    return None, []
