"""`generate`. The loop is the executor's (web/generate), and Python only takes its tokens."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import math
import numbers
import operator
import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import DeviceLostError, InputError
from onnxide.runtime import bridge, values
from onnxide.runtime.session import Session
from onnxide.runtime.tensor import flush_released

_handles = itertools.count(1)
_CAMEL_CASE = re.compile(r"^(maxTokens|chunkSize|topK|topP|repetitionPenalty|onLogits)\b")


def generate(
    session: Session,
    prompt: Iterable[int],
    *,
    max_tokens: int | None = None,
    stop: Iterable[int] | int | None = None,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    repetition_penalty: float = 1.0,
    seed: int | None = None,
    feeds: Mapping[str, Any] | None = None,
    state: GenerationState | None = None,
    on_logits: Callable[[Array, list[int]], Any] | None = None,
    chunk_size: int | None = None,
) -> Generation:
    """The ids that a decoder writes after `prompt`, for `async for`. See docs/generation.md."""
    if not isinstance(session, Session):
        raise InputError(f"generate takes a session from load, not a {type(session).__name__}")
    if state is not None and not isinstance(state, GenerationState):
        raise InputError(f"state must be a GenerationState, not a {type(state).__name__}")
    if on_logits is not None and not callable(on_logits):
        raise InputError(f"on_logits must be a function, not a {type(on_logits).__name__}")
    if feeds is not None and not isinstance(feeds, Mapping):
        raise InputError(f"feeds must map input names to arrays, not be a {type(feeds).__name__}")
    if seed is not None and not isinstance(seed, numbers.Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}")
    options = {
        "maxTokens": _number("max_tokens", max_tokens),
        "chunkSize": _number("chunk_size", chunk_size),
        "temperature": _number("temperature", temperature),
        "topK": _number("top_k", top_k),
        "topP": _number("top_p", top_p),
        "repetitionPenalty": _number("repetition_penalty", repetition_penalty),
        "seed": None if seed is None else str(int(seed) % 2**64),
        "stop": None if stop is None else _ids("stop", [stop] if np.isscalar(stop) else stop),
    }
    start = {"prompt": _ids("the prompt", prompt), "options": options}
    return Generation(session, start, dict(feeds or {}), state, on_logits)


class GenerationState:
    """A text so far, with its cache on the GPU. A `generate` that is given it goes on with it."""

    def __init__(self) -> None:
        self.handle = next(_handles)
        weakref.finalize(self, _ask_soon, "closeState", {"state": self.handle}).atexit = False

    @property
    def tokens(self) -> list[int]:
        """Every prompt, and every token that was yielded."""
        return bridge.ask("stateTokens", state=self.handle) if bridge.is_connected() else []

    def clone(self) -> GenerationState:
        """Another that goes on by itself. They share the cache until they differ."""
        other = GenerationState()
        if bridge.is_connected():
            bridge.ask("cloneState", state=self.handle, copy=other.handle)
        return other

    def close(self) -> None:
        """Free the cache, and start again from nothing."""
        _ask("closeState", {"state": self.handle})


class Generation:
    """An asynchronous iterator of token ids. Dropping it, as `break` does, ends it."""

    def __init__(
        self,
        session: Session,
        start: dict[str, Any],
        feeds: dict[str, Any],
        state: GenerationState | None,
        on_logits: Callable[[Array, list[int]], Any] | None,
    ) -> None:
        self._session, self._feeds, self._state, self._on_logits = session, feeds, state, on_logits
        self._start: dict[str, Any] | None = start
        self._name = {"generation": next(_handles)}
        self._finalizer = weakref.finalize(self, _ask_soon, "dropGeneration", self._name)
        self._finalizer.atexit = False
        self._turn = asyncio.Lock()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> int:
        async with self._turn:
            try:
                token = await self._next() if self._finalizer.alive else None
            except BaseException:
                await self.aclose()
                raise
        if token is None:
            await self.aclose()
            raise StopAsyncIteration
        return token

    async def aclose(self) -> None:
        """End it, and wait until its GPU memory is free."""
        if self._finalizer.detach():
            with suppress(DeviceLostError):
                await bridge.call("endGeneration", self._name)

    async def _next(self) -> int | None:
        blobs: list[Array] = []
        message = {"start": self._described(blobs)} if self._start else {}
        while True:
            try:
                reply, received = await bridge.call("nextToken", self._name | message, blobs)
            except InputError as error:
                raise InputError(_CAMEL_CASE.sub(_snake_case, str(error))) from None
            if not isinstance(reply, dict):
                return None if reply is None else int(reply)
            blobs = []
            # A kept tensor among the answer has to last until the executor has taken it.
            answer = await self._answer(reply, received)
            if "input" in reply:
                ((_, described),) = self._session.describe_feeds({reply["input"]: answer}, blobs)
            else:
                described = values.describe(answer, blobs)
            message = {"answer": described}

    def _described(self, blobs: list[Array]) -> dict[str, Any]:
        start, self._start, feeds = self._start or {}, None, self._feeds
        embedders = {name: x.handle for name, x in feeds.items() if isinstance(x, Session)}
        computed = [name for name, x in feeds.items() if callable(x)]
        fixed = {name: x for name, x in feeds.items() if name not in (*embedders, *computed)}
        return start | {
            "session": self._session.handle,
            "feeds": self._session.describe_feeds(fixed, blobs),
            "embedders": list(embedders.items()),
            "computed": computed,
            "state": self._state and self._state.handle,
            "hook": self._on_logits is not None,
        }

    async def _answer(self, question: dict[str, Any], blobs: list[Array]) -> Any:
        if "input" in question:
            flush_released()
            compute = self._feeds[question["input"]]
            return await _result(compute(question["ids"], question["start"]))
        assert self._on_logits is not None
        logits = np.frombuffer(bytearray(blobs[0]), np.float32)
        edited = await _result(self._on_logits(logits, question["tokens"]))
        return logits if edited is None else np.ascontiguousarray(edited, np.float32).ravel()


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _snake_case(match: re.Match[str]) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", match[0])


def _number(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return None if value is None else float(value)


def _ids(what: str, ids: Any) -> list[int]:
    try:
        if isinstance(ids, (str, bytes)):
            raise TypeError(f"it is a {type(ids).__name__}")
        return [operator.index(item) for item in ids]
    except TypeError as error:
        raise InputError(f"{what} must be a flat list of token ids: {error}") from None


def _ask(query: str, message: dict[str, int]) -> None:
    if bridge.is_connected():
        with suppress(DeviceLostError):  # The executor's process has ended, and all that it held.
            bridge.ask(query, **message)


def _ask_soon(query: str, message: dict[str, int]) -> None:
    bridge.later(lambda: _ask(query, message))
