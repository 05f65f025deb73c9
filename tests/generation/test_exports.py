"""`generate` on decoders from the real exporters, and on published weights."""

import json

import numpy as np
import onnx
import pytest

import onnxide
from onnxide.compiler.generation.decoder import read_decoder
from onnxide.onnx_io.read import read_model
from onnxide_bench.models.catalogue import MODELS
from onnxide_bench.models.feeds import CAPITAL_QUESTION
from onnxide_bench.models.oracle import Oracle
from tests.exports.catalogue import GENAI, OPTIMUM, PUBLISHED
from tests.exports.conftest import _exported  # noqa: F401
from tests.exports.decoding import empty_cache, past_of, token_feeds
from tests.exports.oracle import for_the_oracle
from tests.exports.seq2seq import step_feeds
from tests.rig.models import random_array

pytestmark = pytest.mark.models

_WRITERS = ("t5", "bart", "whisper", "qwen3", "vit-gpt2", "t5-small", "whisper-base")
DECODERS = [*GENAI, *(x for x in (*OPTIMUM, *PUBLISHED) if x.architecture in _WRITERS)]


async def written(url, prompt, runs):
    async with await onnxide.load(url, cpu_fallback=False, precision="float32") as session:
        return [[x async for x in onnxide.generate(session, prompt, **run)] for run in runs]


def assert_likeliest(token, logits, export):
    # The oracle rounds float16 and 8-bit models at every node, so a near tie may go either way.
    is_rounded = logits.dtype == np.float16 or export.variant in ("fp16", "q4f16", "q8")
    assert logits[token] >= logits.max() - 0.01 * np.abs(logits).max() * is_rounded


@pytest.mark.usefixtures("_exported")
@pytest.mark.parametrize("export", DECODERS, ids=str)
def test_greedy_tokens_are_the_oracles(gpu, export):
    if refusal := export.refusal():
        pytest.skip(f"the tools cannot make it: {refusal}")
    model, prompt = onnx.load(export.path()), list(range(3, 60, 3))
    shapes = {x.name: x.type.tensor_type.shape.dim for x in model.graph.input}
    heard, head_size = {}, 0
    if "encoder_hidden_states" in shapes:
        width = shapes["encoder_hidden_states"][2].dim_value
        heard["encoder_hidden_states"] = random_array((1, 9, width))
    if (settings := export.folder / "genai_config.json").exists():
        head_size = json.loads(settings.read_bytes())["model"]["decoder"]["head_size"]
    runs = [{"max_tokens": 5, "feeds": heard, "chunk_size": size} for size in (None, 7)]
    decoder = read_decoder(read_model(model).graph)
    # The builder's graph for float16 on a CPU cannot take several tokens after a past.
    assert decoder.single == (1 if export.variant == "cpu-fp16" else None)
    oracle = Oracle(for_the_oracle(model))
    texts = gpu.call(written, f"{gpu.url(export.folder)}/model.onnx", prompt, runs)
    for run, tokens in zip(runs, texts, strict=True):
        assert len(tokens) == 5
        # An 8-bit model scales its activations by all that a run holds, so it needs the same runs.
        size = (export.variant == "q8" and run["chunk_size"]) or len(prompt)
        *early, last = [prompt[i : i + size] for i in range(0, len(prompt), size)]
        fed = [*early, last, *([token] for token in tokens[:-1])]
        state, start = empty_cache(model, 1, head_size) | heard, 0
        for ids, token in zip(fed, [None] * len(early) + tokens, strict=True):
            feeds = token_feeds(model, 1, start, len(ids)) | step_feeds([ids], not start)
            feeds["encoder_attention_mask"] = np.ones((1, 9), np.int64)
            outputs = oracle.run({k: x for k, x in (feeds | state).items() if k in shapes})
            if token is not None:
                assert_likeliest(token, outputs["logits"][0, -1], export)
            fresh = [name for name in outputs if not (start and ".encoder." in name)]
            state |= {past_of(name, state): outputs[name] for name in fresh if "present" in name}
            start += len(ids)


def test_smollm2_knows_the_capital_of_france(gpu):
    url = f"{gpu.url(MODELS['smollm2-4bit'].path().parent)}/model.onnx"
    (tokens,) = gpu.call(written, url, CAPITAL_QUESTION, [{"max_tokens": 20, "stop": 2}])
    assert tokens == [504, 3575, 282, 4649, 314, 7042, 30]  # The capital of France is Paris.
