"""The run that a model's user will most likely make, traced before it comes, for its shaders.

A guess has a compiler of its own, so whatever it does or fails to do leaves no mark on a session.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from onnxide.compiler.compiler import Compiler
from onnxide.compiler.generation.programs import LOGITS, SAMPLER_INPUTS, SAMPLER_OUTPUTS
from onnxide.compiler.segment import Json
from onnxide.dtypes import Array
from onnxide.ir.context import Options
from onnxide.onnx_io.ir import Model, ValueInfo

_LENGTH, _SIDE, _SAMPLES = 32, 128, 16_000
"""Stand-ins for the length of a text, the side of a picture, and the length of a sound."""
_PHOTO_SIDE = 224
"""A model that leaves even its colours free often has position embeddings for this side alone."""


class Guess:
    def __init__(
        self, model: Model, options: Options, sizes: Mapping[str, int], decoding: str
    ) -> None:
        """`sizes` are those of free dimensions, where the caller knows them. `decoding` says how a
        decoder is run: by "generate", or by runs whose cache is "kept" or goes to the "host"."""
        self._sizes = sizes
        self._compiler = Compiler(model, replace(options, cpu_fallback=False), defer=True)
        self._inputs = [x for x in model.graph.inputs if x.name not in model.graph.constants]
        self._outputs = [*dict.fromkeys(x.name for x in model.graph.outputs)]
        self.is_sure = True
        """Whether nothing had to be made up. The run can then differ only in its outputs."""
        self._knows_variants = True
        """Whether the sizes are likely enough to compile the variants that they choose."""
        self._traced: tuple[Json, list[Array]] | None = None
        decoder = self._compiler.decoder
        if decoder and decoder.states:
            self._requests = self._decoding_step(decoding)
        else:
            self._requests = [self._request([*map(self._arrival, self._inputs)], self._outputs, [])]

    def shaders(self) -> list[Json]:
        """In the order to compile them. It raises whatever such a run would."""
        known: dict[int, Json] = {}
        steps: list[Json] = []
        for request in self._requests:
            with np.errstate(all="ignore"):
                self._traced = self._compiler.trace(request)
                segments = [self._traced[0], *self._with_cache(request, self._traced[0])]
            for segment in segments:
                known |= segment["shaders"]
                steps += [x for part in ("setup", "main") for x in segment[part]["steps"]]
        wanted = [x for x in steps if "shader" in x and (self._knows_variants or not x["lazy"])]
        # The longest go first, so that the last ends soonest; in a bet, what any sizes need does.
        wanted.sort(
            key=lambda x: (x["lazy"] and not self.is_sure, -len(known[x["shader"]]["code"]))
        )
        labels = {step["shader"]: step["label"] for step in wanted}
        return [known[shader] | {"label": label} for shader, label in labels.items()]

    def answer(self, request: Json, compiler: Compiler) -> tuple[Json, list[Array]] | None:
        """If a `compiler`'s first request is the one guessed, leave it as if it had traced that."""
        if not self._traced or any(request.get(k) != v for k, v in self._requests[0].items()):
            return None
        compiler.take_over(self._compiler)
        return self._traced

    def _with_cache(self, request: Json, segment: Json) -> Iterator[Json]:
        """What follows, if a merged decoder has stopped to read whether it has a cache."""
        decoder, arrivals = self._compiler.decoder, request["arrivals"]
        read = [each.get("read") for each in segment.get("requests", ())]
        if not (decoder and decoder.states and len(read) == 1 and len(read[0] or ()) == 1):
            return
        for name, flag, slot in zip(request["feeds"], arrivals, segment["slots"]):
            if decoder.roles.get(name) == "cached" and read[0][0].get("buffer") == ["value", slot]:
                symbols = {
                    symbol: arrivals[tensor]["dims"][axis] if source == "dim" else 0
                    for symbol, tensor, source, axis in segment["symbols"]
                }
                answer = {"symbols": symbols, "arrivals": [[flag | {"blob": 0}]]}
                true = np.ones(1, np.uint8)
                yield self._compiler.trace({"parent": segment["id"], **answer}, [true])[0]

    def _request(self, arrivals: list[Json], outputs: list[str], keep: list[str]) -> Json:
        feeds = [x.name for x in self._inputs]
        return {"feeds": feeds, "arrivals": arrivals, "outputs": outputs, "keep": keep}

    def _arrival(self, info: ValueInfo) -> Json:
        if info.dtype is None or info.shape is None or info.sequence:
            raise ValueError(f"the model does not say what {info.name!r} is like")
        self.is_sure &= not info.optional
        dims = [
            self._sizes.get(size, size) if isinstance(size, str) else size for size in info.shape
        ]
        free = [axis for axis, size in enumerate(dims) if isinstance(size, str)]
        named = [axis for axis in free if "batch" in str(dims[axis]).lower()]
        batch = named or ([0] if len(dims) > 1 else [])
        lengths = [axis for axis in free if axis not in batch]
        length = _SIDE if len(lengths) > 1 else _LENGTH
        if info.dtype.is_float and lengths == [len(dims) - 1]:
            length = _SAMPLES
        if info.colour_axis is not None:
            length = _PHOTO_SIDE
        for axis in free:
            dims[axis] = 3 if axis == info.colour_axis else length if axis in lengths else 1
        self.is_sure &= not free
        self._knows_variants &= not lengths
        return {"type": info.dtype.name, "dims": dims}

    def _decoding_step(self, decoding: str) -> list[Json]:
        """One token after a short text. A prompt's length is anyone's guess, but this will come."""
        decoder = self._compiler.decoder
        assert decoder is not None
        states = {state.input: state for state in decoder.states}
        arrivals = []
        for info in self._inputs:
            arrivals.append(arrival := self._arrival(info))
            role, state = decoder.roles.get(info.name), states.get(info.name)
            declared = zip(info.shape or (), arrival["dims"])
            if state and state.dims:
                arrival["dims"] = [size or _LENGTH for size in state.dims]
                if state.order and decoding != "host":
                    # Axes fixed at 1 go before the growing one. Only `generate` fixes the batch.
                    shape = state.dims if decoding == "generate" else info.shape or ()
                    ranks = [(a != 1, b != 0) for a, b in zip(shape, state.dims)]
                    arrival["order"] = sorted(range(len(ranks)), key=ranks.__getitem__)
            elif role and role != "other mask":
                arrival["dims"] = [n if n == given else 1 for given, n in declared]
                if role == "mask" and info.shape and isinstance(info.shape[1], str):
                    arrival["dims"][1] = _LENGTH + 1
        self.is_sure, self._knows_variants = False, True
        presents = [state.output for state in decoder.states]
        if decoding != "generate":
            return [self._request(arrivals, self._outputs, presents if decoding == "kept" else [])]
        step = self._request(arrivals, [LOGITS, *presents], [LOGITS, *presents])
        return [step, _sampling(decoder.vocabulary or _SAMPLES)]


def _sampling(vocabulary: int) -> Json:
    sizes: dict[int | str, int] = {"vocabulary": vocabulary, "words": math.ceil(vocabulary / 32)}
    return {
        "feeds": [x.name for x in SAMPLER_INPUTS],
        "arrivals": [
            {"type": x.dtype and x.dtype.name, "dims": [sizes.get(n, n) for n in x.shape or ()]}
            for x in SAMPLER_INPUTS
        ],
        "outputs": [*SAMPLER_OUTPUTS],
        "keep": [*SAMPLER_OUTPUTS[1:]],
    }
