"""ResNet-50's and MobileNetV2's graphs, their batch norms folded as the exporters leave them."""

import numpy as np

from onnxide_bench.models.builder import Builder


def resnet(dynamo=True, classes=10):
    g = Builder(opset=20 if dynamo else 17)
    x = g.Relu(_conv(g, _pixels(g), 3, 16, kernel=7, stride=2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=0)
    for inputs, outputs, stride in [(16, 32, 1), (32, 32, 1), (32, 64, 2), (64, 64, 1)]:
        narrow = outputs // 4
        y = g.Relu(_conv(g, x, inputs, narrow))
        y = g.Relu(_conv(g, y, narrow, narrow, kernel=3, stride=stride))
        y = _conv(g, y, narrow, outputs)
        x = g.Relu(g.Add(y, x if inputs == outputs else _conv(g, x, inputs, outputs, 1, stride)))
    return _classify(g, x, 64, classes, "resnet")


def mobilenet(classes=10):
    g = Builder(opset=17)
    x = g.Clip(_conv(g, _pixels(g), 3, 8, kernel=3, stride=2), 0.0, 6.0)
    for inputs, outputs, stride in [(8, 12, 2), (12, 12, 1), (12, 24, 2), (24, 24, 1)]:
        wide = 6 * inputs
        y = g.Clip(_conv(g, x, inputs, wide), 0.0, 6.0)
        y = g.Clip(_conv(g, y, wide, wide, kernel=3, stride=stride, group=wide), 0.0, 6.0)
        y = _conv(g, y, wide, outputs)
        x = g.Add(x, y) if inputs == outputs else y
    return _classify(g, x, 24, classes, "mobilenet")


def _pixels(g):
    return g.input("pixel_values", np.float32, "batch", 3, "height", "width")


def _conv(g, x, inputs, outputs, kernel=1, stride=1, group=1):
    depth = inputs // group
    return g.Conv(
        x,
        g.weight(outputs, depth, kernel, kernel, scale=(2 / depth) ** 0.5 / kernel),
        g.weight(outputs),
        kernel_shape=[kernel] * 2,
        strides=[stride] * 2,
        pads=[kernel // 2] * 4,
        dilations=[1, 1],
        group=group,
    )


def _classify(g, x, channels, classes, name):
    if g.opset >= 18:
        x = g.Reshape(g.ReduceMean(x, [-1, -2], keepdims=1), [-1, channels], allowzero=1)
    else:
        x = g.Flatten(g.GlobalAveragePool(x), axis=1)
    logits = g.Gemm(x, g.weight(classes, channels), g.weight(classes), transB=1)
    g.output(logits, "logits", np.float32, "batch", classes)
    return g.model(name)
