"""`generate` on decoders from the real exporters, and on published weights."""

import json

import numpy as np
import onnx
import pytest

import onnxide
from onnxide_bench.models.catalogue import MODELS
from onnxide_bench.models.feeds import CAPITAL_QUESTION
from onnxide_bench.models.oracle import Oracle
from tests.exports.catalogue import GENAI
from tests.exports.decoding import empty_cache, past_of, token_feeds
from tests.exports.oracle import for_the_oracle

pytestmark = pytest.mark.models


async def written(url, prompt, runs):
    async with await onnxide.load(url, cpu_fallback=False, precision="float32") as session:
        return [[x async for x in onnxide.generate(session, prompt, **run)] for run in runs]


@pytest.mark.parametrize("export", GENAI, ids=str)
def test_greedy_tokens_are_the_oracles(gpu, export):
    if refusal := export.refusal():
        pytest.skip(f"the builder cannot make it: {refusal}")
    model, prompt = onnx.load(export.path()), list(range(3, 60, 3))
    settings = json.loads((export.folder / "genai_config.json").read_text(encoding="utf-8"))
    runs = [{"max_tokens": 5}, {"max_tokens": 5, "chunk_size": 7}]
    oracle = Oracle(for_the_oracle(model))
    for tokens in gpu.call(written, f"{gpu.url(export.folder)}/model.onnx", prompt, runs):
        cache = empty_cache(model, 1, settings["model"]["decoder"]["head_size"])
        start, ids = 0, prompt
        for token in tokens:
            feeds = token_feeds(model, 1, start, len(ids)) | {"input_ids": np.array([ids])}
            outputs = oracle.run(feeds | cache)
            logits = outputs.pop("logits")[0, -1]
            # The oracle rounds a float16 model at every node, so a near tie may go either way.
            slack = 0.01 * np.abs(logits).max() if logits.dtype == np.float16 else 0
            assert logits[token] >= logits.max() - slack
            cache = {past_of(name, cache): value for name, value in outputs.items()}
            start, ids = start + len(ids), [token]


def test_smollm2_knows_the_capital_of_france(gpu):
    url = f"{gpu.url(MODELS['smollm2-4bit'].path().parent)}/model.onnx"
    (tokens,) = gpu.call(written, url, CAPITAL_QUESTION, [{"max_tokens": 20, "stop": 2}])
    assert tokens == [504, 3575, 282, 4649, 314, 7042, 30]  # The capital of France is Paris.
