"""Walk a plan as the executor would, but with shapes alone, tracing each segment that is missing.

Where a run would read a value back from the GPU, a rehearsal uses a recorded one or guesses. A bad
guess cannot make the plan wrong, since every segment has guards; it only adds one that is not used.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler.compiler import Compiler
from onnxide.compiler.inputs import MASK_TYPES, signature
from onnxide.dtypes import Array
from onnxide.errors import REFUSALS, UnsupportedError
from onnxide.ir.symbolic import MAX_EXACT, OPERATIONS
from onnxide.plan.dry_sequences import act, held, listed

Json = dict[str, Any]
Program = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]
"""The fed inputs, the outputs, and those of them that are kept."""

_PROGRAM = ("feeds", "outputs", "keep")
_MOST_PATHS = 256
_ITERATIONS = 3
"""Enough for the types and layouts of a loop's carried values to settle."""
_LATE_ITERATIONS, _LATE_SEGMENTS = 64, 8
_INTEGER_GUESSES = (5, 1, 0)


@dataclass
class Example:
    program: Program
    arrivals: list[Any]
    """For each fed input, its "type", "dims" and maybe "order" and "data" (packed bytes)."""
    answers: Sequence[Array] = ()
    """What a real run read back outside loops, in order."""


@dataclass
class _Guesses:
    """The choices of one walk. Past the end of `planned`, each takes its first option."""

    planned: list[int]
    answers: deque[Array]
    made: list[tuple[int, int, Hashable]] = field(default_factory=list)

    def choose(self, options: Sequence[Any], site: Hashable = None) -> Any:
        """Each option at a `site` is tried once in any case, and the rest after a failure."""
        step = len(self.made)
        index = self.planned[step] if step < len(self.planned) else 0
        self.made.append((index, len(options), site))
        return options[index]

    def alternatives(self, tried: set[Hashable], *, failed: bool) -> Iterator[list[int]]:
        tried.update((site, index) for index, _, site in self.made)
        for step, (index, options, site) in enumerate(self.made):
            untried = (
                (site, index + 1) not in tried if site else failed and step == len(self.made) - 1
            )
            if untried and index + 1 < options:
                tried.add((site, index + 1))
                yield [*(earlier for earlier, _, _ in self.made[:step]), index + 1]


class Rehearsal:
    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        self.programs: dict[Program, list[Json]] = {}
        self.segments: list[Json] = []
        """In the order of their tracing."""
        self.uploads: dict[int, Array] = {}
        """The bytes of the constants that the compiler made, by id."""
        self.first_path = 0
        """How many segments had been traced when a walk first reached its end."""
        self._explored: set[Hashable] = set()

    def cover(self, example: Example) -> list[Any]:
        """Trace `example` and its branches. Gives its results' shapes; raises if no walk ends."""
        candidates = self.programs.setdefault(example.program, [])
        origin = dict(zip(_PROGRAM, example.program))
        results, failure = None, None
        waiting: deque[list[int]] = deque([[]])
        tried: set[Hashable] = set()
        for _ in range(_MOST_PATHS):
            guesses = _Guesses(waiting.popleft(), deque(example.answers))
            try:
                found = self._walk(candidates, origin, example.arrivals, guesses)
            except REFUSALS as error:
                failure = failure or error
                waiting.extend(guesses.alternatives(tried, failed=True))
            else:
                results = found if results is None else results
                self.first_path = self.first_path or len(self.segments)
                waiting.extend(guesses.alternatives(tried, failed=False))
            if not waiting:
                break
        if results is None:
            assert failure is not None
            raise failure
        return listed(results)

    def retrace(self, visits: Sequence[Json]) -> None:
        """Trace all that a session's runs went through: see web/executor/run/visits.js."""
        reached: list[tuple[Json, dict[int, int]]] = []
        for visit in visits:
            symbols = {0: 0}
            if "parent" not in visit:
                candidates = self.programs.setdefault(program_of(visit), [])
                origin = {key: visit[key] for key in _PROGRAM}
            else:
                parent, earlier = reached[visit["parent"]]
                origin = {"parent": parent["id"]}
                if "loop" in visit:
                    origin["loop"] = visit["loop"]
                    candidates = parent["requests"][visit["loop"]].setdefault("body", [])
                else:
                    candidates, symbols = parent.setdefault("next", []), dict(earlier)
            arrivals = _each(visit["arrivals"], _with_bytes)
            reached.append((self._enter(candidates, origin, arrivals, symbols)[0], symbols))

    def fall_back(self, segment: int, index: int, sent: list[Any]) -> list[Any]:
        """The results of a node on the CPU."""
        raise UnsupportedError("a saved plan cannot use the CPU fallback")

    def _enter(
        self, candidates: list[Json], origin: Json, arrivals: list[Any], symbols: dict[int, int]
    ) -> tuple[Json, list[Any]]:
        """The first segment that fits, or a new one, and the values of its expressions."""
        for segment in candidates:
            if (sizes := _fit(segment, arrivals, symbols)) is not None:
                return segment, sizes
        candidates.append(segment := self._trace(origin, arrivals, symbols))
        if (sizes := _fit(segment, arrivals, symbols)) is None:
            raise UnsupportedError("a size in this model is too large to compute exactly")
        return segment, sizes

    def _walk(
        self, candidates: list[Json], origin: Json, arrivals: list[Any], guesses: _Guesses
    ) -> list[Any]:
        symbols: dict[int, int] = {0: 0}
        hosted: dict[int, Json] = {}
        in_body = "loop" in origin
        while True:
            segment, sizes = self._enter(candidates, origin, arrivals, symbols)
            hosted.update(zip(segment["slots"], flatten(arrivals)))
            resolve = _resolver(sizes, hosted)
            if "requests" not in segment:
                return _each(segment["results"], resolve)  # type: ignore[no-any-return]
            arrivals = []
            for index, request in enumerate(segment["requests"]):
                body, site = {"parent": segment["id"], "loop": index}, (segment["id"], index)
                if "read" in request:
                    asked = enumerate(_each(request["read"], resolve))
                    answer = [_read(x, guesses, (*site, i), recorded=not in_body) for i, x in asked]
                elif "loop" in request:
                    answer = self._repeat(request, body, _each(request["loop"], resolve), guesses)
                elif "branch" in request:
                    condition, *values = _each(request["branch"], resolve)
                    condition.pop("data", None)
                    inputs = [_read(condition, guesses, site, recorded=False), *values]
                    answer = held(self._walk(request.setdefault("body", []), body, inputs, guesses))
                elif "sequence" in request:
                    answer = [act(request["action"], *_each(request["sequence"], resolve))]
                else:
                    answer = self.fall_back(*site, _each(request["cpu"], resolve))
                arrivals.append(answer)
            candidates = segment.setdefault("next", [])
            origin = {"parent": segment["id"]}

    def _trace(self, origin: Json, arrivals: list[Any], symbols: dict[int, int]) -> Json:
        blobs: list[Array] = []

        def describe(tensor: Json) -> Json:
            described = {
                key: value for key, value in tensor.items() if key in ("type", "dims", "order")
            }
            if "data" in tensor:
                described["blob"] = len(blobs)
                blobs.append(tensor["data"])
            return described | {"gaps": _has_gaps(tensor)}

        known = [symbols.get(symbol, 0) for symbol in range(max(symbols) + 1)]
        request = {**origin, "arrivals": _each(arrivals, describe), "symbols": known, "seed": 0}
        segment, made = self.compiler.trace(request, blobs)
        for constant in segment["constants"]:
            if "blob" in constant:
                self.uploads[constant["id"]] = made[constant["blob"]]
        self.segments.append(segment)
        return segment

    def _repeat(self, request: Json, origin: Json, values: list[Any], guesses: _Guesses) -> Any:
        trips, count = values[0], request["carried"]
        carried, invariant = held(values[2 : 2 + count]), held(values[2 + count :])
        site = (origin["parent"], origin["loop"])

        def step(iteration: int, carried: list[Any], guesses: _Guesses) -> tuple[Any, Any]:
            inputs = [from_array(np.array(iteration, np.int64)), *carried, *invariant]
            _, *results = self._walk(request.setdefault("body", []), origin, inputs, guesses)
            return held(results[:count]), results[count:]

        # A loop that never runs gives values of other kinds, so what follows is traced for both.
        total, most = guesses.choose((_ITERATIONS, 0), site), _LATE_ITERATIONS
        if total and trips and "data" in trips:
            total = most = max(int(_items(trips)[0]), 0)
        slices = [None] * request["scans"]
        for iteration in range(min(total, _ITERATIONS)):
            carried, slices = step(iteration, carried, guesses)
        if total >= _ITERATIONS and (site, most) not in self._explored:
            # A choice by the counter may come late. A body that pins it has no end of segments.
            self._explored.add((site, most))
            later, enough = carried, len(self.segments) + _LATE_SEGMENTS
            with suppress(*REFUSALS):
                for iteration in (*range(_ITERATIONS, min(most - 1, _LATE_ITERATIONS)), most - 1):
                    if len(self.segments) < enough:
                        later, _ = step(iteration, later, _Guesses([], deque()))
        return carried + [x and {"type": x["type"], "dims": [total, *x["dims"]]} for x in slices]


def program_of(origin: Json) -> Program:
    feeds, outputs, keep = (tuple(origin[key]) for key in _PROGRAM)
    return feeds, outputs, keep


def _with_bytes(tensor: Json) -> Json:
    return tensor | {"data": np.array(tensor["data"], np.uint8)} if "data" in tensor else tensor


def from_array(array: Array) -> Json:
    dtype = dtypes.from_numpy(array.dtype)
    described: Json = {"type": dtype.name, "dims": list(array.shape)}
    return described | {"data": dtypes.pack(array)} if dtype.bits else described


def flatten(values: Any) -> list[Json]:
    """The tensors among nested lists of values."""
    if isinstance(values, list):
        return [tensor for value in values for tensor in flatten(value)]
    return [values] if values else []


def _each(value: Any, convert: Callable[[Json], Json]) -> Any:
    if isinstance(value, list):
        return [_each(item, convert) for item in value]
    return value and convert(value)


def _items(tensor: Json) -> Array:
    return dtypes.unpack(tensor["data"], dtypes.BY_NAME[tensor["type"]], tensor["dims"]).ravel()


def _has_gaps(tensor: Json) -> bool:
    is_mask = "data" in tensor and tensor["type"] in MASK_TYPES and len(tensor["dims"]) == 2
    return bool((_items(tensor) != 1).any() if is_mask else tensor.get("gaps"))


def _fit(segment: Json, arrivals: list[Any], symbols: dict[int, int]) -> list[Any] | None:
    """The values of the segment's expressions, if its guards hold for `arrivals`."""
    if segment["accepts"] != signature(arrivals):
        return None
    tensors = flatten(arrivals)
    for symbol, position, source, at in segment["symbols"]:
        tensor = tensors[position]
        if source == "dim":
            symbols[symbol] = tensor["dims"][at]
        elif source == "gaps":
            symbols[symbol] = int(_has_gaps(tensor))
        elif source == "item":
            symbols[symbol] = max(-MAX_EXACT, min(int(_items(tensor)[at]), MAX_EXACT))
        else:
            word = tensor["data"][4 * at : 4 * at + 4].tobytes()
            symbols[symbol] = int.from_bytes(word, "little")
    sizes: list[Any] = []
    for op, *arguments in segment["expressions"]:
        if op == "constant":
            sizes.append(arguments[0])
        elif op == "symbol":
            sizes.append(symbols[arguments[0]])
        else:
            sizes.append(OPERATIONS[op](*(sizes[row] for row in arguments)))
    holds = all(bool(sizes[condition]) == expected for condition, expected in segment["guards"])
    return sizes if holds else None


def _resolver(sizes: list[Any], hosted: dict[int, Json]) -> Callable[[Json], Json]:
    def resolve(leaving: Json) -> Json:
        tensor = {"type": leaving["type"], "dims": [int(sizes[row]) for row in leaving["dims"]]}
        place, id = leaving.get("buffer", ("", 0))[:2]
        if "items" in leaving:
            items = [sizes[row] for row in leaving["items"]]
            tensor["data"] = dtypes.pack(np.array(items).astype(leaving["type"]))
        elif place == "value" and "data" in hosted.get(id, ()):
            tensor["data"] = hosted[id]["data"]
        elif place == "value" and "pile" in hosted.get(id, ()):
            tensor["pile"] = hosted[id]["pile"]
        elif leaving.get("order"):
            tensor["order"] = list(leaving["order"])
        return tensor

    return resolve


def _read(tensor: Json, guesses: _Guesses, site: Hashable, *, recorded: bool) -> Json:
    dtype, count = dtypes.BY_NAME[tensor["type"]], math.prod(tensor["dims"])
    read = {"type": tensor["type"], "dims": tensor["dims"]}
    length = (count * dtype.bits + 7) // 8
    if recorded and length and guesses.answers:
        answer = guesses.answers.popleft()
        if dtype is dtypes.BOOL and count == 1 and guesses.choose((False, True), site):
            guesses.answers.clear()  # The rest belong to the branch that the run took.
            answer = np.array([not answer[0]], np.uint8)
        if length <= answer.size < length + 4:
            return read | {"data": answer[:length]}
    if "data" in tensor:
        return read | {"data": tensor["data"]}
    if dtype is dtypes.BOOL:
        value = guesses.choose((True, False), site)
    else:
        value = guesses.choose(_INTEGER_GUESSES) if dtype.is_integer else 1
    if not dtype.native:
        return read | {"data": np.zeros(length, np.uint8)}
    return read | {"data": dtypes.pack(np.full(count, value, dtype.numpy))}
