"""What the random networks of `tokens.py` and `images.py` have in common."""

import random

import numpy as np
from onnx import helper

from tests.rig.models import node

MS = {"domain": "com.microsoft"}


class Network:
    """Values are known by name. `widths` has the size of the axis that layers mix.

    Floats take the values of `grid`, and have the type `dtype`. So a seed gives a float16 network
    and its twin in float32, which is a far sharper oracle than a CPU's float16.
    """

    def __init__(self, seed, grid=np.float32, dtype=np.float32):
        self.random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.grid, self.dtype = grid, dtype
        self.code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes, self.constants, self.widths, self._weights = [], {}, {}, {}
        self.tolerance = 1e-4 if grid is np.float32 else 1e-2
        self.inner = []
        """Values inside motifs that may be outputs too."""

    def op(self, op_type, *inputs, **attributes):
        return self.several(1, op_type, *inputs, **attributes)[0]

    def several(self, count, op_type, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [f"v{len(self.nodes)}" + "_" * i for i in range(count)]
        self.nodes.append(node(op_type, names, results, **attributes))
        return results

    def either_way(self, op_type, a, b):
        return self.op(op_type, *self.random.sample([a, b], 2))

    def seen(self, x):
        self.inner.append(x)
        return x

    def constant(self, value):
        value = self.floats(value) if isinstance(value, float) else np.asarray(value)
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def weight(self, *shape, scale=1.0):
        """A constant, at times tied to an earlier one."""
        if (shape, scale) not in self._weights or self.maybe(0.9):
            self._weights[shape, scale] = self.constant(self.normal(*shape, scale=scale))
        return self._weights[shape, scale]

    def floats(self, values):
        return np.asarray(values, self.grid).astype(self.dtype)

    def normal(self, *shape, scale=1.0):
        return self.floats(self._numbers.standard_normal(shape) * scale)

    def integers(self, low, high, *shape):
        return self._numbers.integers(low, high, shape)

    def codes(self, *shape):
        return self.integers(0, 256, *shape).astype(np.uint8)

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def pick(self, *choices):
        return self.random.choice(choices)

    def grow(self, x, motifs):
        """Add a few motifs, each on a recent value, and give the names of some outputs."""
        made = [x]
        for _ in range(self.random.randint(1, 4)):
            source = made[-1] if self.maybe(0.8) else self.random.choice(made)
            y, self.widths[y] = self.random.choice(motifs)(source, self.widths[source])
            peers = [x for x in made if self.widths[x] == self.widths[y]]
            if peers and self.maybe(0.3):
                total = self.either_way("Add", y, self.random.choice(peers))
                y, self.widths[total] = total, self.widths[y]
            made.append(y)
        return [y for y in made[1:] if y == made[-1] or self.maybe(0.25)]

    def shared(self):
        """Outputs that a fusion would rather not store."""
        count = min(self.pick(0, 0, 0, 1, 1, 3), len(self.inner))
        return self.random.sample(self.inner, count)

    def activation(self, x):
        if self.maybe(0.2):
            kind = self.pick("Clip", "HardSwish", "LeakyRelu", "Gelu", "QuickGelu", "Neg")
            bounds = [-1.0, 6.0] * (kind == "Clip")
            return self.seen(self.op(kind, x, *bounds, **MS if kind == "QuickGelu" else {}))
        kind = self.pick("Relu", "Tanh", "Identity", "silu", "gelu", "cancelling")
        if kind == "cancelling":
            term = self.op("Tanh", x)
            return self.op("Sub", self.op("Add", x, term), term)
        if kind == "silu":
            return self.either_way("Mul", x, self.op("Sigmoid", x))
        if kind == "gelu":
            curve = self.op("Add", self.op("Erf", self.seen(self.op("Div", x, 1.4142135))), 1.0)
            return self.op("Mul", self.op("Mul", x, curve), 0.5)
        return self.seen(self.op(kind, x))
