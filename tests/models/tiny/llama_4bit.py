"""SmolLM2's graph from onnxruntime-genai's builder: float16, 4-bit weights, fused operators."""

import numpy as np
from onnx import TensorProto

from tests.models.feeds import prompt
from tests.models.tiny.builder import Builder
from tests.models.tiny.llama import FREQUENCIES, HEAD_SIZE, HEADS, INNER, KEY_HEADS, WIDTH

BLOCK = 32
_PACKED = {"domain": "com.microsoft", "bits": 4, "block_size": BLOCK}


def llama_4bit_feeds(tokens=(1, 7, 42, 19, 3), layers=2):
    return prompt(tokens, layers, KEY_HEADS, HEAD_SIZE, np.float16, positions=False)


def llama_4bit(vocabulary=300, layers=2, positions=2048):
    g = Builder(opset=22)
    ids = g.input("input_ids", np.int64, "batch_size", "sequence_length")
    mask = g.input("attention_mask", np.int64, "batch_size", "total_sequence_length")
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), 1, axis=0), to=TensorProto.INT32)
    angles = np.outer(np.arange(positions), FREQUENCIES)
    tables = [g.initializer(wave(angles).astype(np.float16)) for wave in (np.cos, np.sin)]

    def packed(inputs, outputs):
        blocks = (outputs, inputs // BLOCK)
        nibbles = g.random.normal(8, 3, (2, *blocks, BLOCK // 2)).round().clip(0, 15).astype("u1")
        scales = g.random.uniform(0.2, 0.4, blocks) * g.random.choice([-1, 1], blocks) / inputs**0.5
        return g.initializer(nibbles[0] | nibbles[1] << 4), g.initializer(scales.astype("f2"))

    def linear(x, inputs, outputs, weights=None):
        weights = weights or packed(inputs, outputs)
        return g.MatMulNBits(x, *weights, K=inputs, N=outputs, accuracy_level=4, **_PACKED)

    def gain():
        return g.weight(WIDTH, mean=1, dtype=np.float16)

    def add_and_norm(x, y, outputs=(True, False, False, True)):
        return g.SkipSimplifiedLayerNormalization(
            x, y, gain(), outputs=outputs, epsilon=1e-5, domain="com.microsoft"
        )

    # The embedding and the last projection share one packed table.
    table, scales = packed(WIDTH, vocabulary)
    rows = g.Reshape(table, [vocabulary, WIDTH // 2])
    x = g.GatherBlockQuantized(rows, ids, scales, gather_axis=0, quantize_axis=1, **_PACKED)
    y = g.SimplifiedLayerNormalization(x, gain(), epsilon=1e-5, axis=-1, stash_type=1)
    presents = {}
    for layer in range(layers):
        slots = [f"{layer}.key", f"{layer}.value"]
        shape = ("batch_size", KEY_HEADS, "past_sequence_length", "kv_cache_dim")
        pasts = [g.input(f"past_key_values.{slot}", np.float16, *shape) for slot in slots]
        y, *cache = g.GroupQueryAttention(
            linear(y, WIDTH, WIDTH + 2 * KEY_HEADS * HEAD_SIZE),
            *("", "", *pasts, last, total, *tables, "", "", ""),
            outputs=[True] * 3,
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            scale=HEAD_SIZE**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
        )
        presents.update(zip(slots, cache))
        y, _, _, x = add_and_norm(x, linear(y, WIDTH, WIDTH))
        gate = linear(y, WIDTH, INNER)
        y = linear(g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(y, WIDTH, INNER)), INNER, WIDTH)
        if layer < layers - 1:
            y, _, _, x = add_and_norm(x, y)
    (y,) = add_and_norm(x, y, outputs=[True])
    logits = linear(y, WIDTH, vocabulary, (table, scales))
    g.output(logits, "logits", np.float16, "batch_size", "sequence_length", vocabulary)
    for slot, present in presents.items():
        shape = ("batch_size", KEY_HEADS, "total_sequence_length", "kv_cache_dim")
        g.output(present, f"present.{slot}", np.float16, *shape)
    return g.model("llama_4bit")
