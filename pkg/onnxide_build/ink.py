"""Writes the video example's model, a cartoon filter: `python -m onnxide_build.ink PATH`."""

import sys

import numpy as np
import onnx
from onnx import numpy_helper, parser

_GRAPH = """
<ir_version: 10, opset_import: ["" : 21]>
ink (float[1, 3, height, width] picture) => (float[1, 3, height, width] drawing)
<int64[8] margin = {0, 0, 2, 2, 0, 0, 2, 2}, int64[1] channels = {1},
 float levels = {5}, float gain = {-12}, float threshold = {4}>
{
    padded = Pad <mode = "edge"> (picture, margin)
    smooth = Conv <group = 3> (padded, blur)
    scaled = Mul(smooth, levels)
    steps = Round(scaled)
    flat = Div(steps, levels)
    slopes = Conv(padded, gradient)
    edges = ReduceL2(slopes, channels)
    weighted = Mul(edges, gain)
    shifted = Add(weighted, threshold)
    paper = Sigmoid(shifted)
    drawing = Mul(flat, paper)
}
"""


def model() -> onnx.ModelProto:
    bell, slope = np.array([1, 4, 6, 4, 1]) / 16, np.array([-1, -2, 0, 2, 1])
    grey = np.array([0.3, 0.6, 0.1])[:, None, None]
    weights = {
        "blur": np.tile(np.outer(bell, bell), (3, 1, 1, 1)),
        "gradient": np.stack([grey * np.outer(bell, slope), grey * np.outer(slope, bell)]),
    }
    made = parser.parse_model(_GRAPH)
    for name, array in weights.items():
        made.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return made


if __name__ == "__main__":
    onnx.save(model(), sys.argv[1])
