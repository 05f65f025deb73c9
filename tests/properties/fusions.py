"""Random networks of the motifs that rules and shared dispatches look for, and near misses."""

import random
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto

from tests.rig.models import make_model, node

MS = {"domain": "com.microsoft"}


class Network:
    """Values are known by name. `widths` has the size of the axis that layers mix."""

    def __init__(self, seed):
        self.random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants, self.widths = [], {}, {}
        self.tolerance = 1e-4

    def op(self, op_type, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(op_type, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        value = np.float32(value) if isinstance(value, float) else np.asarray(value)
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def normal(self, *shape, scale=1.0):
        return (self._numbers.standard_normal(shape) * scale).astype(np.float32)

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def grow(self, x, motifs):
        """Add a few motifs, each on a recent value, and give the names of some outputs."""
        made = [x]
        for _ in range(self.random.randint(1, 4)):
            source = made[-1] if self.maybe(0.8) else self.random.choice(made)
            y, self.widths[y] = self.random.choice(motifs)(source, self.widths[source])
            peers = [x for x in made if self.widths[x] == self.widths[y]]
            if peers and self.maybe(0.3):
                total = self.op("Add", y, self.random.choice(peers))
                y, self.widths[total] = total, self.widths[y]
            made.append(y)
        return [y for y in made[1:] if y == made[-1] or self.maybe(0.25)]

    def activation(self, x):
        kind = self.random.choice(["Relu", "Tanh", "Identity", "silu", "gelu", "cancelling"])
        if kind == "cancelling":
            term = self.op("Tanh", x)
            return self.op("Sub", self.op("Add", x, term), term)
        if kind == "silu":
            return self.op("Mul", x, self.op("Sigmoid", x))
        if kind == "gelu":
            curve = self.op("Add", self.op("Erf", self.op("Div", x, 1.4142135)), 1.0)
            return self.op("Mul", self.op("Mul", x, curve), 0.5)
        return self.op(kind, x)


class Tokens(Network):
    """On [batch, length, width]."""

    def build(self):
        width, sizes = self.width(), [(1, 1), (1, self.random.randint(2, 9)), (2, 37)]
        batch = "batch"
        if self.maybe(0.3):
            batch, sizes[-1] = 1, (1, 37)
        self.random.shuffle(sizes)
        self.has_zero_points = self.maybe(0.3)
        if self.maybe():
            feeds = [{"x": self._numbers.integers(0, 50, size)} for size in sizes]
            (x, width), declared = self.embedding(width), [batch, "length"]
        else:
            feeds = [{"x": self.normal(*size, width)} for size in sizes]
            x, declared = "x", [batch, "length", width]
        self.widths[x] = width
        motifs = [self.normed_product, self.gate, self.chain, self.attention] * 2
        motifs += [self.rounding, self.halves, self.experts, self.joined, self.one_node_attention]
        outputs = self.grow(x, motifs)
        if self.maybe(0.25):
            outputs[-1] = self.last_position(outputs[-1], self.widths[outputs[-1]])
        return feeds, declared, outputs

    def embedding(self, width):
        kind = self.random.choice(["plain", "plain", "4-bit", "coarse"])
        if kind == "plain":
            return self.op("Gather", self.normal(50, width), "x"), width
        if kind == "4-bit":
            steps = self.normal(50, 2, scale=0.2)
            return self.op(
                "GatherBlockQuantized", self.codes(50, 16), "x", steps, block_size=16, **MS
            ), 32
        # Rounding to bytes loses nothing of ones and minus ones.
        signs, width = self.op("Gather", np.sign(self.normal(50, 64)), "x"), -(-width // 4) * 4
        return self.packed_product(signs, 64, width, 32, accuracy_level=4), width

    def codes(self, *shape):
        return self._numbers.integers(0, 256, shape).astype(np.uint8)

    def packed_product(self, x, k, n, block_size, **attributes):
        blocks = -(-k // block_size)
        weights = [
            self.codes(n, blocks, block_size // 2),
            self.normal(n, blocks, scale=k**-0.5 / 5),
        ]
        weights += [self.codes(n, -(-blocks // 2))] * self.has_zero_points
        return self.op(
            "MatMulNBits", x, *weights, K=k, N=n, block_size=block_size, **attributes, **MS
        )

    def width(self):
        return self.random.choice([8, 16, 20, 32, 32, 64, 6])

    def product(self, x, k, n, kind=None):
        kind = kind or self.random.choice(["plain", "plain", "transposed", "halves", "4-bit"])
        if kind == "4-bit":
            y = self.packed_product(x, k, n, 16)
        elif kind == "halves":
            stored = self.normal(k, n, scale=k**-0.5).astype(np.float16)
            y = self.op("MatMul", x, self.op("Cast", stored, to=TensorProto.FLOAT))
        elif kind == "transposed":
            y = self.op("MatMul", x, self.op("Transpose", self.normal(n, k, scale=k**-0.5)))
        else:
            y = self.op("MatMul", x, self.normal(k, n, scale=k**-0.5))
        return self.op("Add", y, self.normal(n)) if self.maybe(0.4) else y

    def norm(self, x, width):
        kind = self.random.choice(["RMSNormalization", "LayerNormalization", "spelled", "none"])
        if kind != "spelled":
            return x if kind == "none" else self.op(kind, x, self.normal(width), epsilon=0.1)
        if self.maybe():
            x = self.op("Sub", x, self.op("ReduceMean", x, [-1]))
        mean = self.op("ReduceMean", self.op("Pow", x, 2.0), [-1 if self.maybe(0.85) else -2])
        root = self.op("Sqrt", self.op("Add", mean, 0.1))
        y = (
            self.op("Div", x, root)
            if self.maybe()
            else self.op("Mul", self.op("Reciprocal", root), x)
        )
        return self.op("Mul", self.normal(width), y)

    def normed_product(self, x, width):
        return self.product(self.norm(x, width), width, columns := self.width()), columns

    def gate(self, x, width):
        x, inner, kind = (
            self.norm(x, width),
            self.width(),
            self.random.choice(["plain", "4-bit", None]),
        )
        gate = self.activation(self.product(x, width, inner, kind))
        y = self.op(self.random.choice(["Mul", "Add"]), gate, self.product(x, width, inner, kind))
        return (self.product(y, inner, width), width) if self.maybe() else (y, inner)

    def chain(self, x, width):
        hidden = self.activation(self.product(x, width, inner := self.width(), "plain"))
        return self.product(hidden, inner, width, "plain"), width

    def attention(self, x, width):
        x, heads, depth = (
            self.norm(x, width),
            self.random.choice([1, 2]),
            self.random.choice([4, 6, 8, 16]),
        )
        kind = self.random.choice(["plain", "plain", "4-bit"])
        q, k, v = (
            self.op("Transpose", self.op("Reshape", y, [0, 0, heads, depth]), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
            for y in [self.product(x, width, heads * depth, kind)]
        )
        scores = self.op("MatMul", q, k)
        for step in self.random.sample(["Div", "Mul", "Tanh", "Max"], self.random.randint(0, 2)):
            scores = self.op(step, scores, *[3.0] * (step != "Tanh"))
        if masked := self.maybe(0.4):
            # Without the diagonal, the first query sees nothing.
            diagonal, ones = self.random.choice([0, -1]), np.ones(1, bool)
            square = self.op("Expand", ones, self.op("Shape", scores, start=2))
            scores = self.op("Where", self.op("Trilu", square, diagonal, upper=0), scores, -np.inf)
        weights = self.op("Softmax", scores, axis=-1 if self.maybe(0.9) else -2)
        if masked:
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        y = self.op("Transpose", self.op("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.op("Reshape", y, [0, 0, heads * depth]), heads * depth

    def one_node_attention(self, x, width):
        depth, kind = self.random.choice([8, 16]), self.random.choice(["plain", "4-bit"])
        q, k, v = (self.product(x, width, n * depth, kind) for n in (2, 1, 1))
        causal = self.random.randint(0, 1)
        y = self.op("Attention", q, k, v, q_num_heads=2, kv_num_heads=1, is_causal=causal)
        return y, 2 * depth

    def experts(self, x, width):
        """Each token's matrix is picked by its position, so that no last digit decides which."""
        positions = self.op("Range", 0, self.op("Gather", self.op("Shape", x), 1), 1)
        chosen, columns = self.op("Sub", self.op("Mod", positions, 5), 2), self.width()
        if self.maybe():
            picked = self.op("Gather", self.normal(3, width, columns, scale=width**-0.5), chosen)
            y, axis = self.op("MatMul", self.op("Unsqueeze", x, [2]), picked), 2
        else:
            picked = self.op("Gather", self.normal(3, columns, width, scale=width**-0.5), chosen)
            y, axis = self.op("MatMul", picked, self.op("Unsqueeze", x, [3])), 3
        return self.op("Squeeze", y, [axis]), columns

    def joined(self, x, width):
        y, columns = self.normed_product(x, width)
        parts = self.random.sample([x, self.activation(y)], 2)
        return self.op("Concat", *parts, axis=-1), width + columns

    def halves(self, x, width):
        self.tolerance, columns = 2e-2, self.width()
        weights = self.normal(width, columns, scale=width**-0.5).astype(np.float16)
        y = self.op("MatMul", self.op("Cast", self.norm(x, width), to=TensorProto.FLOAT16), weights)
        return self.op("Cast", y, to=TensorProto.FLOAT), columns

    def last_position(self, x, width):
        y = self.activation(self.normed_product(x, width)[0])
        return self.op("Slice", y, [-1], [2**62], [1])

    def rounding(self, x, width):
        """Casts of values that are exact, so that no last digit decides which way they round."""
        signs = self.op("Sign", self.op("Add", self.op("Abs", x), 1.0))
        exact = self.op("Mul", signs, self.normal(width))
        rounded = self.op(
            "Cast", self.op("Cast", exact, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT
        )
        return self.op("Add", self.norm(rounded, width), x), width


class Images(Network):
    """On [batch, channels, height, width]. Every motif keeps the plane's size."""

    def build(self):
        channels = self.widths["x"] = self.channels()
        sizes = [
            (self.random.randint(1, 2), *self.random.choices(range(1, 14), k=2)) for _ in range(2)
        ]
        feeds = [{"x": self.normal(n, channels, *plane)} for n, *plane in sizes]
        motifs = [self.convolution, self.separable, self.dense, self.group_norm, self.excitation]
        motifs += [self.grouped, self.head]
        return feeds, ["batch", channels, "height", "width"], self.grow("x", motifs)

    def channels(self):
        return self.random.choice([3, 4, 8, 8, 12, 16])

    def conv(self, x, channels, maps, side, group=1):
        pads, depth = [side // 2] * 4, channels // group
        if side > 1 and self.maybe(0.3):
            fill = 0.0 if self.maybe(0.8) else 1.0
            x, pads = self.op("Pad", x, [0, 0, *pads[:2]] * 2, fill), [0] * 4
        w = self.normal(maps, depth, side, side, scale=depth**-0.5 / side)
        return self.activation(self.op("Conv", x, w, self.normal(maps), pads=pads, group=group))

    def grouped(self, x, channels):
        return self.conv(self.conv(x, channels, 16, 1), 16, 16, 3, self.random.choice([2, 4])), 16

    def head(self, x, channels):
        return self.conv(self.conv(x, channels, 28, 1), 28, 3, 3), 3

    def convolution(self, x, channels):
        return self.conv(x, channels, maps := self.channels(), self.random.choice([1, 3, 3])), maps

    def separable(self, x, channels):
        y = self.conv(x, channels, channels, 3, channels)
        return self.conv(y, channels, maps := self.channels(), 1), maps

    def dense(self, x, channels):
        y, maps = self.convolution(x, channels)
        return self.convolution(self.op("Concat", x, y, axis=1), channels + maps)

    def group_norm(self, x, channels):
        groups = self.random.choice([n for n in (1, 2, 4, channels) if channels % n == 0])
        grouped, gains = self.op("Reshape", x, [0, groups, -1]), self.normal(2, groups)
        y = self.op("InstanceNormalization", grouped, *gains, epsilon=0.1)
        return self.activation(self.op("Reshape", y, self.op("Shape", x))), channels

    def excitation(self, x, channels):
        gate = self.conv(self.op("GlobalAveragePool", x), channels, channels, 1)
        return self.op("Mul", x, self.op("Sigmoid", gate)), channels


class Sample(NamedTuple):
    model: ModelProto
    all_feeds: list
    tolerance: float


def sample(seed):
    """A model, and feeds for a few runs. Some models fix their sizes."""
    network = (Images if seed % 3 == 2 else Tokens)(seed)
    feeds, declared, outputs = network.build()
    if network.maybe(0.25):
        feeds, declared = feeds[:1], feeds[0]["x"].shape
    free = {"x": declared}
    model = make_model(network.nodes, feeds[0], network.constants, outputs=outputs, free=free)
    return Sample(model, feeds, network.tolerance)
