"""Random valid uses of each movement operator: ranks 0 to 8, with sizes of 0, 1 and odd ones."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from tests.rig.models import node, random_array

TYPES = [
    "float32",
    "float16",
    "float64",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
]
DRAWS = {}


class Use(NamedTuple):
    node: object
    data: dict
    parameters: dict
    """Inputs that a model usually holds as constants."""
    opset: int


class Dice:
    def __init__(self, name, seed):
        self.name = name
        self.random = np.random.default_rng([zlib.crc32(name.encode()), seed])

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def shape(self, least=0, most=8, *, empty=True):
        rank = self.number(least, self.pick(min(max(least, 3), most), most))
        sizes = (1, 2, 3, 4, 5, 7, 13) if rank < 4 else (1, 2, 2, 3)
        shape = [self.pick(*sizes) for _ in range(rank)]
        if shape and empty and self.number(0, 7) == 0:
            shape[self.number(0, rank - 1)] = 0
        return shape

    def array(self, shape, *types):
        return random_array(shape, self.pick(*(types or TYPES)), self.number(0, 1 << 30))

    def few_values(self, shape, *types):
        """With ties and zeros."""
        return np.asarray(self.random.integers(-2, 3, shape)).astype(self.pick(*types))

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.random.permutation(rank)[: self.number(least, rank)]
        return [int(axis) - self.pick(0, rank) for axis in chosen]

    def indices(self, shape, extent, dtype=None):
        values = self.random.integers(-extent, max(extent, 1), shape)
        return np.asarray(values, dtype or self.pick("int32", "int64"))

    def tuples(self, shape, extents):
        return np.stack([self.indices(shape, extent, "int64") for extent in extents], -1)

    def use(self, data, parameters=None, *, opsets=(23,), outputs="y", **attributes):
        parameters = {
            name: np.array(value, np.int64) if isinstance(value, int | list) else value
            for name, value in (parameters or {}).items()
        }
        made = node(self.name, [*data, *parameters], outputs, **attributes)
        return Use(made, data, parameters, self.pick(*opsets))


def draw(function):
    DRAWS[function.__name__] = lambda seed: function(Dice(function.__name__, seed))
    return function


@draw
def Reshape(d):
    x = d.array(d.shape(empty=False))
    shape = [int(n) for n in d.random.permutation([*x.shape, 1])][:8]
    shape[d.number(0, len(shape) - 1)] = -1
    if x.ndim and shape[0] == x.shape[0]:
        shape[0] = 0
    return d.use({"x": x}, {"shape": shape}, opsets=(7, 14, 23))


@draw
def Flatten(d):
    x = d.array(d.shape(1))
    return d.use({"x": x}, axis=d.number(-x.ndim, x.ndim), opsets=(11, 23))


@draw
def Squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    if d.pick(True, False):
        return d.use({"x": d.array(shape)}, axes=axes, opsets=(11,))
    return d.use({"x": d.array(shape)}, d.pick({}, {"axes": axes}))


@draw
def Unsqueeze(d):
    x = d.array(d.shape(0, 6))
    return d.use({"x": x}, {"axes": d.axes(x.ndim + 2, 2)[:2]})


@draw
def Transpose(d):
    x = d.array(d.shape(1))
    return d.use({"x": x}, perm=d.pick(None, d.random.permutation(x.ndim).tolist()))


@draw
def Slice(d):
    x = d.array(d.shape(1))
    axes = d.axes(x.ndim)
    steps = [d.pick(1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [d.pick(0, -1, d.number(-5, 5)) for _ in axes]
    ends = [d.pick(d.number(-5, 5), 2**63 - 1 if step > 0 else -(2**63)) for step in steps]
    if d.number(0, 3) == 0:
        return d.use({"x": x}, starts=starts, ends=ends, axes=axes, opsets=(9,))
    return d.use({"x": x}, {"starts": starts, "ends": ends, "axes": axes, "steps": steps})


@draw
def Concat(d):
    shape, dtype = d.shape(1), d.pick(*TYPES)
    axis, parts = d.axis(len(shape)), {}
    for i in range(d.pick(1, 2, 3, 15)):
        shape[axis] = d.number(0, 3)
        parts[f"x{i}"] = d.array(shape, dtype)
    return d.use(parts, axis=axis)


@draw
def Split(d):
    shape, count = d.shape(1), d.number(1, 3)
    axis, sizes = d.axis(len(shape)), [d.number(0, 3) for _ in range(count)]
    shared = {"axis": axis, "outputs": [f"y{i}" for i in range(count)]}
    form = d.pick("attribute", "input", "equal", "uneven")
    shape[axis] = {"equal": 3 * count, "uneven": 3 * count - 1}.get(form, sum(sizes))
    data = {"x": d.array(shape)}
    if form == "attribute":
        return d.use(data, split=sizes, opsets=(11,), **shared)
    if form == "uneven":
        return d.use(data, num_outputs=count, **shared)
    return d.use(data, {"split": sizes} if form == "input" else {}, opsets=(13,), **shared)


@draw
def Expand(d):
    shape = d.shape()
    own = [d.pick(1, n) for n in shape][d.number(0, len(shape)) :]
    return d.use({"x": d.array(own)}, {"shape": [d.pick(1, n, n) for n in shape]}, opsets=(8, 23))


@draw
def Tile(d):
    x = d.array(d.shape(1))
    return d.use({"x": x}, {"repeats": [d.pick(*[1, 2] * 6, 3, 0) for _ in x.shape]})


@draw
def Pad(d):
    mode = d.pick("constant", "reflect", "edge", "wrap")
    x = d.array(d.shape(1, empty=mode == "constant"))
    axes, sides = d.axes(x.ndim), []
    for axis in axes:
        crop = d.number(0, 1) if x.shape[axis] > 1 else 0
        most = x.shape[axis] - crop - 1 if mode == "reflect" else 3
        pair = [-crop or d.number(0, most), d.number(0, most)]
        sides.append(d.pick(pair, pair[::-1]))
    pads = [pair[end] for end in (0, 1) for pair in sides]
    return d.use({"x": x}, {"pads": pads, "value": d.array((), x.dtype), "axes": axes}, mode=mode)


@draw
def CenterCropPad(d):
    x = d.array(d.shape(1, empty=False), "float32", "int32", "uint8")
    axes = d.axes(x.ndim)
    return d.use({"x": x}, {"shape": [d.number(1, 4) for _ in axes]}, axes=axes)


@draw
def Trilu(d):
    return d.use({"x": d.array(d.shape(2))}, d.pick({}, {"k": d.number(-4, 4)}), upper=d.pick(0, 1))


@draw
def DepthToSpace(d):
    shape, block = d.shape(4, 4, empty=False), d.number(1, 3)
    shape[1] *= block * block
    return d.use({"x": d.array(shape)}, blocksize=block, mode=d.pick("DCR", "CRD"))


@draw
def SpaceToDepth(d):
    (n, c, h, w), block = d.shape(4, 4, empty=False), d.number(1, 3)
    return d.use({"x": d.array((n, c, h * block, w * block))}, blocksize=block)


@draw
def ReverseSequence(d):
    x, time = d.array(d.shape(2, empty=False)), d.pick(0, 1)
    lengths = d.random.integers(0, x.shape[time] + 1, x.shape[1 - time])
    return d.use({"x": x, "lengths": lengths}, time_axis=time, batch_axis=1 - time)


@draw
def Range(d):
    dtype = d.pick("int16", "int32", "int64", "float32")
    scale = 0.37 if dtype == "float32" else 1
    values = (d.number(-9, 9), d.pick(d.number(-30, 30), 700), d.pick(1, 2, 7, -1, -3) * scale)
    names = ("start", "limit", "delta")
    return d.use({name: np.array(value, dtype) for name, value in zip(names, values)})


@draw
def ConstantOfShape(d):
    return d.use({}, {"shape": d.shape()}, value=d.pick(None, d.array((1,))), opsets=(9, 23))


@draw
def EyeLike(d):
    x = d.array(d.shape(2, 2), "float32", "int64", "int32")
    return d.use({"x": x}, k=d.number(-4, 4), dtype=d.pick(None, 1, 6, 7, 11))


@draw
def OneHot(d):
    depth, shape = d.number(1, 7), d.shape(1, 7)
    indices = d.indices(shape, depth + 2, d.pick("int64", "int32", "float32"))
    parameters = {"depth": depth, "values": d.array((2,), "float32", "int64", "int32")}
    return d.use({"indices": indices}, parameters, axis=d.axis(len(shape) + 1))


@draw
def Gather(d):
    x = d.array(d.shape(1, 5, empty=False))
    axis = d.axis(x.ndim)
    return d.use({"x": x, "indices": d.indices(d.shape(0, 3), x.shape[axis])}, axis=axis)


def _along_axis(d, *types):
    x = d.array(d.shape(1, empty=False), *types)
    axis, shape = d.axis(x.ndim), [d.number(1, n) for n in x.shape]
    shape[axis] = d.pick(0, 1, 3, 9, 9)
    return x, d.indices(shape, x.shape[axis]), axis


@draw
def GatherElements(d):
    x, indices, axis = _along_axis(d)
    return d.use({"x": x, "indices": indices}, axis=axis)


def _reduction(d):
    reduction = d.pick("none", "add", "mul", "max", "min")
    summable = ("float32", "int64", "int32", "int16", "int8", "uint8", "uint64")
    return reduction, TYPES if reduction == "none" else summable


@draw
def ScatterElements(d):
    reduction, types = _reduction(d)
    x, indices, axis = _along_axis(d, *types)
    data = {"x": x, "indices": indices, "updates": d.array(indices.shape, x.dtype)}
    return d.use(data, axis=axis, reduction=reduction)


@draw
def Scatter(d):
    x, indices, axis = _along_axis(d, "float32", "int64")
    data = {"x": x, "indices": indices, "updates": d.array(indices.shape, x.dtype)}
    return d.use(data, axis=axis, opsets=(9, 10))


@draw
def GatherND(d):
    x = d.array(d.shape(1, 6, empty=False))
    batch = d.number(0, x.ndim - 1)
    extents = x.shape[batch : d.number(batch + 1, x.ndim)]
    indices = d.tuples([*x.shape[:batch], *d.shape(0, 2)], extents)
    return d.use({"x": x, "indices": indices}, batch_dims=batch)


@draw
def ScatterND(d):
    reduction, types = _reduction(d)
    x = d.array(d.shape(1, 6, empty=False), *types)
    depth, shape = d.number(1, x.ndim), d.shape(0, 2)
    indices = d.tuples(shape, x.shape[:depth])
    if reduction == "none":  # Which of two writes to one place wins is not specified.
        shape = [min(math.prod(shape), math.prod(x.shape[:depth]))]
        places = d.random.permutation(math.prod(x.shape[:depth]))[: shape[0]]
        indices = np.stack(np.unravel_index(places, x.shape[:depth]), -1)
    updates = d.array([*shape, *x.shape[depth:]], x.dtype)
    return d.use({"x": x, "indices": indices, "updates": updates}, reduction=reduction)


@draw
def TensorScatter(d):
    cache, mode = d.array(d.shape(2, empty=False)), d.pick("linear", "circular")
    axis, shape = d.number(1, cache.ndim - 1), list(cache.shape)
    shape[axis] = d.number(1, shape[axis])
    latest = cache.shape[axis] - shape[axis] if mode == "linear" else 40
    data = {"cache": cache, "update": d.array(shape, cache.dtype)}
    starts = {"starts": d.random.integers(0, latest + 1, shape[0])}
    return d.use(data | d.pick({}, starts, starts), axis=axis, mode=mode, opsets=(24,))


@draw
def CumSum(d):
    x = d.array(d.shape(1), "float32", "int32", "int64", "uint32", "uint64")
    flags = {"exclusive": d.pick(0, 1), "reverse": d.pick(0, 1)}
    return d.use({"x": x}, {"axis": d.axis(x.ndim)}, opsets=(26,), **flags)


@draw
def CumProd(d):
    return CumSum(d)


@draw
def TopK(d):
    shape = d.shape(1, empty=False)
    types = ("float32", "float16", "float64", "int32", "int64", "int8", "uint8")
    x, axis = d.pick(d.array, d.few_values)(shape, *types), d.axis(len(shape))
    k = d.number(0, shape[axis])
    return d.use({"x": x}, {"k": [k]}, axis=axis, largest=d.pick(0, 1), outputs="y places")


@draw
def NonZero(d):
    return d.use({"x": d.few_values(d.shape(1), "float32", "int64", "int32", "uint8", "bool")})


@draw
def Compress(d):
    x = d.array(d.shape(1))
    axis = d.pick(None, d.axis(x.ndim))
    length = x.size if axis is None else x.shape[axis]
    return d.use({"x": x, "keep": d.array([d.pick(length, length // 2)], "bool")}, axis=axis)


@draw
def Unique(d):
    x = d.few_values(d.shape(1, 4, empty=False), "float32", "float64", "int64", "int8")
    axis = d.pick(None, d.axis(x.ndim))
    return d.use({"x": x}, axis=axis, sorted=d.pick(0, 1), outputs="y firsts inverse counts")


@draw
def NonMaxSuppression(d):
    batch, classes, count = d.number(1, 2), d.number(1, 3), d.pick(1, 7, 33, 301)
    data = {
        "boxes": d.random.random((batch, count, 4), np.float32),
        "scores": d.random.random((batch, classes, count), np.float32),
    }
    parameters = {
        "most": [d.pick(0, 3, 50, 2**63 - 1)],
        "overlap": np.float32([d.pick(0, 0.2, 0.5)]),
        "score": np.float32([d.pick(0.3, 0.9)]),
    }
    given = dict(list(parameters.items())[: d.pick(1, 2, 3, 3)])
    return d.use(data, given, center_point_box=d.pick(0, 1))
