"""SmolLM2's graph from torch's exporter, with its cache as inputs and outputs."""

import numpy as np
from onnx import TensorProto

from onnxide_bench.models.builder import END, Builder
from onnxide_bench.models.feeds import prompt
from tests.models.tiny.spellings import scaled_dot_product

HEADS, KEY_HEADS, HEAD_SIZE = 4, 2, 16
WIDTH, INNER = HEADS * HEAD_SIZE, 96
FREQUENCIES = 1e5 ** -np.arange(0, 1, 2 / HEAD_SIZE)


def llama_feeds(tokens=(1, 7, 42, 19, 3), layers=2):
    return prompt(tokens, layers, KEY_HEADS, HEAD_SIZE)


def llama(vocabulary=300, layers=2):
    g = Builder(opset=20)
    ids = g.input("input_ids", np.int64, "batch", "seq")
    mask = g.input("attention_mask", np.int64, "batch", "total")
    positions = g.input("position_ids", np.int64, "batch", "seq")
    slots = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    pasts = [
        g.input(f"past_key_values.{slot}", np.float32, "batch", KEY_HEADS, "past", HEAD_SIZE)
        for slot in slots
    ]
    # The exporter reads each size from whichever input it met it in.
    batch, length = g.Shape(pasts[-1], start=0, end=1), g.Shape(positions, start=1, end=2)
    lengths = [g.Squeeze(g.Shape(past, start=2, end=3)) for past in pasts]
    totals = [g.Reshape(g.Add(past, g.Squeeze(length)), [-1]) for past in lengths]
    allowed = _causal_mask(g, mask, batch, length, lengths[0])
    angles = g.Mul(g.Cast(g.Unsqueeze(positions, [2]), to=TensorProto.FLOAT), FREQUENCIES)
    angles = g.Concat(angles, angles, axis=-1)
    cos, sin = g.Unsqueeze(g.Cos(angles), [1]), g.Unsqueeze(g.Sin(angles), [1])

    def reshape(x, *parts):
        return g.Reshape(x, g.Concat(batch, *parts, axis=0), allowzero=1)

    def project(x, heads):
        x = g.MatMul(x, g.matrix(WIDTH, heads * HEAD_SIZE))
        return g.Transpose(reshape(x, length, [-1], [HEAD_SIZE]), perm=[0, 2, 1, 3])

    def rotate(x):
        half = HEAD_SIZE // 2
        low, high = g.Slice(x, [0], [half], [3], [1]), g.Slice(x, [half], [END], [3], [1])
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(high), low, axis=-1), sin))

    presents = []

    def append_and_repeat(x):
        past, total = pasts[len(presents)], totals[len(presents)]
        presents.append(g.Concat(past, x, axis=-2))
        shape = g.Concat(batch, [KEY_HEADS], [HEADS // KEY_HEADS], total, [HEAD_SIZE], axis=0)
        return reshape(g.Expand(g.Unsqueeze(presents[-1], [2]), shape), [HEADS], total, [HEAD_SIZE])

    embedding = g.weight(vocabulary, WIDTH)
    x = g.Gather(embedding, ids, axis=0)
    for _ in range(layers):
        y = _rms_norm(g, x)
        query = rotate(project(y, HEADS))
        key = append_and_repeat(rotate(project(y, KEY_HEADS)))
        value = append_and_repeat(project(y, KEY_HEADS))
        y = scaled_dot_product(g, query, key, value, allowed, HEAD_SIZE)
        y = reshape(g.Transpose(y, perm=[0, 2, 1, 3]), length, [-1])
        x = g.Add(x, g.MatMul(y, g.matrix(WIDTH, WIDTH)))
        y = _rms_norm(g, x)
        gate = g.MatMul(y, g.matrix(WIDTH, INNER))
        y = g.Mul(g.Mul(gate, g.Sigmoid(gate)), g.MatMul(y, g.matrix(WIDTH, INNER)))
        x = g.Add(x, g.MatMul(y, g.matrix(INNER, WIDTH)))
    logits = g.MatMul(_rms_norm(g, x), g.Transpose(embedding, perm=[1, 0]))
    g.output(logits, "logits", np.float32, "batch", "seq", vocabulary)
    for slot, present in zip(slots, presents):
        total = "past + seq" if slot.endswith("key") else "seq + past"
        g.output(present, f"present.{slot}", np.float32, "batch", KEY_HEADS, total, HEAD_SIZE)
    return g.model("llama")


def _rms_norm(g, x):
    root = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1], keepdims=1), 1e-5))
    return g.Mul(g.weight(WIDTH, mean=1), g.Mul(x, g.Reciprocal(root)))


def _causal_mask(g, mask, batch, length, past):
    total = g.Add(past, g.Squeeze(length))
    rows = g.Unsqueeze(g.Unsqueeze(g.Range(0, g.Squeeze(batch), 1), [1, 2]), [3])
    queries = g.Add(g.Range(0, g.Squeeze(length), 1), past)
    queries = g.Unsqueeze(g.Unsqueeze(queries, [0, 1]), [3])
    keys = g.Unsqueeze(g.Unsqueeze(g.Range(0, total, 1), [0, 1]), [2])
    shape = g.Shape(g.Max(rows, keys), start=0)
    places = g.Concat(*(g.Unsqueeze(g.Expand(i, shape), [-1]) for i in (rows, keys)), axis=-1)
    unpadded = g.GatherND(g.Cast(mask, to=TensorProto.BOOL), places, batch_dims=0)
    allowed = g.And(g.And(True, g.LessOrEqual(keys, queries)), unpadded)
    return g.Expand(allowed, g.Concat(batch, [1], length, g.Reshape(total, [-1]), axis=0))
