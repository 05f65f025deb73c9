"""Each architecture in small, against onnxruntime."""

import numpy as np
import pytest

from onnxide_bench.models.agreement import Cosine, Within
from onnxide_bench.models.feeds import next_step, pictures, sentences
from onnxide_bench.models.oracle import Oracle
from tests.models import runs, tiny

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
    assert not any(counts["traces"] for _, counts in history[2:])


def check_plan_and_pipelines_are_reused(gpu, name, past, steps):
    build, first_feeds, agreement = DECODERS[name]
    feeds, random = first_feeds([1], layers=1), np.random.default_rng(0)
    for key, empty in feeds.items():
        if key.startswith("past"):
            shape = (*empty.shape[:2], past, empty.shape[3])
            feeds[key] = random.standard_normal(shape).astype(empty.dtype)
    feeds["attention_mask"] = np.ones((1, past + 1), np.int64)
    if "position_ids" in feeds:
        feeds["position_ids"] += past
    history = decode_and_check(gpu, build(layers=1), feeds, steps, agreement, fresh=True)
    assert sum(counts["traces"] for _, counts in history) <= 2
    assert sum(counts["pipelines"] for _, counts in history[2:]) == 0
    # Only the logits come back, and a word or so of status.
    logits, _ = history[0]
    assert max(counts["readback_bytes"] for _, counts in history) <= logits.nbytes + 256
    return history


@pytest.mark.parametrize("name", ["llama", "llama_4bit"])
def test_a_kept_cache_stays_in_its_buffer(gpu, name):
    """A cache that moved would need new bind groups, however its extents are named."""
    history = check_plan_and_pipelines_are_reused(gpu, name, past=3, steps=5)
    assert [counts["bind_groups"] + counts["buffers"] for _, counts in history[2:]] == [0, 0, 0]


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
def test_decoding_past_the_length_at_which_attention_splits_its_keys(gpu, kernels):
    history = check_plan_and_pipelines_are_reused(gpu, "llama", past=500, steps=24)
    assert history[-1][1]["dispatches"] > history[2][1]["dispatches"]


@pytest.mark.models
@pytest.mark.parametrize("name", ["llama", "llama_4bit"])
def test_decoding_2048_tokens_from_an_empty_cache(gpu, name):
    check_plan_and_pipelines_are_reused(gpu, name, past=0, steps=2048)
