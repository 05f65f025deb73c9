"""Realistic, seeded inputs. Needs only NumPy."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]

# "The quick brown fox jumps over the lazy dog, while a small cat sleeps in the warm sun."
_BERT_WORDS = [1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1010]
_BERT_WORDS += [2096, 1037, 2235, 4937, 25126, 1999, 1996, 4010, 3103, 1012]

# SmolLM2's chat template around "What is the capital of France?"
CAPITAL_QUESTION = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198]

# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]

PHONEMES = [
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps.",
    "həlˈoʊ wˈɜːld, ðɪs ɪz ɐ sˈɛkənd sˈɛntəns.",
    "hˈaʊ kʊd aɪ nˈoʊ?",
]


def sentences(
    batch: int = 1, length: int = 32, lengths: Sequence[int] | None = None, vocabulary: int = 30522
) -> Feeds:
    """BERT's inputs. `lengths` gives each row's count of real tokens; the rest is padding."""
    ids = np.zeros((batch, length), np.int64)
    mask = np.zeros_like(ids)
    for row, used in enumerate(lengths or [length] * batch):
        words = np.resize(np.roll(_BERT_WORDS, -3 * row), max(used - 2, 0))
        ids[row, :used] = np.array([101, *words, 102])[:used] % vocabulary
        mask[row, :used] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def picture(batch: int = 1, height: int = 224, width: int = 224, seed: int = 0) -> Array:
    """Normalised pixels with a photograph's spectrum: amplitude falls with frequency."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((batch, 1, height, width))
    noise = noise + 0.4 * random.standard_normal((batch, 3, height, width))
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    pixels = np.fft.irfft2(np.fft.rfft2(noise) / (frequency + 0.01) ** 1.3, (height, width))
    return np.asarray((pixels / pixels.std()).clip(-2.1, 2.6), np.float32)


def pictures(**size: int) -> Feeds:
    return {"pixel_values": picture(**size)}


def noise(**shapes: tuple[int, ...]) -> Feeds:
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def spectrogram() -> Feeds:
    """Thirty seconds in the range of Whisper's log-mel features."""
    return {"input_features": 0.4 * picture(height=80, width=3000)[:, 0]}


def prompt(
    tokens: Sequence[int],
    layers: int,
    heads: int,
    head_size: int,
    dtype: DTypeLike = np.float32,
    positions: bool = True,
) -> Feeds:
    """A language model's first step: `tokens` and an empty cache."""
    ids = np.array([tokens], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    if positions:
        feeds["position_ids"] = np.arange(len(tokens), dtype=np.int64)[None]
    for layer in range(layers):
        for kind in ("key", "value"):
            feeds[f"past_key_values.{layer}.{kind}"] = np.zeros((1, heads, 0, head_size), dtype)
    return feeds


def switching_prompt(
    tokens: Sequence[int], layers: int, heads: int, head_size: int, frames: int
) -> Feeds:
    """The first step of a decoder that switches on If, over `frames` encoded positions."""
    states = np.random.default_rng(0).standard_normal((1, frames, heads * head_size))
    feeds: Feeds = {
        "input_ids": np.array([tokens], np.int64),
        "encoder_hidden_states": states.astype(np.float32),
        "use_cache_branch": np.array([False]),
    }
    for layer in range(layers):
        for slot in ("decoder.key", "decoder.value", "encoder.key", "encoder.value"):
            feeds[f"past_key_values.{layer}.{slot}"] = np.zeros((1, heads, 0, head_size), "f4")
    return feeds


def next_step(feeds: Feeds, outputs: Feeds, token: int) -> Feeds:
    """The feeds that follow a decoder's `outputs`, with `token` as the next input."""
    following = feeds | {"input_ids": np.array([[token]], np.int64)}
    switching = "use_cache_branch" in feeds
    for name, value in outputs.items():
        # The encoder's keys and values come from the first step; later steps return dummies.
        is_dummy = switching and feeds["use_cache_branch"][0] and ".encoder." in name
        if name.startswith("present") and not is_dummy:
            following[name.replace("present", "past_key_values")] = value
    if switching:
        following["use_cache_branch"] = np.array([True])
    if "attention_mask" in feeds:
        following["attention_mask"] = np.ones((1, feeds["attention_mask"].shape[1] + 1), np.int64)
    if "position_ids" in feeds:
        following["position_ids"] = feeds["position_ids"][:, -1:] + 1
    return following


def piper(folder: Path, sentence: int = 0, duration_noise: float = 0.0) -> Feeds:
    """With no noise, Piper is deterministic."""
    (config,) = folder.glob("*.onnx.json")
    table = json.loads(config.read_text(encoding="utf-8"))["phoneme_id_map"]
    ids = [code for sound in "^" + PHONEMES[sentence] for code in table[sound] + table["_"]]
    ids += table["$"]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, duration_noise], np.float32),
    }


def kokoro(folder: Path, voice: Path, sentence: int = 0) -> Feeds:
    table = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    ids = [table[sound] for sound in PHONEMES[sentence]]
    return {
        "input_ids": np.array([[0, *ids, 0]], np.int64),
        "style": np.fromfile(voice, np.float32).reshape(-1, 1, 256)[len(ids)],
        "speed": np.ones(1, np.float32),
    }
