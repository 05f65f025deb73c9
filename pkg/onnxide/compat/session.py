"""`InferenceSession`, on an onnxide session."""

from __future__ import annotations

import asyncio
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

import onnxide
from onnxide.compat import errors
from onnxide.compat.binding import IOBinding
from onnxide.compat.blocking import block, translating
from onnxide.compat.descriptions import ModelMetadata, NodeArg, describe
from onnxide.compat.editing import prepared
from onnxide.compat.hardware import PROVIDERS
from onnxide.compat.options import RunOptions, SessionOptions
from onnxide.compat.profiling import Recording
from onnxide.compat.values import OrtValue
from onnxide.errors import Error
from onnxide.runtime.calls import Call

_AWAIT_RUN = "outputs = await session.run_async(None, feeds)"
_TERMINATED = "the run was stopped, as its options' terminate flag is set"

Names = Sequence[str] | None
Feeds = Mapping[str, Any]
Callback = Callable[[list[Any], Any, str], object]

_seeds: Iterator[int | None] = itertools.repeat(None)
_tasks: set[asyncio.Future[Any]] = set()
"""An event loop holds its tasks only weakly."""


def set_seed(seed: int) -> None:
    """Makes the random operators of the runs that follow repeatable."""
    global _seeds
    _seeds = itertools.count(seed, 0x9E3779B9)


class InferenceSession:
    """A model on the GPU, whichever `providers` are named. `session` is the onnxide session."""

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        providers: object = None,
        provider_options: object = None,
        **ignored: object,
    ) -> None:
        instead = "session = await InferenceSession.create(model)"
        block(lambda: self._load(path_or_bytes, sess_options), instead)

    @classmethod
    async def create(
        cls,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        *ignored: object,
        **also_ignored: object,
    ) -> Self:
        """The constructor, without blocking."""
        created = cls.__new__(cls)
        await created._load(path_or_bytes, sess_options)
        return created

    async def _load(self, source: Any, given: SessionOptions | None) -> None:
        self._options = options = given or SessionOptions()
        is_path = isinstance(source, (str, os.PathLike))
        self._model_path = os.fspath(source) if is_path else None  # Optimum reads it.
        recording = Recording(options.profile_file_prefix) if options.enable_profiling else None
        self._recording, self._profiling_start = recording, recording.start_ns if recording else 0
        fallback = options.config.get("session.disable_cpu_ep_fallback") != "1"
        try:
            model, files, self._sizes = prepared(source, options)
            expected = {"sizes": self._sizes, "decoding": "host"}
            loaded = await onnxide.load(
                model, external_data=files, cpu_fallback=fallback, _expected=expected
            )
            self._described = await describe(loaded, self._sizes)
        except Error as error:
            missing = {"load": errors.NoSuchFile} if is_path and not os.path.exists(source) else {}
            raise errors.translated(error, errors.LOADING | missing) from error.__cause__
        self.session = self._loaded = loaded  # A subclass may have a `session` of its own.
        self._required = [each.name for each in loaded.inputs if not each.optional]
        if recording:
            recording.add("session_initialization", 0)

    def run(
        self, output_names: Names, input_feed: Feeds, run_options: RunOptions | None = None
    ) -> list[Any]:
        """The named outputs in the order given, or all of them for `None`."""
        return block(lambda: self._listed(output_names, input_feed, run_options), _AWAIT_RUN)

    def run_async(
        self,
        output_names: Names,
        input_feed: Feeds,
        callback: Callback | RunOptions | None = None,
        user_data: object = None,
        run_options: RunOptions | None = None,
    ) -> Any:
        """Calls `callback(outputs, user_data, error)`. Without one, await it for the outputs."""
        if not callable(callback):
            return self._listed(output_names, input_feed, callback or run_options)
        feeds = dict(input_feed)

        async def attempt() -> tuple[list[Any], object, str]:
            try:
                return await self._listed(output_names, feeds, run_options), user_data, ""
            except Exception as error:
                return [], user_data, str(error)

        if sys.platform == "emscripten":
            _tasks.add(task := asyncio.ensure_future(attempt()))
            task.add_done_callback(_tasks.discard)
            task.add_done_callback(lambda done: callback(*done.result()))
        else:
            threading.Thread(target=lambda: callback(*block(attempt, _AWAIT_RUN))).start()
        return None

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [*map(OrtValue, self.run(output_names, input_dict_ort_values, run_options))]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        names, kept = list(iobinding.outputs), iobinding.kept()
        try:
            results = block(
                lambda: self._run(names, iobinding.inputs, run_options, kept), _AWAIT_RUN
            )
        except Error as error:
            raise errors.translated(error, {error.code: RuntimeError}) from error.__cause__
        iobinding.take(results)

    async def _listed(self, names: Names, feeds: Feeds, options: RunOptions | None) -> list[Any]:
        if missing := [name for name in self._required if name not in feeds]:
            raise errors.invalid(f"the feeds lack the required inputs {missing}", ValueError)
        outputs = await translating(self._run(names or None, feeds, options))
        return [outputs[name] for name in names or outputs]

    async def _run(
        self, names: Names, given: Feeds, options: RunOptions | None, keep: Names = None
    ) -> dict[str, Any]:
        feeds = {name: _plain(feed) for name, feed in given.items()}
        self._check_sizes(feeds)
        if options and options.terminate:
            raise Error(_TERMINATED)
        recording = self._recording
        started = recording.now() if recording else 0
        run = self._loaded.run(feeds, outputs=names, keep=keep, seed=next(_seeds))
        outputs: dict[str, Any] = await (_stoppable(run, options) if options else run)
        if recording:
            recording.add("model_run", started)
            if "timestamp-query" in self._loaded.device.features:
                profile = await self._loaded.profile(feeds, outputs=names, keep=keep)
                recording.add_dispatches(started, profile, self._loaded.placement())
        return outputs

    def _check_sizes(self, feeds: Feeds) -> None:
        for info in self._loaded.inputs if self._sizes else ():
            feed = feeds.get(info.name)
            shape = () if feed is None or info.sequence else np.shape(feed)
            for name, size in zip(info.shape or (), shape):
                if isinstance(name, str) and self._sizes.get(name, size) != size:
                    raise onnxide.InputError(
                        f"input {info.name!r} has a {name} of {size}, "
                        f"but the session's options fix that at {self._sizes[name]}"
                    )

    def get_inputs(self) -> list[NodeArg]:
        return list(self._described.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._described.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._described.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        fields = dict(self._loaded.metadata)
        return ModelMetadata(custom_metadata_map=dict(fields.pop("props", {})), **fields)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(PROVIDERS)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in PROVIDERS}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Every provider means WebGPU."""

    def enable_fallback(self) -> None:
        """There is no other provider to try a failed run on."""

    disable_fallback = enable_fallback

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """They are about power saving on an NPU."""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def end_profiling(self) -> str:
        """Writes the profile, and gives its path; or "" if there is none."""
        recording, self._recording = self._recording, None
        return recording.write() if recording else ""

    def create_ortvalue_from_shape_and_type(self, *described: Any, **named: Any) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(*described, **named)


def _plain(feed: Any) -> Any:
    if type(feed) is list and feed and isinstance(feed[0], OrtValue):
        return [*map(_plain, feed)]
    return feed.value if isinstance(feed, OrtValue) else feed


async def _stoppable(run: Any, options: RunOptions) -> Any:
    if not isinstance(run, Call):  # It has failed already.
        return await run
    options.running.add(run)
    try:
        if options.terminate:
            Call.abort(run.id)
        return await run
    except Error as error:
        raise Error(_TERMINATED) if options.terminate else error from None
    finally:
        options.running.discard(run)
