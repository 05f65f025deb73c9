"""Each architecture in small, against onnxruntime."""

import numpy as np
import pytest

from tests.models import runs, tiny
from tests.models.agreement import Cosine, Within
from tests.models.feeds import next_step, pictures, sentences
from tests.models.oracle import Oracle

FLOAT32 = Within(1e-4)
# The oracle rounds the activations of a 4-bit product to 8 bits; onnxide does not.
FOUR_BIT = Cosine(0.998)

DECODERS = {
    "llama": (tiny.llama, tiny.llama_feeds, FLOAT32),
    "llama_4bit": (tiny.llama_4bit, tiny.llama_4bit_feeds, FOUR_BIT),
    "switching": (tiny.switching_decoder, tiny.switching_feeds, FLOAT32),
}


def check_each(gpu, model, feed_sets, agreement=FLOAT32):
    oracle = Oracle(model)
    results = gpu.call(runs.run_each, model, feed_sets)
    for feeds, (outputs, _) in zip(feed_sets, results, strict=True):
        agreement.check(outputs, oracle.run(feeds))
    return [counts for _, counts in results]


def test_bert_at_many_sizes_with_padding(gpu):
    sizes = [(1, 13, None), (1, 17, None), (3, 9, [9, 2, 5]), (1, 1, None), (2, 131, [131, 64])]
    counts = check_each(gpu, tiny.bert(), [sentences(*size, vocabulary=300) for size in sizes])
    assert counts[1]["traces"] == counts[1]["pipelines"] == 0


@pytest.mark.parametrize(
    "model",
    [tiny.resnet(dynamo=True), tiny.resnet(dynamo=False), tiny.mobilenet(), tiny.vit()],
    ids=["resnet", "resnet_legacy", "mobilenet", "vit"],
)
def test_vision_models_at_two_sizes(gpu, model):
    check_each(gpu, model, [pictures(height=56, width=56), pictures(batch=2, height=43, width=85)])


@pytest.mark.parametrize("name", DECODERS)
def test_decoder_with_its_cache_on_the_host(gpu, name):
    build, first_feeds, agreement = DECODERS[name]
    model, feed_sets = build(), [first_feeds()]
    for token in (11, 250):
        feed_sets.append(next_step(feed_sets[-1], Oracle(model).run(feed_sets[-1]), token))
    check_each(gpu, model, feed_sets, agreement)


def test_llama_batch_with_left_padding_after_a_cache(gpu):
    random = np.random.default_rng(0)
    feeds = {
        name: random.standard_normal((2, array.shape[1], 4, array.shape[3]), np.float32)
        for name, array in tiny.llama_feeds().items()
        if name.startswith("past")
    }
    feeds["input_ids"] = random.integers(0, 300, (2, 3))
    feeds["attention_mask"] = np.array([[1] * 7, [0, 0, 1, 1, 1, 1, 1]])
    feeds["position_ids"] = np.array([[4, 5, 6], [2, 3, 4]])
    check_each(gpu, tiny.llama(), [feeds])


def decode_and_check(gpu, model, feeds, steps, agreement, fresh=False):
    forced = np.random.default_rng(0).integers(0, 300, steps).tolist()
    history = gpu.call(runs.decode, model, feeds, steps, forced, fresh)
    for step, expected in enumerate(Oracle(model).decode(feeds, steps, forced)):
        agreement(history[step][0], expected, f"logits of step {step}")
    return history


@pytest.mark.parametrize("name", DECODERS)
def test_decoder_with_its_cache_kept(gpu, name):
    build, first_feeds, agreement = DECODERS[name]
    history = decode_and_check(gpu, build(), first_feeds(), 12, agreement)
    # The branch for the prompt appends to nothing, so its cache takes a step to change layout.
    settled = 3 if name == "switching" else 2
    assert not any(counts["traces"] for _, counts in history[settled:])


@pytest.mark.parametrize("name", ["llama", pytest.param("llama_4bit", marks=pytest.mark.models)])
def test_decoding_2048_tokens_reuses_its_plan_and_pipelines(gpu, name):
    build, first_feeds, agreement = DECODERS[name]
    feeds = first_feeds([1], layers=1)
    history = decode_and_check(gpu, build(layers=1), feeds, 2048, agreement, fresh=True)
    assert sum(counts["traces"] for _, counts in history) <= 2
    assert sum(counts["pipelines"] for _, counts in history[2:]) == 0
    # Only the logits come back, and a word or so of status.
    logits, _ = history[0]
    assert max(counts["readback_bytes"] for _, counts in history) <= logits.nbytes + 256
