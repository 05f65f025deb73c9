"""The full-size models: where each comes from, what to feed it and how close its result must be."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxide_bench.models import built, feeds, weights
from onnxide_bench.models.agreement import Agreement, Correlation, Cosine, SameTopFive, Within
from onnxide_bench.models.feeds import Feeds
from onnxide_bench.models.sources import (
    Built,
    Download,
    Export,
    Source,
    cache_folder,
    cached,
    kokoro_voice,
    pack_home,
)
from onnxide_build.cache import cache_root

MODELS: dict[str, Model] = {}


def shelf() -> Path:
    """What packs carry: models without their large weights, and the oracle's results for them."""
    return (pack_home() or cache_root()) / "shelf"


@dataclass(frozen=True)
class Model:
    name: str
    source: Source
    feeds: Callable[..., Feeds]
    """Gives realistic inputs; its keyword arguments vary their size."""
    agreement: Agreement | None
    """None if the oracle does not reproduce its own result. Such a model has tests of its own."""
    stand_in: Source | None = None
    """For packs, if `source` needs a network, or amplifies rounding with redrawn weights."""

    def __post_init__(self) -> None:
        MODELS[self.name] = self

    def path(self) -> Path:
        """The model file, downloaded or exported on first use. Its data file lies beside it."""
        source = self._redraw if pack_home() else self.source
        return cached(cache_folder() / self.name, source) / "model.onnx"

    def hollow(self) -> Path:
        """Its folder on the shelf."""
        return cached(shelf() / self.name, self._hollow)

    def _hollow(self, folder: Path) -> None:
        if not (pack_home() or self.stand_in):
            return weights.hollow_model(self.path(), folder)
        with tempfile.TemporaryDirectory() as scratch:
            (self.stand_in or self.source)(Path(scratch))
            weights.hollow_model(Path(scratch, "model.onnx"), folder)

    def _redraw(self, folder: Path) -> None:
        weights.refill_folder(self.hollow(), folder)


def _smollm2_feeds(tokens: Sequence[int] = feeds.CAPITAL_QUESTION, **form: Any) -> Feeds:
    return feeds.prompt(tokens, layers=30, heads=3, head_size=64, **form)


def _smollm2_4bit_feeds(tokens: Sequence[int] = feeds.CAPITAL_QUESTION) -> Feeds:
    return _smollm2_feeds(tokens, dtype=np.float16, positions=False)


def _whisper_decoder_feeds(frames: int = 1500) -> Feeds:
    return feeds.switching_prompt(feeds.WHISPER_PROMPT, 4, heads=6, head_size=64, frames=frames)


def _piper_feeds(**choice: Any) -> Feeds:
    return feeds.piper(PIPER.path().parent, **choice)


def _kokoro_feeds(**choice: Any) -> Feeds:
    return feeds.kokoro(KOKORO.path().parent, kokoro_voice(), **choice)


_MINILM = "Xenova/all-MiniLM-L6-v2"
_KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

MINILM = Model(
    "minilm",
    Download(_MINILM, "onnx/model.onnx", ("tokenizer.json", "tokenizer_config.json")),
    feeds.sentences,
    Within(1e-4),
)
Model("minilm-int8", Download(_MINILM, "onnx/model_quantized.onnx"), feeds.sentences, Cosine(0.99))
Model("minilm-f16", Export("float16", MINILM.path), feeds.sentences, Cosine(0.9999))
Model("minilm-4bit", Export("four_bit", MINILM.path), feeds.sentences, Within(1e-3))

Model("resnet50", Export("resnet50"), feeds.pictures, SameTopFive(1e-3))
RESNET = Model("resnet50-legacy", Export("resnet50_legacy"), feeds.pictures, SameTopFive(1e-3))
Model("resnet50-qdq", Export("qdq", RESNET.path), feeds.pictures, Correlation(0.99))
MOBILENET = Model("mobilenet", Export("mobilenet"), feeds.pictures, Within(of_peak=1e-4))
Model("mobilenet-qlinear", Export("qlinear", MOBILENET.path), feeds.pictures, Cosine(0.99))
Model("mobilenet-v1", Export("mobilenet_v1"), feeds.pictures, Within(of_peak=1e-4))
Model("efficientnet", Export("efficientnet"), feeds.pictures, Within(of_peak=1e-4))
DINO = Model("dinov2", Export("dinov2"), feeds.pictures, Within(1e-3))
Model("dinov2-no-isnan", Export("without_nan_guards", DINO.path), feeds.pictures, Within(1e-3))

Model("whisper-encoder", Export("whisper_encoder"), feeds.spectrogram, Within(of_peak=1e-3))
Model(
    "whisper-decoder",
    Download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    _whisper_decoder_feeds,
    Within(1e-4, of_peak=1e-4),
)
Model("smollm2", Export("smollm2"), _smollm2_feeds, Within(1e-4, of_peak=1e-4))
Model(
    "smollm2-4bit",
    Export("smollm2_4bit"),
    _smollm2_4bit_feeds,
    Cosine(0.999),
    stand_in=Built(partial(built.decoder_4bit, built.SMOLLM2)),
)

PIPER = Model(
    "piper",
    Download("rhasspy/piper-voices", _VOICE, (f"{_VOICE}.json",)),
    _piper_feeds,
    Within(1e-3),
)
KOKORO = Model(
    "kokoro", Download(_KOKORO, "onnx/model.onnx", ("tokenizer.json",)), _kokoro_feeds, None
)
Model("kokoro-int8", Download(_KOKORO, "onnx/model_quantized.onnx"), _kokoro_feeds, None)


def _untrained(name: str, inputs: Callable[..., Feeds], *, float16: bool = False) -> None:
    model = Model(name, Export(name.replace("-", "_")), inputs, Within(of_peak=1e-3))
    if float16:
        Model(f"{name}-f16", Export("float16", model.path), inputs, Cosine(0.999))


def _square(side: int) -> Callable[..., Feeds]:
    return partial(feeds.pictures, height=side, width=side)


def _words(batch: int = 1, length: int = 512) -> Feeds:
    inputs = feeds.sentences(batch, length)
    return {name: inputs[name] for name in ("input_ids", "attention_mask")}


def _decoder(name: str, sizes: built.Decoder) -> None:
    inputs = partial(sizes.feeds, tokens=feeds.CAPITAL_QUESTION)
    Model(name, Built(partial(built.decoder_4bit, sizes)), inputs, Cosine(0.99))


# The broad set, with random weights.
_untrained("convnext", feeds.pictures)
_untrained("swin", feeds.pictures)
_untrained("mobilenet-v3", feeds.pictures)
_untrained("resnext", feeds.pictures, float16=True)
_untrained("vit", feeds.pictures, float16=True)
_untrained("ssdlite", _square(640))
_untrained("segformer", _square(512))
_untrained("hiera", _square(1024))
_untrained("esrgan", _square(128))
_untrained("vae", partial(feeds.noise, latent=(1, 4, 64, 64)), float16=True)
_untrained("bert", partial(_words, 4))
_untrained("modernbert", partial(_words, 1, 2048))
_untrained("wav2vec2", partial(feeds.noise, input_values=(1, 160_000)))
Model(
    "unet-f16",
    Export("unet"),
    partial(feeds.noise, latent=(1, 4, 64, 64), timestep=(1,), text=(1, 77, 768)),
    Cosine(0.999),
)
Model("lstm", Built(built.lstm), partial(feeds.noise, x=(200, 1, 256)), Within(of_peak=1e-3))
_decoder("decoder-4bit", built.WIDE)
_decoder("hybrid-4bit", built.HYBRID)
_decoder("experts-4bit", built.MIXTURE)
