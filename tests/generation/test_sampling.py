"""What is drawn, against the distribution that the options describe."""

import numpy as np
import pytest

import onnxide
from tests.generation.decoders import constant

VOCABULARY = 2500


def spread_logits():
    """A few likely tokens, two of them equal, over a long tail that holds a share too."""
    logits = np.random.default_rng(0).normal(-6, 1, VOCABULARY)
    logits[[2499, 7, 1200, 512, 33, 0]] = [2, 1.5, 1, 1, 0, -0.5]
    logits[100:200] = -np.inf
    return np.float32(logits)


def intended(logits, temperature, top_k=None, top_p=1):
    order = np.argsort(-logits, stable=True)[:top_k]
    weights = np.exp((np.float64(logits[order]) - logits.max()) / temperature)
    weights[np.cumsum(weights) - weights >= top_p * weights.sum()] = 0
    chances = np.zeros(len(logits))
    chances[order] = weights / weights.sum()
    return chances


async def drawn(model, prompt, *runs):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return [[x async for x in onnxide.generate(session, prompt, **run)] for run in runs]


@pytest.mark.parametrize("count", [150, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1},
        {"temperature": 2, "top_k": 3},
        {"temperature": 0.8, "top_p": 0.7},
        {"temperature": 1.5, "top_k": 5, "top_p": 0.75},
        {"temperature": 3, "top_k": 700, "top_p": 0.1},
    ],
    ids=str,
)
def test_frequencies_fit(gpu, options, count):
    logits = spread_logits()
    (tokens,) = gpu.call(drawn, constant(logits), [1], options | {"max_tokens": count, "seed": 1})
    chances, counts = intended(logits, **options), np.bincount(tokens, minlength=VOCABULARY)
    assert chances[tokens].min() > 0
    # Pearson's test on classes of about an eighth each, by rank. It allows five deviations.
    order = np.argsort(-chances, stable=True)
    classes = np.minimum((np.cumsum(chances[order]) - chances[order]) * 8, 7).astype(int)
    expected, found = (np.bincount(classes, x[order]) for x in (chances * count, counts))
    some = expected > 0
    freedom = some.sum() - 1
    assert freedom > 0
    assert ((found - expected)[some] ** 2 / expected[some]).sum() < freedom + 5 * (
        2 * freedom
    ) ** 0.5


def test_seeds_and_extremes(gpu):
    warm = {"max_tokens": 12, "temperature": 1}
    runs = [{"seed": 5}, {"seed": 5}, {"seed": 5 + 2**32}, {}, {}]
    runs += [{"top_k": 1}, {"top_p": 0}, {"temperature": 1e-9}, {"temperature": 0}]
    texts = gpu.call(drawn, constant(spread_logits()), [1], *(warm | run for run in runs))
    assert texts[0] == texts[1]
    assert len({tuple(text) for text in texts[1:5]}) == 4
    assert texts[5:] == [[2499] * 12] * 4


def test_the_penalty_counts_the_prompt_and_tokens_still_on_the_gpu(gpu):
    logits, prompt, penalty = spread_logits() - 0.25, [7, 40], 30.0
    text = list(prompt)
    for _ in range(8):
        scores = logits.copy()
        scores[text] = np.where(logits[text] < 0, logits[text] * penalty, logits[text] / penalty)
        text.append(int(scores.argmax()))
    options = {"max_tokens": 8, "repetition_penalty": penalty}
    assert gpu.call(drawn, constant(logits), prompt, options) == [text[2:]]
