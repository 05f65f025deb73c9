"""One operator many times over, which takes fused shaders to the limits of drivers."""

import numpy as np
import pytest

from tests.rig.models import check, node, random_array

LENGTH, SIDE = 45, 6
CONSTANTS = {
    "mask": random_array((SIDE, 1), seed=1) > 0,
    "row": random_array((1, 1, 1, SIDE), seed=2),
    "turn": np.roll(np.arange(SIDE), 1),
    "turns": np.argsort(random_array((1, 2, SIDE, SIDE), seed=3)),
    "places": np.int64([[0, 1, 2]]),
    "shift": np.int64([0, 0, 1, 1, 0, 0, -1, -1]),
    "grow": np.int64([0, 0, 1, 0, 0, 0, 0, 1]),
    "halves": np.int64([1, SIDE - 1]),
    "grid": np.tanh(random_array((1, SIDE, SIDE, 2), seed=4)),
    "larger": np.float32([1, 1, 2, 2]),
    "smaller": np.float32([1, 1, 0.5, 0.5]),
    "twice": np.int64([1, 1, 1, 2]),
    "start": np.int64([1]),
    "end": np.int64([SIDE + 1]),
    "last": np.int64([-1]),
    "axis": np.int64(3),
    "three": np.int64(3),
    "scale": np.float32(0.03),
    "update": random_array((1, SIDE), seed=5),
}
STEPS = {
    "append": [("Concat", "x row", "y", {"axis": 2})],
    "pad": [("Pad", "x grow scale", "y", {})],
    "shift": [("Pad", "x shift scale", "y", {})],
    "reflect": [("Pad", "x grow", "y", {"mode": "reflect"})],
    "roll": [("Split", "x halves", "a b", {"axis": 3}), ("Concat", "b a", "y", {"axis": 3})],
    "roll across": [
        ("Split", "x halves", "a b", {"axis": 3}),
        ("Concat", "b a", "c", {"axis": 3}),
        ("Transpose", "c", "y", {"perm": [0, 1, 3, 2]}),
    ],
    "gather": [("Gather", "x turn", "y", {"axis": 2})],
    "gather elements": [("GatherElements", "x turns", "y", {"axis": 3})],
    "scatter": [("ScatterND", "x places update", "y", {"reduction": "add"})],
    "scatter elements": [("ScatterElements", "x turns x", "y", {"axis": 3})],
    "where": [("Neg", "x", "a", {}), ("Where", "mask a x", "y", {})],
    "triangle": [("Trilu", "x three", "a", {"upper": 0}), ("Add", "a row", "y", {})],
    "tile": [("Tile", "x twice", "a", {}), ("Slice", "a start end last", "y", {})],
    "resize": [("Resize", "x _ larger", "a", {}), ("Resize", "a _ smaller", "y", {})],
    "blocks": [
        ("SpaceToDepth", "x", "a", {"blocksize": 2}),
        ("DepthToSpace", "a", "y", {"blocksize": 2, "mode": "CRD"}),
    ],
    "pool": [
        ("MaxPool", "x", "a", {"kernel_shape": [2, 1], "pads": [1, 0, 0, 0]}),
        ("Sub", "row a", "y", {}),
    ],
    "sample": [("GridSample", "x grid", "a", {"mode": "nearest"}), ("Add", "a row", "y", {})],
    "totals": [("CumSum", "x axis", "a", {}), ("Mul", "a scale", "b", {}), ("Add", "b x", "y", {})],
    "functions": [("Sin", "x", "a", {}), ("Erf", "a", "b", {}), ("Softplus", "b", "y", {})],
    "quantise": [
        ("QuantizeLinear", "x scale", "a", {}),
        ("DequantizeLinear", "a scale", "b", {}),
        ("Add", "b row", "y", {}),
    ],
    "norm": [("LayerNormalization", "x row", "a", {}), ("Add", "a x", "y", {})],
    "softmax": [("Softmax", "x", "a", {"axis": 2}), ("Sub", "x a", "y", {})],
}


def renamed(names, step):
    own = {"x": f"y{step}", "y": f"y{step + 1}", "_": "", **{k: k for k in CONSTANTS}}
    return [own.get(name, f"{name}{step}") for name in names.split()]


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize(
    "name", [x if x == "roll across" else pytest.param(x, marks=pytest.mark.slow) for x in STEPS]
)
def test_a_chain(gpu, kernels, name):
    nodes = [
        node(op, renamed(inputs, step), renamed(outputs, step), **attributes)
        for step in range(LENGTH)
        for op, inputs, outputs, attributes in STEPS[name]
    ]
    used = {name: x for name, x in CONSTANTS.items() if any(name in n.input for n in nodes)}
    shape = (1, 1 if name == "append" else 2, SIDE, SIDE)
    check(gpu, nodes, {"y0": random_array(shape)}, used, atol=1e-4)
