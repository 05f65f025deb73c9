"""MiniLM's graph."""

import numpy as np
from onnx import TensorProto

from onnxide_bench.models.builder import LOWEST, Builder
from tests.models.tiny.spellings import (
    dimension,
    linear,
    shape_of,
    spelled_feed_forward,
    spelled_layer_norm,
)


def bert(vocabulary=300, layers=2, heads=4, head_size=8, positions=512):
    g, width = Builder(opset=11), heads * head_size
    ids, mask, types = (
        g.input(name, np.int64, "batch_size", "sequence_length")
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    mask = g.Cast(g.Unsqueeze(g.Unsqueeze(mask, axes=[1]), axes=[2]), to=TensorProto.FLOAT)
    bias = g.Mul(g.Sub(1.0, mask), LOWEST)
    length = g.Unsqueeze(dimension(g, ids, 1), axes=[0])
    places = g.Slice(g.initializer(np.arange(positions)[None]), [0], length, [1], [1])
    x = g.Add(g.Gather(g.weight(vocabulary, width), ids), g.Gather(g.weight(2, width), types))
    x = g.Add(x, g.Gather(g.weight(positions, width), places))

    def norm(x):
        return spelled_layer_norm(g, x, width, 1e-12)

    def reshape(x, *last):
        return g.Reshape(x, shape_of(g, dimension(g, x, 0), dimension(g, x, 1), *last))

    def project(x, perm):
        return g.Transpose(reshape(linear(g, x, width, width), heads, head_size), perm=perm)

    x = norm(x)
    for _ in range(layers):
        scores = g.MatMul(project(x, [0, 2, 1, 3]), project(x, [0, 2, 3, 1]))
        weights = g.Softmax(g.Add(g.Div(scores, head_size**0.5), bias), axis=3)
        mixed = g.Transpose(g.MatMul(weights, project(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = norm(g.Add(linear(g, reshape(mixed, width), width, width), x))
        x = norm(g.Add(spelled_feed_forward(g, x, width), x))
    g.output(x, "last_hidden_state", np.float32, "batch_size", "sequence_length", width)
    return g.model("bert")
