"""optimum's merged decoders, which switch on `use_cache_branch` and attend to an encoder."""

import numpy as np
import onnx

import onnxide
from onnxide_bench.models.oracle import Oracle
from tests.exports.decoding import STEPS, empty_cache
from tests.exports.running import url_of


def step_feeds(ids, first):
    return {"input_ids": np.asarray(ids, np.int64), "use_cache_branch": np.array([not first])}


def carried(outputs, first):
    """The past for the next step. Only the first step gives the encoder's keys and values."""
    names = [x for x in outputs if x.startswith("present") and (first or ".encoder." not in x)]
    return {name.replace("present", "past_key_values"): outputs[name] for name in names}


def at_the_start(model, heard):
    """`heard`, what the decoder is told of the encoder, with an empty past."""
    return heard | empty_cache(model, len(heard["encoder_hidden_states"]), 0)


async def with_kept_caches(model, conversations):
    """For each step of each, the logits and how many traces and pipelines it made."""
    histories = []
    async with await onnxide.load(model, cpu_fallback=False) as session:
        kept = [output.name for output in session.outputs if output.name != "logits"]
        for state, steps in conversations:
            histories.append([])
            for step, feeds in enumerate(steps):
                before = session._traces + session.device._counters()["pipelines"]
                outputs = await session.run(feeds | state, keep=kept)
                made = session._traces + session.device._counters()["pipelines"] - before
                histories[-1].append((outputs["logits"], made))
                state = state | carried(outputs, not step)
    return histories


def check_merged_decoder(gpu, path, heard_sets, agreement):
    """A prompt and then steps, once for each output of the encoder."""
    model, random, conversations = onnx.load(path), np.random.default_rng(0), []
    for heard, prompt in zip(heard_sets, (1, 4), strict=True):
        batch, lengths = len(heard["encoder_hidden_states"]), [prompt] + [1] * STEPS
        steps = [
            step_feeds(random.integers(3, 100, (batch, n)), not i) for i, n in enumerate(lengths)
        ]
        conversations.append((at_the_start(model, heard), steps))
    oracle = Oracle(model)
    histories = gpu.call(with_kept_caches, url_of(gpu, path), conversations)
    for size, ((state, steps), history) in enumerate(zip(conversations, histories, strict=True)):
        for step, (feeds, (logits, _)) in enumerate(zip(steps, history, strict=True)):
            expected = oracle.run(feeds | state)
            agreement(logits, expected["logits"], f"logits of step {step} at size {size}")
            state = state | carried(expected, not step)
        made = [count for _, count in history]
        assert not any(made[2:]), f"the steps at size {size} traced or compiled: {made}"
