"""Graphs that are written node by node, with random weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto

from onnxide_bench.models.builder import Builder
from onnxide_bench.models.feeds import Feeds, prompt

BLOCK = 32
_PACKED = {"domain": "com.microsoft", "bits": 4, "block_size": BLOCK}
_TWO_OUTPUTS = {"domain": "com.microsoft", "outputs": (True, True)}
_PERIOD = 1_000_003
"""Large weights repeat after this many bytes, which is far quicker than drawing them all."""


class Linear(NamedTuple):
    """Gated delta layers take the place of attention in all but each `period`-th layer."""

    period: int
    heads: int
    head_size: int


class Decoder(NamedTuple):
    layers: int
    heads: int
    key_heads: int
    head_size: int
    inner: int
    vocabulary: int
    positions: int = 4096
    rotary_base: float = 1e5
    linear: Linear | None = None
    experts: tuple[int, int] | None = None
    """How many each layer has, and how many a token takes."""

    def is_linear(self, layer: int) -> bool:
        return self.linear is not None and (layer + 1) % self.linear.period != 0

    def states(self) -> dict[str, tuple[int, ...]]:
        """The shapes of a linear layer's, less the batch."""
        _, heads, depth = self.linear or (0, 0, 0)
        return {"conv": (3 * heads * depth, 3), "recurrent": (heads, depth, depth)}

    def feeds(self, tokens: Sequence[int]) -> Feeds:
        feeds = prompt(
            tokens, self.layers, self.key_heads, self.head_size, np.float16, positions=False
        )
        for layer in filter(self.is_linear, range(self.layers)):
            stem = f"past_key_values.{layer}"
            del feeds[f"{stem}.key"], feeds[f"{stem}.value"]
            for kind, shape in self.states().items():
                feeds[f"{stem}.{kind}"] = np.zeros((1, *shape), np.float16)
        return feeds


SMOLLM2 = Decoder(30, heads=9, key_heads=3, head_size=64, inner=1536, vocabulary=49152)
WIDE = Decoder(8, heads=32, key_heads=8, head_size=64, inner=8192, vocabulary=32000)
"""Eight layers of a model of the 1B class."""
HYBRID = Decoder(8, 8, 2, head_size=256, inner=6144, vocabulary=32000, linear=Linear(4, 16, 128))
"""Eight layers like those of Qwen3.5-2B."""
MIXTURE = Decoder(4, 32, 8, head_size=64, inner=1792, vocabulary=32000, experts=(32, 4))
"""Four layers with the experts of LFM2-8B-A1B."""


def decoder_4bit(sizes: Decoder) -> ModelProto:
    """As onnxruntime-genai's builder writes it: float16, 4-bit weights, fused operators."""
    layers, heads, key_heads, head_size, inner, vocabulary, positions, base = sizes[:8]
    width = heads * head_size
    frequencies = base ** -(np.arange(0, head_size, 2) / head_size)
    g = Builder(opset=22)
    ids = g.input("input_ids", np.int64, "batch_size", "sequence_length")
    mask = g.input("attention_mask", np.int64, "batch_size", "total_sequence_length")
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), 1, axis=0), to=TensorProto.INT32)
    angles = np.outer(np.arange(positions), frequencies)
    tables = [g.initializer(wave(angles).astype(np.float16)) for wave in (np.cos, np.sin)]

    def packed(inputs: int, outputs: int, *experts: int) -> tuple[str, str]:
        blocks = (*experts, outputs, inputs // BLOCK)
        count = min(math.prod(blocks) * BLOCK // 2, _PERIOD)
        low, high = g.random.normal(8, 3, (2, count)).round().clip(0, 15).astype("u1")
        shape = (*blocks[:-1], inputs // 2) if experts else (*blocks, BLOCK // 2)
        pairs = np.resize(low | high << 4, shape)
        scales = g.random.uniform(0.2, 0.4, blocks) * g.random.choice([-1, 1], blocks) / inputs**0.5
        return g.initializer(pairs), g.initializer(scales.astype("f2"))

    def linear(x: str, inputs: int, outputs: int, weights: tuple[str, str] | None = None) -> Any:
        weights = weights or packed(inputs, outputs)
        return g.MatMulNBits(x, *weights, K=inputs, N=outputs, accuracy_level=4, **_PACKED)

    def gain() -> str:
        return g.weight(width, mean=1, dtype=np.float16)

    def add_and_norm(x: str, y: str, outputs: Sequence[bool] = (True, False, False, True)) -> Any:
        return g.SkipSimplifiedLayerNormalization(
            x, y, gain(), outputs=outputs, epsilon=1e-5, domain="com.microsoft"
        )

    # The embedding and the last projection share one packed table.
    table, scales = packed(width, vocabulary)
    rows = g.Reshape(table, [vocabulary, width // 2])
    x = g.GatherBlockQuantized(rows, ids, scales, gather_axis=0, quantize_axis=1, **_PACKED)
    y = g.SimplifiedLayerNormalization(x, gain(), epsilon=1e-5, axis=-1, stash_type=1)
    presents: list[tuple[str, str, Sequence[int | str]]] = []

    def attention(x: str, layer: int) -> Any:
        slots = [f"{layer}.key", f"{layer}.value"]
        shape = ("batch_size", key_heads, "past_sequence_length", "kv_cache_dim")
        pasts = [g.input(f"past_key_values.{slot}", np.float16, *shape) for slot in slots]
        y, *cache = g.GroupQueryAttention(
            linear(x, width, width + 2 * key_heads * head_size),
            *("", "", *pasts, last, total, *tables, "", "", ""),
            outputs=[True] * 3,
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=key_heads,
            scale=head_size**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
        )
        shape = ("batch_size", key_heads, "total_sequence_length", "kv_cache_dim")
        presents.extend((slot, present, shape) for slot, present in zip(slots, cache))
        return linear(y, width, width)

    def gated_delta(x: str, layer: int, count: int, depth: int) -> Any:
        inside = count * depth
        shapes: dict[str, Sequence[int | str]] = {
            f"{layer}.{kind}": ("batch_size", *shape) for kind, shape in sizes.states().items()
        }
        pasts = [g.input(f"past_key_values.{slot}", np.float16, *shapes[slot]) for slot in shapes]
        mixed, window = g.CausalConvWithState(
            g.Transpose(linear(x, width, 3 * inside), perm=[0, 2, 1]),
            g.weight(3 * inside, 1, 4, scale=0.5, dtype=np.float16),
            g.weight(3 * inside, dtype=np.float16),
            pasts[0],
            activation="silu",
            ndim=1,
            **_TWO_OUTPUTS,
        )
        *pair, v = g.Split(
            g.Transpose(mixed, perm=[0, 2, 1]), [inside] * 3, axis=-1, outputs=[True] * 3
        )
        units = [g.LpNormalization(g.Reshape(part, [0, 0, count, depth]), p=2) for part in pair]
        q, k = (g.Reshape(unit, [0, 0, inside]) for unit in units)
        a, b = (g.MatMul(x, g.weight(width, count, scale=width**-0.5, dtype="f2")) for _ in "ab")
        rates = g.weight(count), g.weight(count, scale=0.02, mean=-0.2)
        y, state = g.LinearAttention(
            *(g.Mul(q, np.float16(depth**-0.5)), k, v, pasts[1]),
            *g.LinearAttentionGate(a, *rates, b, **_TWO_OUTPUTS),
            q_num_heads=count,
            kv_num_heads=count,
            update_rule="gated_delta",
            scale=1.0,
            **_TWO_OUTPUTS,
        )
        presents.extend(zip(shapes, (window, state), shapes.values()))
        own_gain, gate = g.weight(depth, mean=1, dtype=np.float16), linear(x, width, inside)
        y = g.GatedRMSNorm(y, own_gain, gate, epsilon=1e-6, domain="com.microsoft")
        return linear(y, inside, width)

    def dense(x: str) -> Any:
        gate = linear(x, width, inner)
        return linear(g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(x, width, inner)), inner, width)

    def mixture(x: str, count: int, chosen: int) -> Any:
        scores = g.MatMul(x, g.weight(width, count, scale=4 * width**-0.5, dtype=np.float16))
        return g.QMoE(
            *(x, g.Reshape(scores, [-1, count])),
            *(*packed(width, 2 * inner, count), "", *packed(inner, width, count)),
            domain="com.microsoft",
            k=chosen,
            activation_type="swiglu",
            activation_alpha=1.0,
            activation_beta=0.0,
            swiglu_fusion=1,
            normalize_routing_weights=1,
            expert_weight_bits=4,
            block_size=BLOCK,
        )

    for layer in range(layers):
        if sizes.linear and sizes.is_linear(layer):
            y = gated_delta(y, layer, sizes.linear.heads, sizes.linear.head_size)
        else:
            y = attention(y, layer)
        y, _, _, x = add_and_norm(x, y)
        y = mixture(y, *sizes.experts) if sizes.experts else dense(y)
        if layer < layers - 1:
            y, _, _, x = add_and_norm(x, y)
    (y,) = add_and_norm(x, y, outputs=[True])
    logits = linear(y, width, vocabulary, (table, scales))
    g.output(logits, "logits", np.float16, "batch_size", "sequence_length", vocabulary)
    for slot, present, shape in presents:
        g.output(present, f"present.{slot}", np.float16, *shape)
    return g.model("llama_4bit")


def lstm(layers: int = 2, width: int = 256) -> ModelProto:
    """Bidirectional, as torch exports it."""
    g = Builder(opset=18)
    x = g.input("x", np.float32, "steps", "batch", width)
    for layer in range(layers):
        shapes = [(4 * width, 2 * width if layer else width), (4 * width, width), (8 * width,)]
        weights = [g.weight(2, *shape, scale=width**-0.5) for shape in shapes]
        x = g.LSTM(x, *weights, hidden_size=width, direction="bidirectional")
        x = g.Reshape(g.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, -1])
    g.output(x, "y", np.float32, "steps", "batch", 2 * width)
    return g.model("lstm")


def narrow_encoder(layers: int, width: int = 32, heads: int = 4) -> ModelProto:
    """A transformer with many nodes and next to no work."""
    g = Builder(opset=17)
    x = g.input("x", np.float32, "batch", "length", width)

    def linear(x: str) -> Any:
        return g.Add(g.MatMul(x, g.matrix(width, width)), g.weight(width))

    def split(x: str, *perm: int) -> Any:
        return g.Transpose(g.Reshape(linear(x), [0, 0, heads, -1]), perm=perm)

    def add_and_norm(x: str, y: str) -> Any:
        return g.LayerNormalization(g.Add(x, y), g.weight(width, mean=1), g.weight(width))

    for _ in range(layers):
        scores = g.Div(g.MatMul(split(x, 0, 2, 1, 3), split(x, 0, 2, 3, 1)), (width / heads) ** 0.5)
        y = g.Transpose(g.MatMul(g.Softmax(scores), split(x, 0, 2, 1, 3)), perm=[0, 2, 1, 3])
        x = add_and_norm(x, linear(g.Reshape(y, [0, 0, width])))
        x = add_and_norm(x, linear(g.Relu(linear(x))))
    g.output(x, "y", np.float32, "batch", "length", width)
    return g.model("narrow_encoder")


def matmul(m: int, k: int, n: int, dtype: str) -> ModelProto:
    g = Builder(opset=17)
    g.output(g.MatMul(g.input("a", dtype, m, k), g.input("b", dtype, k, n)), "y", dtype, m, n)
    return g.model("matmul")


def one_dispatch() -> ModelProto:
    """MobileNet's input with next to no work: what any run costs."""
    g = Builder(opset=17)
    x = g.input("x", np.float32, 1, 3, 224, 224)
    g.output(g.MaxPool(x, kernel_shape=(2, 2), strides=(14, 14)), "y", np.float32, 1, 3, 16, 16)
    return g.model("one_dispatch")
