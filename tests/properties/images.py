"""Random networks on [batch, channels, ...]: the layers of classifiers, U-Nets and vocoders."""

import math

import numpy as np
from onnx import TensorProto

from tests.properties.network import Network


class Images(Network):
    """Every motif keeps the plane's size."""

    def build(self):
        channels = self.widths["x"] = self.channels()
        self.rank = self.pick(*[2] * 6, 1, 3)
        sides = range(1, {1: 70, 2: 18, 3: 7}[self.rank])
        feeds = [
            {
                "x": self.normal(
                    self.pick(1, 1, 2), channels, *self.random.choices(sides, k=self.rank)
                )
            }
            for _ in range(5)
        ]
        motifs = [self.convolution, self.separable, self.dense, self.group_norm, self.excitation]
        motifs += [self.grouped, self.head, self.separable, self.odd_window, self.down_and_up]
        motifs += [self.shuffled, self.channels_last, self.pooled, self.in_bytes]
        return feeds, ["batch", channels, *"dhw"[: self.rank]], self.grow("x", motifs)

    def channels(self):
        return (
            self.pick(1, 2, 5, 6, 7, 24, 33) if self.maybe(0.25) else self.pick(3, 4, 8, 8, 12, 16)
        )

    def per_channel(self, channels):
        return self.weight(channels, *[1] * self.rank)

    def filtered(self, x, channels, maps, kernel, group=1, **window):
        depth = channels // group
        w = self.weight(maps, depth, *kernel, scale=(depth * math.prod(kernel)) ** -0.5)
        bias = [self.weight(maps)] * self.maybe(0.8)
        y = self.seen(self.op("Conv", x, w, *bias, group=group, **window))
        kind = self.pick(*[None] * 9, "BatchNormalization", "Mul", "PRelu")
        if kind == "BatchNormalization":
            y = self.op(kind, y, *self.normal(3, maps), self.floats(1 + abs(self.normal(maps))))
        elif kind:
            y = self.op(kind, y, self.per_channel(maps))
        return self.activation(y)

    def conv(self, x, channels, maps, side, group=1):
        pads = [side // 2] * self.rank
        if side > 1 and self.maybe(0.3):
            fill, mode = self.pick(0.0, 0.0, 0.0, 1.0), self.pick(*["constant"] * 4, "edge")
            x, pads = (
                self.seen(self.op("Pad", x, [0, 0, *pads] * 2, fill, mode=mode)),
                [0] * self.rank,
            )
        return self.filtered(x, channels, maps, [side] * self.rank, group, pads=pads * 2)

    def grouped(self, x, channels):
        return self.conv(self.conv(x, channels, 16, 1), 16, 16, 3, self.pick(2, 4)), 16

    def head(self, x, channels):
        return self.conv(self.conv(x, channels, 28, 1), 28, maps := self.pick(1, 3, 3), 3), maps

    def convolution(self, x, channels):
        return self.conv(x, channels, maps := self.channels(), self.pick(1, 3, 3)), maps

    def separable(self, x, channels):
        depth = channels * self.pick(1, 1, 1, 2)
        y = self.conv(x, channels, depth, self.pick(3, 3, 5), channels)
        for _ in range(self.pick(1, 1, 2)):
            y, depth = self.conv(y, depth, maps := self.channels(), 1), maps
        return y, depth

    def odd_window(self, x, channels):
        """Even, lopsided or dilated."""
        kernel, dilations = (
            self.random.choices(each, k=self.rank) for each in ([1, 2, 3, 4], [1, 1, 2])
        )
        total = (np.array(kernel) - 1) * dilations
        before = np.array([self.random.randint(0, n) for n in total])
        window = {"pads": [*before.tolist(), *(total - before).tolist()], "dilations": dilations}
        maps, group = self.pick((channels, channels), (self.channels(), 1))
        return self.filtered(x, channels, maps, kernel, group, **window), maps

    def down_and_up(self, x, channels):
        strides, group = [2] * self.rank, self.pick(1, channels)
        window = self.pick({"pads": [1, 1] * self.rank}, {"auto_pad": "SAME_UPPER"})
        y = self.filtered(x, channels, channels, [3] * self.rank, group, strides=strides, **window)
        y = self.conv(y, channels, maps := self.channels(), 1)
        if self.maybe():
            side = self.pick(2, 3, 4)
            w = self.weight(maps, maps, *[side] * self.rank, scale=maps**-0.5)
            y = self.op("ConvTranspose", y, w, self.weight(maps), strides=strides)
        else:
            y = self.op(
                "Resize", y, "", np.float32([1, 1, *strides]), mode=self.pick("nearest", "linear")
            )
        y = self.op(
            "Slice",
            self.seen(y),
            [0] * self.rank,
            self.op("Shape", x, start=2),
            [*range(2, 2 + self.rank)],
        )
        return self.convolution(self.op("Concat", y, x, axis=1), maps + channels)

    def dense(self, x, channels):
        y, maps = self.convolution(x, channels)
        return self.convolution(self.op("Concat", x, y, axis=1), channels + maps)

    def shuffled(self, x, channels):
        """Half of the channels pass a layer, and then take turns with the others."""
        y = self.conv(x, channels, 2 * (half := self.channels()), 1)
        kept, y = self.several(2, "Split", y, axis=1, num_outputs=2)
        both = self.op("Concat", kept, self.conv(y, half, half, 3, half), axis=1)
        turned = self.op("Transpose", self.op("Reshape", both, [0, 2, half, -1]), perm=[0, 2, 1, 3])
        return self.op("Reshape", turned, self.op("Shape", both)), 2 * half

    def channels_last(self, x, channels):
        """As in ConvNeXt."""
        plane, inner = range(2, 2 + self.rank), self.channels()
        y = self.op("Transpose", self.conv(x, channels, channels, 3, channels), perm=[0, *plane, 1])
        y = self.op("LayerNormalization", y, *self.normal(2, channels), epsilon=0.1)
        y = self.activation(
            self.op("MatMul", y, self.weight(channels, inner, scale=channels**-0.5))
        )
        y = self.op("MatMul", y, self.weight(inner, channels, scale=inner**-0.5))
        return self.op("Transpose", y, perm=[0, self.rank + 1, *range(1, self.rank + 1)]), channels

    def in_bytes(self, x, channels):
        """Of the model's input, so that no last digit decides a code."""
        depth, maps, side = self.widths["x"], self.pick(8, 16, 16, 36, 5), self.pick(1, 3)
        image = self.op("Cast", "x", to=TensorProto.FLOAT)
        codes, step, zero = self.several(3, "DynamicQuantizeLinear", image)
        w, pads = self.codes(maps, depth, *[side] * self.rank), [side // 2] * 2 * self.rank
        sums = self.op("ConvInteger", codes, w, zero, np.uint8(self.pick(128, 120)), pads=pads)
        scale = self.op("Mul", step, np.float32((depth * side**self.rank) ** -0.5 / 70))
        y = self.op("Mul", self.op("Cast", sums, to=TensorProto.FLOAT), scale)
        y = self.activation(
            self.op("Add", self.op("Cast", y, to=self.code), self.per_channel(maps))
        )
        return self.op("Add", y, self.conv(x, channels, maps, 1)), maps

    def pooled(self, x, channels):
        y, maps = self.convolution(x, channels)
        window = {"kernel_shape": [3] * self.rank, "pads": [1, 1] * self.rank}
        return self.op(self.pick("MaxPool", "AveragePool"), y, **window), maps

    def group_norm(self, x, channels):
        groups = self.random.choice([n for n in (1, 2, 4, channels) if channels % n == 0])
        grouped, gains = self.op("Reshape", x, [0, groups, -1]), self.normal(2, groups)
        y = self.op("InstanceNormalization", grouped, *gains, epsilon=0.1)
        y = self.op("Reshape", y, self.op("Shape", x))
        if self.maybe():
            y = self.op(
                "Add", self.op("Mul", y, self.per_channel(channels)), self.per_channel(channels)
            )
        return self.activation(y), channels

    def excitation(self, x, channels):
        gate = self.conv(self.seen(self.op("GlobalAveragePool", x)), channels, channels, 1)
        return self.either_way("Mul", x, self.op("Sigmoid", gate)), channels
