"""What the benchmark measures. Needs only NumPy until a case's model is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tests.models import feeds
from tests.models.agreement import Agreement, Correlation, Cosine, Loudness, Within
from tests.models.catalogue import MODELS

FLOAT32 = Within(of_peak=1e-3)
ROUNDED = Cosine(0.99)
IN_PLACE = "captured in place"
"""A mode of the peer; worker/peer.js describes them all."""


@dataclass(frozen=True)
class Case:
    name: str
    model: str | Callable
    """A name in the catalogue, or a function that builds a ModelProto."""
    feeds: Callable
    """Gives a list of feeds. One sample is the mean time over the list."""
    agreement: Agreement = FLOAT32
    peer_agreement: Agreement | None = None
    """A looser one for the peer, where the model lets it round activations to 8 bits."""
    target: float | None = None
    """The least that the peer's time over ours should be."""
    headline: bool = False
    """Whether it counts towards the geometric mean."""
    keep: bool = False
    """Whether outputs stay on the GPU. The clock then stops when the queue is empty."""
    in_flight: int = 0
    """If set, inputs stay on the GPU too, and this many runs are queued before waiting."""
    steps: int = 0
    """If set, the time is that of a decoding step, over this many after the prompt."""
    flops: int = 0
    options: dict = field(default_factory=dict)
    """Arguments of `onnxide.load`."""
    peer_modes: tuple = ("captured", "fixed", "free")
    """The peer gets the first of these that works and gives the right result."""
    small: bool = False
    """Whether a software adapter finishes it in seconds."""
    length_varies: float = 0.0
    """The fraction by which two correct runs may differ in the length of their result."""
    redrawable: bool = True
    """Whether its result is still stable with redrawn weights, which a pack needs."""


def _matmul_model(m, k, n, dtype):
    from onnx import helper

    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    a, b, y = map(helper.make_tensor_value_info, "aby", [code] * 3, [(m, k), (k, n), (m, n)])
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["y"])], "g", [a, b], [y])
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def _matmul_feeds(m, k, n, dtype):
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    return [{"a": draw((m, k)).astype(dtype), "b": (draw((k, n)) / k**0.5).astype(dtype)}]


def _matmul(m, k, n, dtype="float32", split_k=None, **more):
    size = str(m) if m == k == n else f"{m}x{k}x{n}"
    name = f"matmul-{size}" + "-f16" * (dtype == "float16") + f"-{split_k}" * bool(split_k)
    flops = 2 * m * k * n
    return Case(
        name,
        partial(_matmul_model, m, k, n, dtype),
        partial(_matmul_feeds, m, k, n, dtype),
        FLOAT32 if dtype == "float32" else Cosine(0.999),
        keep=True,
        in_flight=10 if flops > 1e10 else 100,
        flops=flops,
        options={"split_k": split_k} if split_k else {},
        **more,
    )


def _model(name, model=None, size=None, **more):
    model = model or name
    return Case(name, model, lambda: [MODELS[model].feeds(**size or {})], **more)


def _changing_lengths(lengths):
    return [feeds.sentences(1, length) for length in np.random.RandomState(0).permutation(lengths)]


def _language(model, agreement, decode_modes, prompt_modes, **more):
    long_prompt = {"tokens": (feeds.CAPITAL_QUESTION * 32)[:512]}
    common = {"model": model, "agreement": agreement, "keep": True, **more}
    yield _model(f"{model}-decode", steps=32, target=3, peer_modes=decode_modes, **common)
    yield _model(
        f"{model}-prompt512", size=long_prompt, target=1.5, peer_modes=prompt_modes, **common
    )


def _without_nan_guards():
    """The peer runs IsNaN on the CPU. With no mask that node changes nothing, so this drops it."""
    import onnx

    model = onnx.load(MODELS["dinov2"].path())
    nodes = list(model.graph.node)
    flags = {node.output[0] for node in nodes if node.op_type == "IsNaN"}
    for node in nodes:
        if node.op_type == "IsNaN":
            model.graph.node.remove(node)
        elif node.op_type == "Where" and node.input[0] in flags:
            node.op_type = "Identity"
            del node.input[:2]
    return model


def _one_dispatch():
    """MobileNet's input with next to no work: what any run costs."""
    from onnx import TensorProto, helper

    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 3, 224, 224))
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 3, 16, 16))
    pool = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=(2, 2), strides=(14, 14))
    graph = helper.make_graph([pool], "g", [x], [y])
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def _picture():
    return [{"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}]


def _deep_bert(layers):
    from tests.models.tiny import bert

    return bert(layers=layers)


def _depth(layers):
    """Graphs that differ only in length show how the time to trace grows."""
    inputs = [feeds.sentences(1, 8, vocabulary=300)]
    model = partial(_deep_bert, layers)
    return Case(f"bert-{layers}-layers", model, inputs.copy, peer_modes=(), small=layers < 20)


_HEADLINE = {"target": 1.2, "headline": True}
_FREE = {"peer_modes": ("free",)}
_LARGE_BATCH = {"batch": 32, "length": 128}

CASES = [
    _model("minilm-1x32", "minilm", small=True, **_HEADLINE),
    _model("minilm-32x128", "minilm", _LARGE_BATCH, **_HEADLINE),
    _model("resnet50", **_HEADLINE),
    _model("dinov2", target=1.2),
    Case("dinov2-no-isnan", _without_nan_guards, lambda: [MODELS["dinov2"].feeds()], **_HEADLINE),
    _model("whisper-encoder", **_HEADLINE),
    *_language("smollm2", FLOAT32, ("free",), ("captured", "fixed", "free")),
    *_language(
        "smollm2-4bit",
        ROUNDED,
        (IN_PLACE, "free"),
        (IN_PLACE, "fixed", "free"),
        peer_agreement=Cosine(0.9),
    ),
    Case(
        "minilm-lengths", "minilm", partial(_changing_lengths, range(8, 129, 3)), target=3, **_FREE
    ),
    _model("minilm-int8", agreement=ROUNDED, target=2, small=True),
    _model("mobilenet", target=2, small=True),
    _model("mobilenet-v1", target=2),
    _model("efficientnet"),
    Case("one-dispatch", _one_dispatch, _picture, small=True),
    _matmul(4096, 4096, 4096, target=1.5),
    _matmul(4096, 4096, 4096, "float16", target=1.3),
    _matmul(1024, 1024, 1024),
    _matmul(16, 16384, 64, target=3, small=True),
    _matmul(16, 16384, 64, split_k="atomic", small=True),
    _matmul(1, 4096, 4096, target=3),
    _matmul(1, 4096, 4096, split_k="atomic"),
    _model("minilm-f16", agreement=Cosine(0.999)),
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
