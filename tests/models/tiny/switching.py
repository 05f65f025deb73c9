"""Whisper's merged decoder: one If, whose branches are the graphs with and without a cache."""

from functools import cache

import numpy as np
from onnx import numpy_helper

from onnxide_bench.models.builder import LOWEST, Builder
from onnxide_bench.models.feeds import switching_prompt
from tests.models.tiny.spellings import (
    dimension,
    linear,
    shape_of,
    spelled_feed_forward,
    spelled_layer_norm,
)

HEADS, HEAD_SIZE = 2, 16
WIDTH = HEADS * HEAD_SIZE


def switching_feeds(tokens=(5, 9, 200), layers=2, frames=11):
    return switching_prompt(tokens, layers, HEADS, HEAD_SIZE, frames)


def switching_decoder(vocabulary=300, layers=2, *, always_masks=False):
    """Older exports have no causal mask in the branch with a cache."""
    g = Builder(opset=11)
    g.input("input_ids", np.int64, "batch_size", "decoder_sequence_length")
    g.input("encoder_hidden_states", np.float32, "batch_size", "encoder_sequence_length / 2", WIDTH)
    slots = [
        (side, f"{layer}.{side}.{kind}")
        for layer in range(layers)
        for side in ("decoder", "encoder")
        for kind in ("key", "value")
    ]
    shapes = {"logits": ("batch_size", "decoder_sequence_length", vocabulary)}
    for side, slot in slots:
        past = (
            "past_decoder_sequence_length" if side == "decoder" else "encoder_sequence_length_out"
        )
        g.input(f"past_key_values.{slot}", np.float32, "batch_size", HEADS, past, HEAD_SIZE)
        total = f"{past} + 1" if side == "decoder" else past
        shapes[f"present.{slot}"] = ("batch_size", HEADS, total, HEAD_SIZE)

    @cache
    def nth_weight(_, shape, options):
        return g.weight(*shape, **dict(options))

    branches = {}
    for name, cached in [("else_branch", False), ("then_branch", True)]:
        branch = _Branch(g, nth_weight)
        for value, (output, shape) in zip(
            _decode(branch, vocabulary, layers, cached, always_masks), shapes.items()
        ):
            branch.output(value, output, np.float32, *shape)
        branches[name] = branch.branch(name)
    results = g.If(g.input("use_cache_branch", bool, 1), outputs=[True] * len(shapes), **branches)
    for value, (output, shape) in zip(results, shapes.items()):
        g.output(value, output, np.float32, *shape)
    return g.model("switching_decoder")


class _Branch(Builder):
    """Both branches ask for weights in the same order, and get the same ones."""

    def __init__(self, parent, nth_weight):
        super().__init__(parent.opset, parent)
        self._nth_weight, self._asked = nth_weight, 0

    def weight(self, *shape, **options):
        self._asked += 1
        return self._nth_weight(self._asked, shape, tuple(options.items()))


def _decode(g, vocabulary, layers, cached, always_masks):
    batch, length = dimension(g, "input_ids", 0), dimension(g, "input_ids", 1)
    start = dimension(g, "past_key_values.0.decoder.key", 2) if cached else g.constant(0)
    bounds = [g.Unsqueeze(bound, axes=[0]) for bound in (start, g.Add(start, length))]
    embedding = g.weight(vocabulary, WIDTH)
    x = g.Gather(embedding, g.Reshape("input_ids", shape_of(g, -1, length)))
    x = g.Add(x, g.Slice(g.weight(448, WIDTH), *bounds, [0], [1]))
    mask = None if cached else _causal_mask(g, batch, length)
    if cached and always_masks:
        end = g.Add(start, length)
        later = g.Greater(g.Range(0, end, 1), g.Unsqueeze(g.Range(start, end, 1), axes=[1]))
        mask = g.Where(later, LOWEST, 0.0)
    presents = []

    def split(x):
        return g.Transpose(
            g.Reshape(x, shape_of(g, batch, -1, HEADS, HEAD_SIZE)), perm=[0, 2, 1, 3]
        )

    def remember(x, slot):
        matrix, past = g.matrix(WIDTH, WIDTH), f"past_key_values.{slot}"
        if cached and "encoder" in slot:
            presents.append(g.constant(np.zeros((0, HEADS, 1, HEAD_SIZE), np.float32)))
            return past
        new = split(g.MatMul(x, matrix))
        presents.append(g.Concat(past, new, axis=2) if cached else new)
        return presents[-1]

    def attend(x, source, slot, mask=None):
        query = split(g.Mul(linear(g, x, WIDTH, WIDTH), HEAD_SIZE**-0.5))
        key, value = remember(source, f"{slot}.key"), remember(source, f"{slot}.value")
        rows = g.Mul(batch, HEADS)
        query, key, value = (
            g.Reshape(part, shape_of(g, rows, -1, HEAD_SIZE)) for part in (query, key, value)
        )
        scores, keys = g.MatMul(query, g.Transpose(key, perm=[0, 2, 1])), dimension(g, key, 1)
        if mask:
            scores = g.Add(g.Reshape(scores, shape_of(g, batch, HEADS, length, keys)), mask)
            scores = g.Reshape(scores, shape_of(g, rows, length, keys))
        y = g.MatMul(g.Softmax(scores, axis=2), value)
        y = g.Reshape(y, shape_of(g, batch, HEADS, length, HEAD_SIZE))
        y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), shape_of(g, batch, length, WIDTH))
        return linear(g, y, WIDTH, WIDTH)

    def norm(x):
        return spelled_layer_norm(g, x, WIDTH, 1e-5)

    for layer in range(layers):
        y = norm(x)
        x = g.Add(x, attend(y, y, f"{layer}.decoder", mask))
        x = g.Add(x, attend(norm(x), "encoder_hidden_states", f"{layer}.encoder"))
        x = g.Add(x, spelled_feed_forward(g, norm(x), WIDTH))
    return g.MatMul(norm(x), g.Transpose(embedding)), *presents


def _causal_mask(g, batch, length):
    def filled(shape, value):
        return g.ConstantOfShape(shape, value=numpy_helper.from_array(np.array([value])))

    places = g.Range(0, length, 1)
    earlier = g.Less(places, g.Reshape(g.Add(places, 1), shape_of(g, length, 1)))
    mask = g.Where(earlier, 0.0, filled(shape_of(g, length, length), np.float32(LOWEST)))
    # `expand` lets -1 keep a size, so the exporter replaces any -1 in the shape with 1.
    shape = g.Reshape(shape_of(g, batch, 1, length, length), [-1])
    ones = filled(g.Shape(shape), 1)
    shape = g.Where(g.Equal(shape, g.Mul(ones, -1)), ones, shape)
    return g.Expand(g.Unsqueeze(g.Unsqueeze(mask, axes=[0]), axes=[1]), shape)
