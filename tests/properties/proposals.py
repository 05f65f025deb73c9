"""Random nodes. Each function takes the builder and a value, and may propose nonsense."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper


@dataclass(eq=False)
class Value:
    name: str
    runs: list
    """Its array in each run."""
    exact: bool

    @property
    def dtype(self):
        return self.runs[0].dtype

    @property
    def rank(self):
        return self.runs[0].ndim

    @property
    def extents(self):
        """For each axis, its size in each run."""
        return list(zip(*(run.shape for run in self.runs)))

    @property
    def is_ever_empty(self):
        return any(run.size == 0 for run in self.runs)

    def fixed(self, size):
        return (size,) * len(self.runs)


@dataclass
class Proposal:
    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    exact: bool = True
    """Whether exact inputs give the same bits in any correct runtime."""
    abrupt: bool = False
    """Whether a tiny change of an input can change the result a lot."""
    outputs: int = 1


PROPOSALS = []


def weight(times):
    def register(function):
        PROPOSALS.extend([function] * times)
        return function

    return register


def _axis(b, x):
    return b.random.randrange(-x.rank, x.rank) if x.rank else 0


def _axes(b, x):
    chosen = b.random.sample(range(x.rank), b.random.randint(min(x.rank, 1), x.rank))
    return [axis - x.rank * b.random.randint(0, 1) for axis in chosen]


@weight(3)
def unary(b, x):
    op = b.random.choice(["Neg", "Abs", "Relu", "Not", "Floor", "Sign", "Tanh", "Sigmoid", "Erf"])
    return Proposal(
        op, [x], exact=op not in ("Tanh", "Sigmoid", "Erf"), abrupt=op in ("Floor", "Sign")
    )


@weight(6)
def binary(b, x):
    choices = ["Add", "Add", "Sub", "Mul", "Max", "Min", "Less", "Equal"]
    op = b.random.choice(["And", "Or", "Xor"] if x.dtype == bool else choices)
    if (op, x.dtype) == ("Mul", np.float16):
        return None
    return Proposal(op, b.random.sample([x, b.partner(x)], 2), abrupt=op in ("Less", "Equal"))


@weight(2)
def where(b, x):
    if x.dtype == bool:
        return Proposal("Where", [x, b.stretching(x, "float32"), b.stretching(x, "float32")])
    return Proposal("Where", [b.stretching(x, bool), x, b.partner(x)])


@weight(3)
def cast(b, x):
    to = np.dtype(b.random.choice(["float32"] * 4 + ["float16", "int32", "int64", "uint8", "bool"]))
    if x.dtype.kind == "f" and to.kind == "u":  # Undefined for a negative number.
        return None
    return Proposal("Cast", [x], {"to": helper.np_dtype_to_tensor_dtype(to)}, abrupt=True)


@weight(4)
def transpose(b, x):
    order = b.random.sample(range(x.rank), x.rank)
    return x.rank and Proposal("Transpose", [x], {"perm": order})


@weight(4)
def reshape(b, x):
    kept = [0] * b.random.randint(0, x.rank)
    rest = [-1, *b.random.choices([1, 2, 3, 4], k=b.random.randint(0, 2))]
    shape = kept + b.random.sample(rest, len(rest))
    return b.random.choice(
        [
            not x.is_ever_empty and Proposal("Reshape", [x, b.constant(shape)]),
            Proposal("Flatten", [x], {"axis": _axis(b, x)}),
            Proposal("Unsqueeze", [x, b.constant([b.random.randint(-x.rank - 1, x.rank)])]),
            Proposal("Squeeze", [x, b.constant([_axis(b, x)])]),
        ]
    )


@weight(2)
def shaped_like(b, x):
    op = b.random.choice(["Expand", "Reshape"])
    other = b.partner(x) if op == "Expand" else b.operand(b.random.sample(x.extents, x.rank), bool)
    attributes = {"allowzero": 1} if op == "Reshape" else {}
    return Proposal(op, [x, b.derive("Shape", other)], attributes)


@weight(4)
def strided_slice(b, x):
    axes = _axes(b, x)[:3]
    steps = b.random.choices([1, 1, 1, 2, 3, -1, -2], k=len(axes))
    starts = [b.random.choice([0, 0, 1, 4, -3] if step > 0 else [-1, -2, 99]) for step in steps]
    ends = [b.random.choice([2**62, -1, 5] if step > 0 else [-(2**62), 0]) for step in steps]
    return axes and Proposal("Slice", [x, *map(b.constant, (starts, ends, axes, steps))])


@weight(3)
def concat(b, x):
    if not x.rank:
        return None
    axis, parts = _axis(b, x), [x]
    for _ in range(b.random.choice([1, 1, 2, 5])):
        extents = x.extents
        extents[axis] = b.extent(small=True)
        parts.append(b.random.choice([x, b.operand(extents, x.dtype)]))
    return Proposal("Concat", b.random.sample(parts, len(parts)), {"axis": axis})


@weight(1)
def split(b, x):
    return x.rank and Proposal("Split", [x], {"axis": _axis(b, x), "num_outputs": 2}, outputs=2)


@weight(2)
def gather(b, x):
    axis = _axis(b, x)
    if not x.rank or not (least := min(x.extents[axis])):
        return None
    op = b.random.choice(["Gather", "Gather", "GatherElements"])
    extents = [b.extent(small=True) for _ in range(b.random.randint(0, 2))]
    if op == "GatherElements":
        extents = x.extents
        extents[axis] = b.extent(small=True)
    indices = b.operand(extents, b.random.choice(["int32", "int64"]), between=(-least, least))
    return Proposal(op, [x, indices], {"axis": axis})


@weight(2)
def pad_or_tile(b, x):
    if not x.rank or x.is_ever_empty:
        return None
    if b.random.random() < 0.4:
        return Proposal("Tile", [x, b.constant(b.random.choices([1, 1, 2, 3], k=x.rank))])
    pads = b.constant(b.random.choices([0, 0, 1, 2], k=2 * x.rank))
    return Proposal("Pad", [x, pads], {"mode": b.random.choice(["constant", "edge", "reflect"])})


@weight(4)
def reduction(b, x):
    name = b.random.choice(["Sum", "Sum", "Max", "Min", "Mean", "L1", "SumSquare", "LogSumExp"])
    rounds = name in ("Mean", "LogSumExp")
    # onnxruntime mistakes negative axes of an empty tensor, and sums integers through doubles.
    if (x.is_ever_empty and name != "Sum") or (x.dtype.kind != "f" and name not in ("Max", "Min")):
        return None
    axes = b.constant([axis % x.rank if x.is_ever_empty else axis for axis in _axes(b, x)])
    return Proposal(f"Reduce{name}", [x, axes], {"keepdims": b.random.randint(0, 1)}, not rounds)


@weight(2)
def along_an_axis(b, x):
    if not x.rank or x.is_ever_empty:
        return None
    axis, flag = _axis(b, x), b.random.randint(0, 1)
    return b.random.choice(
        [
            Proposal("ArgMax", [x], {"axis": axis, "select_last_index": flag}, abrupt=True),
            Proposal("CumSum", [x, b.constant(axis)], {"reverse": flag}),
            Proposal("TopK", [x, b.constant([1 + flag])], {"axis": axis}, abrupt=True, outputs=2),
            Proposal("Trilu", [x], {"upper": flag}),
        ]
    )


@weight(3)
def normalization(b, x):
    if not x.rank or x.dtype != np.float32:
        return None
    op, axis = b.random.choice(["Softmax", "LogSoftmax", "LayerNormalization"]), _axis(b, x)
    if op != "LayerNormalization":
        return Proposal(op, [x], {"axis": axis}, exact=False)
    scale = b.operand(x.extents[axis:], x.dtype)
    return not x.is_ever_empty and Proposal(op, [x, scale], {"axis": axis, "epsilon": 0.5}, False)


@weight(5)
def matmul(b, x):
    if not x.rank or x.dtype != np.float32:
        return None
    stack = [b.random.choice([n, x.fixed(1)]) for n in x.extents[:-2]] * b.random.randint(0, 1)
    if b.random.random() < 0.6 or x.rank == 1:
        inputs = [x, b.operand([*stack, x.extents[-1], b.extent()], x.dtype)]
    else:
        inputs = [b.operand([*stack, b.extent(), x.extents[-2]], x.dtype), x]
    # onnxruntime leaves some products over nothing unwritten.
    return not x.is_ever_empty and Proposal("MatMul", inputs)


@weight(5)
def window(b, x):
    if not 3 <= x.rank <= 5 or x.dtype != np.float32 or x.is_ever_empty:
        return None
    kernel = [b.random.randint(1, min(3, *n)) for n in x.extents[2:]]
    attributes = {
        "kernel_shape": kernel,
        "strides": b.random.choices([1, 1, 2], k=len(kernel)),
        "pads": [b.random.randrange(size) for size in kernel * 2],
    }
    op = b.random.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if b.random.random() < 0.3 and op == "Conv":
        del attributes["pads"]
        attributes["auto_pad"] = b.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    elif b.random.random() < 0.3 and "Conv" in op:
        attributes["dilations"] = [
            b.random.choice([1, 2]) if min(n) > 4 else 1 for n in x.extents[2:]
        ]
    if "Pool" in op:
        attributes["ceil_mode"] = b.random.randint(0, 1)
        return Proposal(op, [x], attributes, exact=op == "MaxPool")
    channels = x.extents[1][0]
    groups = b.random.choice([n for n in (1, 1, 2, channels) if channels % n == 0])
    each = b.random.choice([1, 3, 4])
    shape = [each * groups, channels // groups] if op == "Conv" else [channels, each]
    weights = b.operand([x.fixed(n) for n in (*shape, *kernel)], x.dtype)
    bias = [b.operand([x.fixed(each * groups)], x.dtype)] * b.random.randint(0, 1)
    return Proposal(op, [x, weights, *bias], attributes | {"group": groups})


@weight(1)
def sized_by_data(b, x):
    if not x.rank:
        return None
    axis = _axis(b, x)
    compress = Proposal("Compress", [x, b.operand([x.extents[axis]], bool)], {"axis": axis})
    return b.random.choice([compress, Proposal("NonZero", [x], abrupt=True)])


@weight(1)
def gemm(b, x):
    if x.rank != 2 or x.dtype != np.float32 or x.is_ever_empty:
        return None
    flips = {"transA": b.random.randint(0, 1), "transB": b.random.randint(0, 1)}
    depth, columns = x.extents[1 - flips["transA"]], b.extent()
    other = b.operand([columns, depth] if flips["transB"] else [depth, columns], x.dtype)
    bias = b.operand([columns] * b.random.randint(0, 1), x.dtype)
    return Proposal("Gemm", [x, other, bias], {"alpha": 0.5, "beta": 2.0, **flips})


@weight(1)
def scatter(b, x):
    if not x.rank or x.is_ever_empty or x.dtype not in (np.float32, np.int32, np.int64):
        return None
    axis, extents = _axis(b, x), x.extents
    least, extents[axis] = min(extents[axis]), b.extent(small=True)
    indices = b.operand(extents, "int64", between=(-least, least))
    attributes = {"axis": axis, "reduction": b.random.choice(["add", "max", "min"])}
    return Proposal("ScatterElements", [x, indices, b.operand(extents, x.dtype)], attributes)


@weight(1)
def resize(b, x):
    if x.rank != 4 or x.dtype != np.float32 or x.is_ever_empty:
        return None
    scales = b.constant([1, 1, *b.random.choices([1, 1.5, 2, 4], k=2)], np.float32)
    attributes = {
        "mode": "linear",
        "coordinate_transformation_mode": b.random.choice(["half_pixel", "asymmetric"]),
    }
    return Proposal("Resize", [x, b.constant([], np.float32), scales], attributes, exact=False)


# What follows spells out the patterns that the compiler recognises, and their near misses.


def _perhaps_moved(b, x):
    if x is None or x.rank < 2 or b.random.random() < 0.85:
        return x
    return b.derive("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]) or x


@weight(2)
def spelled_out_norm(b, x):
    if not x.rank or x.dtype != np.float32 or x.is_ever_empty:
        return None
    usual = b.random.choice([[-1], _axes(b, x)])

    def mean(value):
        axes = b.constant(usual if b.random.random() < 0.85 else _axes(b, x))
        keepdims = int(b.random.random() < 0.9)
        return _perhaps_moved(
            b, b.derive("ReduceMean", value, axes, keepdims=keepdims, exact=False)
        )

    if b.random.random() < 0.6:
        x = b.derive("Sub", x, mean(x)) or x
    two = b.constant(2, np.float32)
    squares = b.derive("Mul", x, x) if b.random.random() < 0.5 else b.derive("Pow", x, two)
    root = b.derive("Sqrt", b.derive("Add", mean(squares), b.constant(0.5, np.float32)))
    if b.random.random() < 0.5:
        return Proposal("Div", [_perhaps_moved(b, x), root], exact=False)
    return Proposal("Mul", [b.derive("Reciprocal", root), _perhaps_moved(b, x)], exact=False)


@weight(3)
def spelled_out_attention(b, x):
    if x.rank < 2 or x.dtype != np.float32 or x.is_ever_empty:
        return None

    def stacked(*matrix):
        stack = [b.random.choice([n, n, n, x.fixed(1)]) for n in x.extents[:-2]]
        return b.operand([*stack, *matrix], x.dtype)

    keys = tuple(max(n, 1) for n in b.random.choice([x.extents[-2], b.extent()]))
    scores = b.derive("MatMul", x, stacked(x.extents[-1], keys))
    for op in b.random.sample(["Mul", "Add", "Where", "Tanh"], b.random.randint(0, 3)):
        if scores is None:
            return None
        inputs = {
            "Mul": [scores, b.constant(0.25, np.float32)],
            "Add": [b.stretching(scores, x.dtype), scores],
            "Where": [b.stretching(scores, bool), scores, b.constant(-99, np.float32)],
            "Tanh": [scores],
        }
        scores = b.derive(op, *inputs[op], exact=op != "Tanh")
    axis = b.random.choice([-1] * 6 + [-2])
    weights = _perhaps_moved(
        b, b.derive("Softmax", _perhaps_moved(b, scores), axis=axis, exact=False)
    )
    values = weights and stacked(weights.extents[-1], b.random.choice([x.extents[-1], b.extent()]))
    return Proposal("MatMul", [weights, values], exact=False)


@weight(1)
def projections(b, x):
    if not x.rank or x.dtype != np.float32 or x.is_ever_empty:
        return None
    for _ in range(3):
        columns = x.fixed(b.random.choice([4, 8, 64, 260]))
        y = b.derive("MatMul", x, b.operand([x.extents[-1], columns], x.dtype, constant=True))
        if b.random.random() < 0.6:
            b.derive("Add", y, b.operand([columns], x.dtype, constant=True))
    return None
