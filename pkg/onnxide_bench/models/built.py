"""Graphs that are written node by node, with random weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto

from onnxide_bench.models.builder import Builder
from onnxide_bench.models.feeds import Feeds, prompt

BLOCK = 32
_PACKED = {"domain": "com.microsoft", "bits": 4, "block_size": BLOCK}
_PERIOD = 1_000_003
"""Large weights repeat after this many bytes, which is far quicker than drawing them all."""


class Decoder(NamedTuple):
    layers: int
    heads: int
    key_heads: int
    head_size: int
    inner: int
    vocabulary: int
    positions: int = 4096
    rotary_base: float = 1e5

    def feeds(self, tokens: Sequence[int]) -> Feeds:
        return prompt(
            tokens, self.layers, self.key_heads, self.head_size, np.float16, positions=False
        )


SMOLLM2 = Decoder(30, heads=9, key_heads=3, head_size=64, inner=1536, vocabulary=49152)
WIDE = Decoder(8, heads=32, key_heads=8, head_size=64, inner=8192, vocabulary=32000)
"""Eight layers of a model of the 1B class."""


def decoder_4bit(sizes: Decoder) -> ModelProto:
    """As onnxruntime-genai's builder writes it: float16, 4-bit weights, fused operators."""
    layers, heads, key_heads, head_size, inner, vocabulary, positions, base = sizes
    width = heads * head_size
    frequencies = base ** -(np.arange(0, head_size, 2) / head_size)
    g = Builder(opset=22)
    ids = g.input("input_ids", np.int64, "batch_size", "sequence_length")
    mask = g.input("attention_mask", np.int64, "batch_size", "total_sequence_length")
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), 1, axis=0), to=TensorProto.INT32)
    angles = np.outer(np.arange(positions), frequencies)
    tables = [g.initializer(wave(angles).astype(np.float16)) for wave in (np.cos, np.sin)]

    def packed(inputs: int, outputs: int) -> tuple[str, str]:
        blocks = (outputs, inputs // BLOCK)
        count = min(inputs * outputs // 2, _PERIOD)
        low, high = g.random.normal(8, 3, (2, count)).round().clip(0, 15).astype("u1")
        pairs = np.resize(low | high << 4, (*blocks, BLOCK // 2))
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
    presents: dict[str, str] = {}
    for layer in range(layers):
        slots = [f"{layer}.key", f"{layer}.value"]
        shape = ("batch_size", key_heads, "past_sequence_length", "kv_cache_dim")
        pasts = [g.input(f"past_key_values.{slot}", np.float16, *shape) for slot in slots]
        y, *cache = g.GroupQueryAttention(
            linear(y, width, width + 2 * key_heads * head_size),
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
        presents.update(zip(slots, cache))
        y, _, _, x = add_and_norm(x, linear(y, width, width))
        gate = linear(y, width, inner)
        y = linear(g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(y, width, inner)), inner, width)
        if layer < layers - 1:
            y, _, _, x = add_and_norm(x, y)
    (y,) = add_and_norm(x, y, outputs=[True])
    logits = linear(y, width, vocabulary, (table, scales))
    g.output(logits, "logits", np.float16, "batch_size", "sequence_length", vocabulary)
    for slot, present in presents.items():
        shape = ("batch_size", key_heads, "total_sequence_length", "kv_cache_dim")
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
