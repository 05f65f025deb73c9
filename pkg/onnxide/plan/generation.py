"""The runs that `generate` makes, so that the saved plan of a decoder covers them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from onnxide.compiler.generation.decoder import Decoder
from onnxide.compiler.generation.programs import LOGITS, SAMPLER_INPUTS, SAMPLER_OUTPUTS
from onnxide.errors import REFUSALS
from onnxide.kernels.reduce.sample import SETTINGS_WORDS
from onnxide.onnx_io import ir
from onnxide.plan import examples
from onnxide.plan.dry_run import Example, Json, Rehearsal, from_array

_CONVERSATIONS = ((5, 1, 1, 7), (1, 1, 3))
"""The tokens of each run: a prompt, steps, and a later turn. Sizes of 1 can need other traces."""
_ENCODED = 11
"""A length for what is fed from elsewhere, unlike those of the text."""


def cover_generation(rehearsal: Rehearsal) -> bool:
    """Gives whether the plan can now generate."""
    decoder, graph = rehearsal.compiler.decoder, rehearsal.compiler.model.graph
    if decoder is None:
        return False
    works = False
    long = [(decoder.short + 1, 1, 1, 7)] if decoder.short else []
    for counts in (*_CONVERSATIONS, *long):
        with suppress(*REFUSALS):  # If it cannot generate so, `generate` will say why.
            _converse(rehearsal, decoder, graph, counts)
            works = True
    return works


def _converse(
    rehearsal: Rehearsal, decoder: Decoder, graph: ir.Graph, counts: tuple[int, ...]
) -> None:
    inputs = [x for x in graph.inputs if x.name not in graph.constants and not x.optional]
    outputs = (LOGITS, *(state.output for state in decoder.states))
    program = (tuple(info.name for info in inputs), outputs, outputs)
    held: dict[str, Json] = {}
    for state in decoder.states:
        info = next(info for info in inputs if info.name == state.input)
        guessed = examples.declared(info, 1, 0)
        dims = [b if a is None else a for a, b in zip(state.dims or (), guessed["dims"])]
        held[state.input] = guessed | {"dims": dims, "order": state.order and list(state.order)}
    start = 0
    for count in counts:
        if decoder.single is not None and start >= decoder.single:
            count = 1
        arrivals = [held.get(x.name) or _fed(x, decoder, start, start + count) for x in inputs]
        logits, *results = rehearsal.cover(Example(program, arrivals))
        for state, result in zip(decoder.states, results, strict=True):
            held[state.input] = result if all(result["dims"]) else held[state.input]
        start += count if decoder.states else 0
        words = [SETTINGS_WORDS, -(-logits["dims"][0] // 32)]
        fed = [logits, *({"type": "uint32", "dims": [size]} for size in words)]
        names = tuple(info.name for info in SAMPLER_INPUTS)
        rehearsal.cover(Example((names, SAMPLER_OUTPUTS, SAMPLER_OUTPUTS[1:]), fed))


def _fed(info: ir.ValueInfo, decoder: Decoder, start: int, end: int) -> Any:
    """As web/generate/decoder.js makes it."""
    role = decoder.roles.get(info.name, "")
    single = {"cached": start > 0, "one": 1, "past length": start, "total length": end}
    single["last position"] = end - 1
    if role in single:
        described = examples.declared(info, 1, 1)
        return from_array(np.full(described["dims"], single[role], described["type"]))
    if role not in ("ids", "positions", "embeddings", "mask"):
        return examples.declared(info, 1, _ENCODED)
    tensor = examples.declared(info, 1, 1)
    axis = 1 if role == "embeddings" else -1
    if info.shape and not isinstance(info.shape[axis], int):
        tensor["dims"][axis] = end if role == "mask" else end - start
    return tensor
