"""`generate` on the decoders that optimum exports."""

import numpy as np
import onnx
import pytest

import onnxide
from onnxide_bench.models.oracle import Oracle
from tests.exports.catalogue import OPTIMUM, PUBLISHED
from tests.exports.decoding import empty_cache, past_of, token_feeds
from tests.exports.inputs import encoder_feeds, heard
from tests.exports.running import url_of
from tests.exports.seq2seq import at_the_start, carried, step_feeds

pytestmark = pytest.mark.models

_DECODERS = ("qwen3", "t5", "bart", "whisper", "vit-gpt2", "t5-small", "whisper-base")
PROMPT, COUNT = [1, 9, 40, 17], 6
NEAR_TIE = {"fp16": 0.01, "q4f16": 0.01, "q8": 0.05}
"""As a share of the largest logit. In these the oracle rounds its activations."""


async def written(url, prompt, count, feeds):
    async with await onnxide.load(url, cpu_fallback=False, precision="float32") as session:
        return [x async for x in onnxide.generate(session, prompt, max_tokens=count, feeds=feeds)]


def _alone(model, steps):
    oracle, cache, start = Oracle(model), empty_cache(model, 1, 0), 0
    for ids in steps:
        feeds = token_feeds(model, 1, start, len(ids)) | {"input_ids": np.array([ids])}
        outputs = oracle.run(feeds | cache)
        yield outputs.pop("logits")[0, -1]
        cache = {past_of(name, cache): value for name, value in outputs.items()}
        start += len(ids)


def _after_an_encoder(model, steps, told):
    oracle, state = Oracle(model), at_the_start(model, told)
    for step, ids in enumerate(steps):
        outputs = oracle.run(step_feeds([ids], not step) | state)
        yield outputs["logits"][0, -1]
        state |= carried(outputs, not step)


@pytest.mark.parametrize(
    "export", [x for x in (*OPTIMUM, *PUBLISHED) if x.architecture in _DECODERS], ids=str
)
def test_greedy_tokens_are_the_oracles(gpu, export):
    if refusal := export.refusal():
        pytest.skip(f"the tools cannot make it: {refusal}")
    model, told = onnx.load(export.path()), {}
    if (path := export.folder / "encoder.onnx").exists():
        feeds = encoder_feeds(onnx.load(path), 1, 7)
        told = heard(model, feeds, Oracle(path).run(feeds))
    given = {name: x for name, x in told.items() if name == "encoder_hidden_states"}
    tokens = gpu.call(written, url_of(gpu, export.path()), PROMPT, COUNT, given)
    assert len(tokens) == COUNT
    steps = [PROMPT, *([token] for token in tokens[:-1])]
    history = _after_an_encoder(model, steps, told) if told else _alone(model, steps)
    for token, logits in zip(tokens, history, strict=True):
        slack = NEAR_TIE.get(export.variant, 0) * np.abs(logits).max()
        assert logits[token] >= logits.max() - slack
