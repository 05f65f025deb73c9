"""A prompt and then steps with a kept cache, for any decoder, against the oracle."""

import copy

import numpy as np
from onnx import helper

import onnxide
from onnxide_bench.models.oracle import Oracle
from tests.exports.oracle import for_the_oracle, is_tied, show_routers

SIZES = [(1, 5), (2, 19)]
"""The batch, and the length of the prompt."""
STEPS = 5


def past_of(present, feeds):
    names = (present.replace("present", past) for past in ("past_key_values", "past"))
    return next(name for name in names if name in feeds)


def token_feeds(model, batch, start, count):
    """All that a step is fed but the cache."""
    total = start + count
    feeds = {
        "input_ids": np.random.default_rng(start).integers(3, 100, (batch, count)),
        "attention_mask": np.ones((batch, total), np.int64),
    }
    for value in model.graph.input:
        if value.name == "position_ids":
            streams = (3,) * (len(value.type.tensor_type.shape.dim) - 2)
            feeds[value.name] = np.tile(np.arange(start, total), (*streams, batch, 1))
    return feeds


def empty_cache(model, batch, head_size):
    """States are zeros. A cache has no length, unless window-sized: then it has some slack."""
    lengths = {}
    for node in model.graph.node:
        attributes = {each.name: each.i for each in node.attribute}
        if attributes.get("sliding_window_cache"):
            lengths |= dict.fromkeys(node.input[3:5], attributes["local_window_size"] + batch - 1)
    cache = {}
    for value in model.graph.input:
        if value.name.startswith("past"):
            tensor, free = value.type.tensor_type, (batch, 0, lengths.get(value.name, 0), head_size)
            shape = [dim.dim_value or size for dim, size in zip(tensor.shape.dim, free)]
            cache[value.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return cache


async def with_kept_caches(model, conversations):
    """For each step of each, the logits and how many traces and pipelines it made."""
    histories = []
    async with await onnxide.load(model, cpu_fallback=False) as session:
        kept = [output.name for output in session.outputs if output.name != "logits"]
        for cache, steps in conversations:
            histories.append([])
            for feeds in steps:
                before = session._traces + session.device._counters()["pipelines"]
                outputs = await session.run(feeds | cache, keep=kept)
                made = session._traces + session.device._counters()["pipelines"] - before
                histories[-1].append((outputs["logits"], made))
                cache = {past_of(name, cache): outputs[name] for name in kept}
    return histories


def check_decoder(gpu, model, source, head_size, agreement, sizes=SIZES):
    """`source` is what onnxide loads: the ModelProto `model` itself, or its file's URL."""
    conversations = []
    for batch, length in sizes:
        spans = [(0, length), *((length + step, 1) for step in range(STEPS))]
        steps = [token_feeds(model, batch, *span) for span in spans]
        conversations.append((empty_cache(model, batch, head_size), steps))
    shown = copy.deepcopy(model)
    routers, oracle = show_routers(shown), Oracle(for_the_oracle(shown))
    histories = gpu.call(with_kept_caches, source, conversations)
    for size, (cache, steps), history in zip(sizes, conversations, histories, strict=True):
        for step, (feeds, (logits, _)) in enumerate(zip(steps, history, strict=True)):
            expected = oracle.run(feeds | cache)
            wanted, clear = expected.pop("logits"), np.ones(logits.shape[:2], bool)
            for name, count in routers.items():
                clear &= ~is_tied(expected.pop(name), count).reshape(clear.shape)
            assert logits.shape == wanted.shape
            agreement(logits[clear], wanted[clear], f"logits of step {step} at size {size}")
            cache = {past_of(name, cache): value for name, value in expected.items()}
        made = [count for _, count in history]
        assert not any(made[2:]), f"the steps at size {size} traced or compiled: {made}"
