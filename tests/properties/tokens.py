"""Random networks on [batch, length, width]: the layers of encoders and decoders."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

from tests.properties.network import MS, Network


class Tokens(Network):
    def build(self):
        width, batch = self.width(), self.pick("batch", "batch", 1)
        lengths = [
            1,
            2,
            *self.random.sample(range(3, 17), 3),
            *self.random.sample(range(17, 71), 2),
        ]
        sizes = [(1, 1), *((1 if batch == 1 else self.pick(1, 1, 2, 3), n) for n in lengths)]
        self.random.shuffle(sizes)
        self.form = self.packed_form()
        if self.maybe():
            feeds = [{"x": self.integers(0, 50, *size)} for size in sizes]
            (x, width), declared = self.embedding(width), [batch, "length"]
        else:
            feeds = [{"x": self.normal(*size, width)} for size in sizes]
            x, declared = "x", [batch, "length", width]
        self.widths[x] = width
        motifs = [self.normed_product, self.gate, self.chain, self.attention] * 2
        motifs += [self.rounding, self.halves, self.experts, self.joined, self.one_node_attention]
        motifs += [self.split_gate, self.skip_norm, self.modulated, self.along_length]
        outputs = self.grow(x, [*motifs, self.in_bytes])
        if self.maybe(0.35):
            outputs[-1] = self.head(outputs[-1], self.widths[outputs[-1]])
        return feeds, declared, outputs

    def width(self):
        if self.maybe(0.3):
            return self.pick(1, 2, 3, 4, 5, 7, 12, 33, 48, 96, 128, 130)
        return self.pick(8, 16, 20, 32, 32, 64, 6)

    def embedding(self, width):
        kind = self.pick("plain", "coarse", "4-bit", "plain", "coarse")
        if kind == "plain":
            y = self.op("Gather", self.weight(50, width), "x")
            return self.op("Mul", y, 1.5) if self.maybe(0.2) else y, width
        if kind == "4-bit":
            bits, blocks = self.pick(4, 4, 8), self.pick(2, 2, 3)
            codes, steps = (
                self.codes(50, 2 * bits * blocks),
                self.normal(50, blocks, scale=3 / 2**bits),
            )
            form = {"block_size": 16, "bits": bits, **MS}
            return self.op("GatherBlockQuantized", codes, "x", steps, **form), 16 * blocks
        # Rounding to bytes loses nothing of ones and minus ones.
        signs, width = self.op("Gather", np.sign(self.normal(50, 64)), "x"), -(-width // 4) * 4
        return self.packed_product(signs, 64, width, (4, 32, self.maybe() and "packed"), 4), width

    def packed_form(self):
        """The bits, the size of a block and the kind of zero points."""
        bits = self.pick(4, 4, 4, 8, 2)
        zeros = self.pick(None, None, "packed", "floats" if bits == 4 else "packed")
        return bits, self.pick(16, 16, 32, 64, 128), zeros

    def packed_product(self, x, k, n, form, accuracy_level=0):
        bits, block_size, zeros = form
        blocks = -(-k // block_size)
        shape = self.pick((n, blocks), (n * blocks,))
        weights = [
            self.codes(n, blocks, block_size * bits // 8),
            self.normal(*shape, scale=k**-0.5 * 3 / 2**bits),
        ]
        if zeros == "floats":
            weights.append(self.floats(8 + self.normal(*shape)))
        else:
            weights.append(self.codes(n, -(-blocks * bits // 8)) if zeros else "")
        weights += ["", self.normal(n)] * self.maybe(0.2)
        sizes = {"K": k, "N": n, "bits": bits, "block_size": block_size}
        return self.op("MatMulNBits", x, *weights, **sizes, accuracy_level=accuracy_level, **MS)

    def matrix(self, k, n, kind):
        scale = k**-0.5
        if kind == "halves":
            stored = self.normal(k, n, scale=scale).astype(np.float16)
            return self.op("Cast", stored, to=self.code)
        if kind == "transposed":
            return self.op("Transpose", self.weight(n, k, scale=scale))
        if kind == "bytes":
            steps = self.normal(n, scale=scale / 64)
            return self.op("DequantizeLinear", self.codes(k, n), steps, self.codes(n), axis=1)
        if kind == "blocks":
            codes = self.integers(-8, 8, k, n).astype(ml_dtypes.int4)
            steps = self.normal(-(-k // 16), n, scale=scale / 5)
            return self.op("DequantizeLinear", codes, steps, axis=0, block_size=16)
        return self.weight(k, n, scale=scale)

    def product(self, x, k, n, kind=None):
        usual = ["plain", "plain", "transposed", "halves", "4-bit"] * 2
        kind = kind or self.pick(*usual, "bytes", "blocks", "Gemm")
        if kind == "4-bit":
            y = self.packed_product(x, k, n, self.form if self.maybe(0.9) else self.packed_form())
        elif kind == "Gemm":
            rows, w = self.op("Reshape", x, [-1, k]), self.weight(n, k, scale=k**-0.5)
            y = self.op("Gemm", rows, w, self.weight(n), transB=1, alpha=self.pick(1.0, 0.5))
            shape = self.op("Concat", self.op("Shape", x, end=-1), [n], axis=0)
            y = self.op("Reshape", y, shape)
        else:
            y = self.op("MatMul", x, self.matrix(k, n, kind))
        self.seen(y)
        return self.seen(self.either_way("Add", y, self.row(n))) if self.maybe(0.4) else y

    def row(self, width):
        """A bias or a gain."""
        return self.weight(*self.pick(*[(width,)] * 5, (1, 1, width), (1,), ()))

    def norm(self, x, width):
        kinds = ["RMSNormalization", "SimplifiedLayerNormalization", "LayerNormalization"]
        kind = self.pick(*kinds, "spelled", "spelled", "none")
        if kind == "none":
            return x
        if kind != "spelled":
            shift = [self.weight(width)] * (kind == "LayerNormalization" and self.maybe())
            return self.seen(self.op(kind, x, self.weight(width), *shift, epsilon=0.1))
        # Decoders take a narrow row to float32 for this.
        dtype = self.dtype
        if widened := self.maybe():
            x, self.dtype = self.op("Cast", x, to=TensorProto.FLOAT), np.float32
        y, self.dtype = self.spelled_norm(x), dtype
        y = self.op("Cast", y, to=self.code) if widened else y
        gain = self.op("Add", 1.0, self.row(width)) if self.maybe(0.2) else self.row(width)
        return self.seen(self.either_way("Mul", gain, y))

    def spelled_norm(self, x):
        if self.maybe(0.4):
            x = self.seen(self.op("Sub", x, self.op("ReduceMean", x, [-1])))
        squares = self.op("Pow", x, 2.0) if self.maybe(0.7) else self.op("Mul", x, x)
        mean = self.op("ReduceMean", squares, self.pick(*[[-1]] * 8, [-2], [-2, -1]))
        padded, kind = self.either_way("Add", self.seen(mean), 0.1), self.pick(0, 0, 1, 2, 3)
        if kind == 3:
            return self.op("Mul", x, self.op("Pow", padded, -0.5))
        root = self.seen(self.op("Sqrt", padded))
        if kind == 0:
            return self.seen(self.op("Div", x, root))
        inverse = self.op("Reciprocal", root) if kind == 1 else self.op("Div", 1.0, root)
        return self.seen(self.either_way("Mul", inverse, x))

    def skip_norm(self, x, width):
        """The sum is a result too, and the next residual."""
        kind = self.pick("SkipSimplifiedLayerNormalization", "SkipLayerNormalization")
        weights = [self.weight(width) for _ in range(self.pick(1, 1, 2))]
        y, _, _, total = self.several(
            4, kind, self.product(x, width, width), x, *weights, epsilon=0.1, **MS
        )
        self.nodes[-1].output[1:3] = ["", ""]
        return self.op("Add", self.product(self.seen(y), width, width), self.seen(total)), width

    def normed_product(self, x, width):
        return self.product(self.norm(x, width), width, columns := self.width()), columns

    def gate(self, x, width):
        x, inner, kind = self.norm(x, width), self.width(), self.pick("plain", "4-bit", None)
        gate = self.activation(self.product(x, width, inner, kind))
        y = self.either_way(self.pick("Mul", "Add"), gate, self.product(x, width, inner, kind))
        return (self.product(y, inner, width), width) if self.maybe() else (y, inner)

    def split_gate(self, x, width):
        """One product for both halves, which lie side by side or take turns."""
        both = self.product(self.norm(x, width), width, 2 * (inner := self.width()))
        if self.maybe(0.7):
            gate, up = self.several(2, "Split", both, axis=-1, num_outputs=2)
        else:
            gate, up = (self.op("Slice", both, [i], [2**62], [-1], [2]) for i in range(2))
        return self.op("Mul", self.activation(gate), up), inner

    def chain(self, x, width):
        hidden = self.activation(self.product(x, width, inner := self.width(), "plain"))
        return self.product(hidden, inner, width, "plain"), width

    def modulated(self, x, width):
        """A factor for each token, text or column, which the data decides."""
        axis = self.pick(0, 1, 1, 2)
        source = self.op("ReduceMean", x, [axis])
        factor = self.product(source, 1 if axis == 2 else width, self.pick(1, width))
        y = self.either_way(self.pick("Mul", "Add", "Sub"), self.norm(x, width), factor)
        return self.product(y, width, columns := self.width()), columns

    def along_length(self, x, width):
        """As in a conformer or a state-space model."""
        taps, group = self.pick(1, 2, 3, 4, 7), self.pick(1, width, width)
        w = self.weight(width, width // group, taps, scale=(width // group * taps) ** -0.5)
        pads = self.pick([taps - 1, 0], [taps // 2, (taps - 1) // 2])
        y = self.op("Conv", self.op("Transpose", x, perm=[0, 2, 1]), w, pads=pads, group=group)
        y = self.op("Transpose", self.activation(y), perm=[0, 2, 1])
        return self.product(y, width, width), width

    def positions(self):
        return self.op("Range", 0, self.op("Gather", self.op("Shape", "x"), 1), 1)

    def rotated(self, x, depth):
        turns = [
            self.op("Gather", self.weight(71, depth, scale=0.7), self.positions()) for _ in "cs"
        ]
        low, high = (
            self.op("Slice", x, [a], [b], [-1]) for a, b in ((0, depth // 2), (depth // 2, depth))
        )
        swapped = self.op("Concat", self.op("Neg", high), low, axis=-1)
        return self.op("Add", self.op("Mul", x, turns[0]), self.op("Mul", swapped, turns[1]))

    def projected(self, x, width, sizes):
        x, kind = self.norm(x, width), self.pick("plain", "plain", "4-bit")
        if self.maybe(0.8):
            return [self.product(x, width, n, kind) for n in sizes]
        return self.several(3, "Split", self.product(x, width, sum(sizes), kind), sizes, axis=-1)

    def queries_keys_values(self, x, width, heads, depth):
        """Each is [batch, head, position, depth]. Keys may be shared, and follow earlier ones."""
        shared = self.pick(heads, heads, 1)
        q, k, v = (
            self.op("Transpose", self.op("Reshape", y, [0, 0, -1, depth]), perm=[0, 2, 1, 3])
            for y in self.projected(x, width, [heads * depth, shared * depth, shared * depth])
        )
        if self.maybe(0.15):
            q, k = (self.op("RMSNormalization", y, self.weight(depth), epsilon=0.1) for y in (q, k))
        if depth > 1 and self.maybe(0.25):
            q, k = self.rotated(q, depth), self.rotated(k, depth)
        if self.maybe(0.2):
            stack = self.op("Concat", self.op("Shape", k, end=2), [1, 1], axis=0)
            past = self.op("Expand", self.normal(self.pick(1, 5, 40), depth), stack)
            k, v = (self.op("Concat", past, y, axis=2) for y in (k, v))
        self.inner += [k, v]
        if shared < heads and self.maybe():
            k, v = (self.op("Expand", y, [1, heads, 1, 1]) for y in (k, v))
        return q, k, v

    def attention(self, x, width):
        heads, depth = self.pick(1, 2, 2, 3), self.pick(4, 6, 8, 16, 16, 1, 5, 32)
        q, k, v = self.queries_keys_values(x, width, heads, depth)
        q = self.op("Mul", q, depth**-0.5) if depth > 8 or self.maybe() else q
        scores = self.seen(self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2])))
        for step in self.random.sample(["Div", "Mul", "Tanh", "Max"], self.random.randint(0, 2)):
            scores = self.op(step, scores, *[1.5] * (step != "Tanh"))
        if self.maybe(0.2):
            scores = self.either_way("Add", scores, self.score_bias(scores, heads))
        if mask := self.pick(None, None, None, "chosen", "chosen", "added"):
            # Without the diagonal, the first query sees nothing.
            diagonal = self.pick(0, -1 if mask == "chosen" else 2)
            square = self.op("Expand", np.ones(1, bool), self.op("Shape", scores, start=2))
            seen = self.op("Trilu", square, diagonal, upper=0)
            if mask == "chosen":
                scores = self.op("Where", seen, scores, -np.inf)
            else:
                lowest = float(np.finfo(self.grid).min)
                scores = self.op("Add", scores, self.op("Where", seen, 0.0, lowest))
        axis = -1 if mask == "added" or self.maybe(0.9) else -2
        if self.maybe(0.2):
            weights = self.op("Softmax", self.op("Cast", scores, to=TensorProto.FLOAT), axis=axis)
            weights = self.op("Cast", weights, to=self.code)
        else:
            weights = self.op("Softmax", scores, axis=axis)
        if mask == "chosen":
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        y = self.op("Transpose", self.op("MatMul", self.seen(weights), v), perm=[0, 2, 1, 3])
        return self.op("Reshape", y, [0, 0, heads * depth]), heads * depth

    def score_bias(self, scores, heads):
        """It varies along some of the heads, the queries and the keys."""
        stack, rows, columns = self.pick(1, heads), self.pick(1, 70), self.pick(1, 110, 110)
        bias = self.normal(stack, rows, columns)
        return self.op("Slice", bias, [0, 0], self.op("Shape", scores, start=2), [1, 2])

    def one_node_attention(self, x, width):
        depth, causal = self.pick(8, 16, 16, 24), self.pick(0, 1)
        kind = self.pick("Attention", "Attention", "MultiHeadAttention")
        shared = 1 if kind == "Attention" else 2
        q, k, v = self.projected(x, width, [2 * depth, shared * depth, shared * depth])
        if kind == "Attention":
            form = {"q_num_heads": 2, "kv_num_heads": 1, "is_causal": causal}
            return self.op(kind, q, k, v, **form, softcap=self.pick(0.0, 0.0, 2.0)), 2 * depth
        return self.op(kind, q, k, v, num_heads=2, unidirectional=causal, **MS), 2 * depth

    def experts(self, x, width):
        """Each token's matrix is picked by its position, so that no last digit decides which."""
        chosen, columns = self.op("Sub", self.op("Mod", self.positions(), 5), 2), self.width()
        if self.maybe():
            picked = self.op("Gather", self.weight(3, width, columns, scale=width**-0.5), chosen)
            y, axis = self.op("MatMul", self.op("Unsqueeze", x, [2]), picked), 2
        else:
            picked = self.op("Gather", self.weight(3, columns, width, scale=width**-0.5), chosen)
            y, axis = self.op("MatMul", picked, self.op("Unsqueeze", x, [3])), 3
        return self.op("Squeeze", y, [axis]), columns

    def in_bytes(self, x, width):
        """The codes go by position too."""
        k = self.width()
        codes = self.op("Gather", self.codes(1, 70, k), self.positions(), axis=1)
        zeros = self.pick(np.uint8(128), self.codes(width))
        sums = self.op("MatMulInteger", codes, self.codes(k, width), np.uint8(131), zeros)
        y = self.op("Mul", self.op("Cast", sums, to=TensorProto.FLOAT), np.float32(k**-0.5 / 7000))
        return self.op("Add", self.activation(self.op("Cast", y, to=self.code)), x), width

    def joined(self, x, width):
        y, columns = self.normed_product(x, width)
        parts = self.random.sample([x, self.activation(y)], 2)
        return self.op("Concat", *parts, axis=-1), width + columns

    def halves(self, x, width):
        self.tolerance, columns = 2e-2, self.width()
        weights = self.normal(width, columns, scale=width**-0.5).astype(np.float16)
        y = self.op("MatMul", self.op("Cast", self.norm(x, width), to=TensorProto.FLOAT16), weights)
        return self.op("Cast", y, to=self.code), columns

    def head(self, x, width):
        y = self.activation(self.normed_product(x, width)[0])
        kind = self.pick("last", "last", "last", "Gather", "ReduceMean", "Softmax", "LogSoftmax")
        if kind == "last":
            return self.op("Slice", y, [-1], [2**62], [1])
        if kind == "Gather":
            return self.op(kind, y, self.pick(0, -1), axis=self.pick(0, 1, 1, 2))
        return self.op(kind, y, *[[1]] * (kind == "ReduceMean"))

    def rounding(self, x, width):
        """Casts of values that are exact, so that no last digit decides which way they round."""
        signs = self.op("Sign", self.op("Add", self.op("Abs", x), 1.0))
        exact = self.op("Mul", signs, self.normal(width))
        rounded = self.op("Cast", self.op("Cast", exact, to=TensorProto.BFLOAT16), to=self.code)
        return self.op("Add", self.norm(rounded, width), x), width
