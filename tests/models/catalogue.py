"""The real models: where each comes from, what to feed it and how close its result must be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.models import feeds
from tests.models.agreement import Agreement, Correlation, Cosine, SameTopFive, Within
from tests.models.sources import Download, Export, cached, kokoro_voice

MODELS = {}


@dataclass(frozen=True)
class Model:
    name: str
    source: Callable
    feeds: Callable
    """Gives realistic inputs; its keyword arguments vary their size."""
    agreement: Agreement | None
    """None if the oracle does not reproduce its own result. Such a model has tests of its own."""

    def __post_init__(self):
        MODELS[self.name] = self

    def path(self):
        """The model file, downloaded or exported on first use. Its data file lies beside it."""
        return cached(self.name, self.source) / "model.onnx"


def _smollm2_feeds(tokens=feeds.CAPITAL_QUESTION, **form):
    return feeds.prompt(tokens, layers=30, heads=3, head_size=64, **form)


def _smollm2_4bit_feeds(tokens=feeds.CAPITAL_QUESTION):
    return _smollm2_feeds(tokens, dtype=np.float16, positions=False)


def _whisper_decoder_feeds(frames=1500):
    return feeds.switching_prompt(feeds.WHISPER_PROMPT, 4, heads=6, head_size=64, frames=frames)


def _piper_feeds(**choice):
    return feeds.piper(PIPER.path().parent, **choice)


def _kokoro_feeds(**choice):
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
Model("minilm-f16", Export("float16", MINILM), feeds.sentences, Cosine(0.9999))
Model("minilm-4bit", Export("four_bit", MINILM), feeds.sentences, Within(1e-3))

Model("resnet50", Export("resnet50"), feeds.pictures, SameTopFive(1e-3))
RESNET = Model("resnet50-legacy", Export("resnet50_legacy"), feeds.pictures, SameTopFive(1e-3))
Model("resnet50-qdq", Export("qdq", RESNET), feeds.pictures, Correlation(0.99))
MOBILENET = Model("mobilenet", Export("mobilenet"), feeds.pictures, Within(of_peak=1e-4))
Model("mobilenet-qlinear", Export("qlinear", MOBILENET), feeds.pictures, Cosine(0.99))
Model("mobilenet-v1", Export("mobilenet_v1"), feeds.pictures, Within(of_peak=1e-4))
Model("efficientnet", Export("efficientnet"), feeds.pictures, Within(of_peak=1e-4))
Model("dinov2", Export("dinov2"), feeds.pictures, Within(1e-3))

Model("whisper-encoder", Export("whisper_encoder"), feeds.spectrogram, Within(of_peak=1e-3))
Model(
    "whisper-decoder",
    Download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    _whisper_decoder_feeds,
    Within(1e-4, of_peak=1e-4),
)
Model("smollm2", Export("smollm2"), _smollm2_feeds, Within(1e-4, of_peak=1e-4))
Model("smollm2-4bit", Export("smollm2_4bit"), _smollm2_4bit_feeds, Cosine(0.999))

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
