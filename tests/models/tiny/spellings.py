"""Pieces of a transformer, as torch's exporters write them."""

from onnxide_bench.models.builder import END, LOWEST


def dimension(g, x, axis):
    return g.Gather(g.Shape(x), axis, axis=0)


def shape_of(g, *sizes):
    """A shape at opset 11, from numbers and the names of scalars."""
    parts = [g.Unsqueeze(size, axes=[0]) if isinstance(size, str) else [size] for size in sizes]
    return g.Concat(*parts, axis=0)


def linear(g, x, inputs, outputs):
    return g.Add(g.weight(outputs), g.MatMul(x, g.matrix(inputs, outputs)))


def spelled_layer_norm(g, x, width, epsilon):
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), epsilon))
    return g.Add(g.Mul(g.Div(centred, deviation), g.weight(width, mean=1)), g.weight(width))


def spelled_feed_forward(g, x, width):
    x = linear(g, x, width, 4 * width)
    gelu = g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)
    return linear(g, gelu, 4 * width, width)


def scaled_dot_product(g, query, key, value, allowed, head_size):
    """The newer exporter's attention: it transposes keys in three dimensions, and zeroes NaNs."""
    shape = g.Shape(key, start=0)
    last, rows = g.Slice(shape, [-1], [END]), g.Slice(shape, [-2], [-1])
    leading = g.Slice(shape, [-END - 1], [-2])
    key = g.Transpose(g.Reshape(key, g.Concat([-1], rows, last, axis=0)), perm=[0, 2, 1])
    key = g.Reshape(key, g.Concat(leading, last, rows, axis=0))
    scale = head_size**-0.25
    scores = g.MatMul(g.Mul(query, scale), g.Mul(key, scale))
    weights = g.Softmax(g.Add(scores, g.Where(allowed, 0.0, LOWEST)), axis=-1)
    return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), value)
