"""What the benchmark measures."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxide_bench.models import built, feeds
from onnxide_bench.models.agreement import Agreement, Correlation, Cosine, Loudness, Within
from onnxide_bench.models.catalogue import MODELS
from onnxide_bench.models.feeds import Feeds

FLOAT32 = Within(of_peak=1e-3)
FLOAT16 = Cosine(0.999)
ROUNDED = Cosine(0.99)
IN_PLACE = "captured in place"
"""A mode of the peer; worker/peer.js describes them all."""


@dataclass(frozen=True)
class Case:
    name: str
    model: str | Callable[[], ModelProto]
    """A name in the catalogue, or a function that builds a ModelProto."""
    feeds: Callable[[], list[Feeds]]
    """Gives a list of feeds. One sample is the mean time over the list."""
    agreement: Agreement = FLOAT32
    peer_agreement: Agreement | None = None
    """A looser one for the peer, where it rounds more than the oracle does."""
    target: float | None = None
    """The least that the peer's time over ours should be."""
    broad: bool = False
    """Whether it is of the broad set, whose geometric mean is reported."""
    keep: bool = False
    """Whether outputs stay on the GPU. The clock then stops when the queue is empty."""
    in_flight: int = 0
    """If set, inputs stay on the GPU too, and this many runs are queued before waiting."""
    steps: int = 0
    """If set, the time is that of a decoding step, over this many after the prompt."""
    app: str = ""
    """If set, ours is "generate" or "transformers" (.js), and the peer is under transformers.js."""
    generates: int = 0
    """The tokens that an app writes. The time is that of the whole call, over this."""
    samples: bool = True
    """Whether it draws them, or takes the likeliest."""
    flops: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    """Arguments of `onnxide.load`."""
    peer_modes: tuple[str, ...] = ("captured", "fixed", "free")
    """The peer gets the first of these that works and gives the right result."""
    small: bool = False
    """Whether a software adapter finishes it in seconds."""
    length_varies: float = 0.0
    """The fraction by which two correct runs may differ in the length of their result."""
    redrawable: bool = True
    """Whether its result is still stable with redrawn weights, which a pack needs."""


def _matmul_feeds(m: int, k: int, n: int, dtype: str) -> list[Feeds]:
    a, b = feeds.noise(a=(m, k), b=(k, n)).values()
    return [{"a": a.astype(dtype), "b": (b / k**0.5).astype(dtype)}]


def _matmul(
    m: int, k: int, n: int, dtype: str = "float32", split_k: str | None = None, **more: Any
) -> Case:
    size = str(m) if m == k == n else f"{m}x{k}x{n}"
    name = f"matmul-{size}" + "-f16" * (dtype == "float16") + f"-{split_k}" * bool(split_k)
    flops = 2 * m * k * n
    return Case(
        name,
        partial(built.matmul, m, k, n, dtype),
        partial(_matmul_feeds, m, k, n, dtype),
        FLOAT32 if dtype == "float32" else FLOAT16,
        keep=True,
        in_flight=10 if flops > 1e10 else 100,
        flops=flops,
        options={"split_k": split_k} if split_k else {},
        **more,
    )


def _model(
    name: str, model: str | None = None, size: dict[str, Any] | None = None, **more: Any
) -> Case:
    model = model or name
    return Case(name, model, lambda: [MODELS[model].feeds(**size or {})], **more)


def _changing_lengths(lengths: range) -> list[Feeds]:
    return [feeds.sentences(1, length) for length in np.random.RandomState(0).permutation(lengths)]


def _prompt(length: int) -> dict[str, Any]:
    return {"tokens": np.resize(feeds.CAPITAL_QUESTION, length).tolist()}


def _smollm2(
    model: str, decode_modes: tuple[str, ...], prompt_modes: tuple[str, ...], **more: Any
) -> Iterator[Case]:
    common = {"model": model, "keep": True, **more}
    yield _model(f"{model}-decode", steps=32, target=3, peer_modes=decode_modes, **common)
    yield _model(
        f"{model}-prompt512", size=_prompt(512), target=1.5, peer_modes=prompt_modes, **common
    )


def _decoder(name: str, tokens: int, model: str = "decoder-4bit", **more: Any) -> Case:
    modes = (IN_PLACE, "free")
    size = _prompt(tokens)
    return _model(f"{model}-{name}", model, size, keep=True, peer_modes=modes, **_4BIT, **more)


def _writing(app: str, model: str, name: str, prompt: int, tokens: int, **more: Any) -> Case:
    more |= {"app": app, "generates": tokens, **_4BIT, **_FREE}
    return _model(f"{app}-{model}-{name}", model, _prompt(prompt), **more)


def _broad(model: str, batch: int = 0) -> Case:
    name, size = (f"{model}-x{batch}", {"batch": batch}) if batch else (model, None)
    agreement = FLOAT16 if model.endswith("-f16") else FLOAT32
    # The peer sums in float16.
    loose = ROUNDED if agreement is FLOAT16 else None
    return _model(
        name, model, size, agreement=agreement, peer_agreement=loose, target=1.5, broad=True
    )


def _depth(layers: int) -> Case:
    """Graphs that differ only in length show how the time to trace grows."""
    inputs = [feeds.noise(x=(1, 8, 32))]
    model = partial(built.narrow_encoder, layers)
    return Case(f"narrow-{layers}-layers", model, inputs.copy, peer_modes=(), small=layers < 20)


_4BIT: dict[str, Any] = {"agreement": ROUNDED, "peer_agreement": Cosine(0.9)}
_FREE: dict[str, Any] = {"peer_modes": ("free",)}
_LARGE_BATCH = {"batch": 32, "length": 128}

CASES = [
    _broad("unet-f16"),
    _broad("vae"),
    _broad("vae-f16"),
    _broad("convnext"),
    _broad("swin"),
    _broad("mobilenet-v3", 32),
    _broad("resnext", 32),
    _broad("resnext-f16", 32),
    _broad("vit", 8),
    _broad("vit-f16", 8),
    _broad("ssdlite"),
    _broad("segformer"),
    _broad("hiera"),
    _broad("esrgan"),
    _broad("bert"),
    _broad("modernbert"),
    _broad("wav2vec2"),
    _broad("lstm"),
    _decoder("prompt512", 512, target=1.8),
    _decoder("decode", 16, steps=32, target=6),
    _decoder("decode2000", 2000, steps=32, target=5),
    _decoder("prompt512", 512, "hybrid-4bit", target=1.5),
    _decoder("decode", 16, "hybrid-4bit", steps=32, target=2),
    _decoder("prompt512", 512, "experts-4bit", target=1.5),
    _decoder("decode", 16, "experts-4bit", steps=32, target=2),
    _writing("generate", "smollm2-4bit", "tokens", 16, 128, target=4),
    _writing("generate", "smollm2-4bit", "first512", 512, 1, target=2),
    _writing("generate", "decoder-4bit", "tokens", 16, 128, target=4),
    _writing("generate", "decoder-4bit", "first512", 512, 1, target=2),
    _writing("generate", "decoder-4bit", "first2000", 2000, 1),
    _writing("transformers", "smollm2-4bit", "sampled", 16, 64, target=2),
    _writing("transformers", "smollm2-4bit", "greedy", 16, 64, target=2, samples=False),
    _model("transformers-minilm", "minilm", app="transformers", target=2, **_FREE),
    _model("minilm-1x32", "minilm", small=True, target=4),
    _model("minilm-32x128", "minilm", _LARGE_BATCH, target=1.2),
    _model("resnet50", target=1.2),
    _model("dinov2", target=1.2),
    _model("dinov2-no-isnan", target=1.2),
    _model("whisper-encoder", target=1.2),
    *_smollm2("smollm2", ("free",), ("captured", "fixed", "free")),
    *_smollm2("smollm2-4bit", (IN_PLACE, "free"), (IN_PLACE, "fixed", "free"), **_4BIT),
    Case(
        "minilm-lengths", "minilm", partial(_changing_lengths, range(8, 129, 3)), target=3, **_FREE
    ),
    _model("minilm-int8", agreement=ROUNDED, target=2, small=True),
    _model("mobilenet", target=2, small=True),
    _model("mobilenet-v1", target=2),
    _model("efficientnet"),
    Case(
        "one-dispatch",
        built.one_dispatch,
        lambda: [feeds.noise(x=(1, 3, 224, 224))],
        target=1.5,
        small=True,
    ),
    _matmul(4096, 4096, 4096, target=1.5),
    _matmul(4096, 4096, 4096, "float16", target=1.3),
    _matmul(1024, 1024, 1024),
    _matmul(16, 16384, 64, target=3, small=True),
    _matmul(16, 16384, 64, split_k="atomic", small=True),
    _matmul(1, 4096, 4096, target=3),
    _matmul(1, 4096, 4096, split_k="atomic"),
    _model("minilm-f16", agreement=FLOAT16),
    _model("minilm-4bit", agreement=ROUNDED),
    _model("resnet50-qdq", agreement=ROUNDED),
    _model("mobilenet-qlinear", agreement=ROUNDED),
    _model("whisper-decoder", steps=32, keep=True, **_FREE),
    _depth(16),
    _depth(64),
    _model("piper", agreement=Correlation(0.999), **_FREE),
    _model("kokoro", agreement=Correlation(0.99), redrawable=False, **_FREE),
    # Its waveform changes with every rounding. tests/models/test_kokoro.py checks it properly.
    _model("kokoro-int8", agreement=Loudness(0.15), length_varies=0.05, redrawable=False, **_FREE),
]
