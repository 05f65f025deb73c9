"""DINOv2's graph, which resizes its position table to fit the picture."""

import numpy as np

from onnxide_bench.models.builder import END, Builder
from tests.models.tiny.spellings import scaled_dot_product


def vit(layers=2, heads=2, head_size=16, patch=14, grid=5):
    g, width = Builder(opset=20), heads * head_size
    pixels = g.input("pixel_values", np.float32, "batch", 3, "height", "width")
    batch = g.Shape(pixels, start=0, end=1)
    rows, columns = (g.Div(g.Squeeze(g.Shape(pixels, start=a, end=a + 1)), patch) for a in (2, 3))
    patches = g.Mul(columns, rows)
    count = g.Add(1, patches)
    length = g.Reshape(count, [-1])

    def reshape(x, *parts):
        return g.Reshape(x, g.Concat(*parts, axis=0), allowzero=1)

    kernel = g.weight(width, 3, patch, patch, scale=0.04)
    x = g.Conv(pixels, kernel, g.weight(width), strides=[patch] * 2, kernel_shape=[patch] * 2)
    x = g.Transpose(reshape(x, batch, [width], g.Reshape(patches, [-1])), perm=[0, 2, 1])
    first = g.Expand(g.weight(1, 1, width), g.Concat(batch, [1], [1], axis=0))
    x = g.Add(g.Concat(first, x, axis=1), _positions(g, width, grid, rows, columns))
    queries = g.Unsqueeze(g.Unsqueeze(g.Range(0, count, 1), [0, 1]), [3])
    allowed = g.Expand(g.GreaterOrEqual(queries, 0), g.Concat(batch, [1], length, length, axis=0))

    def norm(x):
        gain, shift = g.weight(width, mean=1), g.weight(width)
        return g.LayerNormalization(x, gain, shift, axis=-1, epsilon=1e-6, stash_type=1)

    def linear(x, inputs=width, outputs=width):
        return g.Add(g.MatMul(x, g.matrix(inputs, outputs)), g.weight(outputs))

    def project(x):
        return g.Transpose(reshape(linear(x), batch, length, [-1], [head_size]), perm=[0, 2, 1, 3])

    for _ in range(layers):
        y = norm(x)
        y = scaled_dot_product(g, project(y), project(y), project(y), allowed, head_size)
        y = g.Transpose(reshape(y, batch, [heads], length, [head_size]), perm=[0, 2, 1, 3])
        x = g.Add(g.Mul(linear(reshape(y, batch, length, [-1])), g.weight(width, mean=1)), x)
        y = linear(g.Gelu(linear(norm(x), outputs=4 * width), approximate="none"), 4 * width)
        x = g.Add(g.Mul(y, g.weight(width, mean=1)), x)
    tokens = f"((width//{patch}))*((height//{patch})) + 1"
    g.output(norm(x), "last_hidden_state", np.float32, "batch", tokens, width)
    return g.model("vit")


def _positions(g, width, grid, rows, columns):
    table = g.weight(1, 1 + grid * grid, width, scale=1)
    square = g.Reshape(g.Slice(table, [1], [END], [1], [1]), [1, grid, grid, width], allowzero=1)
    extent = g.Concat(g.Reshape(rows, [-1]), g.Reshape(columns, [-1]), axis=0)
    sizes = g.Concat([1, width], extent, axis=0)
    resized = g.Resize(g.Transpose(square, perm=[0, 3, 1, 2]), "", "", sizes, mode="cubic")
    flat = g.Reshape(g.Transpose(resized, perm=[0, 2, 3, 1]), [1, -1, width], allowzero=1)
    return g.Concat(g.Slice(table, [0], [1], [1], [1]), flat, axis=1)
