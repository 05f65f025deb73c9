"""Random arithmetic on free sizes and loop counters behaves as its types do in NumPy."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxide
from tests.rig.models import assert_close, make_model, node
from tests.rig.seeds import seeds

RUNS = [(3, 5), (0, 1), (1, 1), (40_000, 7), (2, 3_000_000)]
INTEGERS = [0, 1, -1, 2, 3, -7, 1000, 65_536, 1103515245, 2**31 - 1, -(2**31)]
CONSTANTS = {
    "int32": INTEGERS,
    "int64": [*INTEGERS, 1000000007, 2**53 + 1, 2**63 - 1, -(2**63)],
    "float32": [0, -0.0, 1, -1, 0.5, 0.3, 10, 1e30, np.inf, np.nan],
    "float64": [0, -0.0, 1, -1, 0.5, 0.3, 10, 1e300, -np.inf, np.nan],
}
COMMON = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Neg": np.negative,
    "Abs": np.abs,
}
WHOLE = COMMON | {"Div": lambda a, b: (a - np.fmod(a, b)) // b, "Mod": np.mod, "Sign": np.sign}
REAL = COMMON | {"Div": np.divide, "Sqrt": np.sqrt, "Floor": np.floor, "Ceil": np.ceil}
REAL |= {"Round": np.rint, "Reciprocal": np.reciprocal}
TESTS = {"Less": np.less, "Equal": np.equal, "GreaterOrEqual": np.greater_equal}


class Program:
    """Nodes that start from `n`, with the value of each result in every run."""

    def __init__(self, seed, start):
        self.chance = random.Random(seed)
        self.nodes, self.constants, self.values = [], {}, {"n": start}
        while len(self.nodes) < 14:
            with np.errstate(all="ignore"):
                self.extend()

    def add(self, op, inputs, value, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(node(op, inputs, name, **attributes))
        self.values[name] = value
        return name

    def like(self, name):
        dtype = self.values[name].dtype
        if self.chance.random() < 0.5:
            other = self.chance.choice([k for k, v in self.values.items() if v.dtype == dtype])
            return other, self.values[other]
        other = f"c{len(self.constants)}"
        self.constants[other] = np.array(self.chance.choice(CONSTANTS[dtype.name]), dtype)
        return other, self.constants[other]

    def extend(self):
        names = [name for name, value in self.values.items() if value.dtype != bool]
        name = self.chance.choice(names[-4:])
        x, roll = self.values[name], self.chance.random()
        other, y = self.like(name)
        if roll < 0.25:
            dtype = np.dtype(self.chance.choice(list(CONSTANTS)))
            # C leaves it open what becomes of a float that the integer cannot hold.
            if (
                x.dtype.kind == "i"
                or dtype.kind == "f"
                or all(abs(x.flat[:]) < np.iinfo(dtype).max)
            ):
                self.add("Cast", [name], x.astype(dtype), to=helper.np_dtype_to_tensor_dtype(dtype))
        elif roll < 0.4:
            op = self.chance.choice(list(TESTS))
            condition = self.add(op, [name, other], TESTS[op](x, y))
            third, z = self.like(name)
            self.add("Where", [condition, third, name], np.where(self.values[condition], z, x))
        else:
            table = WHOLE if x.dtype.kind == "i" else REAL
            op = self.chance.choice([*table, "Mul", "Mul"])
            if getattr(table[op], "nin", 2) == 1:
                self.add(op, [name], table[op](x))
            elif is_defined(op, x, y):
                self.add(op, [name, other], table[op](x, y))


def is_defined(op, x, y):
    if x.dtype.kind == "i":
        return op not in ("Div", "Mod") or np.all(y != 0)
    # Which of two zeros is the lesser is open, and a device may flush what is subnormal.
    tied = op in ("Min", "Max") and np.any((x == 0) & (y == 0))
    result = np.abs(REAL[op](x, y))
    return not tied and not np.any((result > 0) & (result < np.finfo(x.dtype).tiny))


async def run_all(model, all_feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return [await session.run(feeds) for feeds in all_feeds]


@pytest.mark.parametrize("seed", seeds(12, slow=1200))
def test_free_sizes(gpu, seed):
    # An empty third axis lets the other two be large at no cost.
    all_feeds = [{"x": np.zeros((*sizes, 0), np.uint8)} for sizes in RUNS]
    program = Program(seed, np.array(RUNS, np.int64))
    nodes, values = [node("Shape", "x", "n", end=2), *program.nodes], program.values
    model = make_model(nodes, all_feeds[0], program.constants, outputs=values, free=True)
    expected = [{name: x[run] for name, x in values.items()} for run in range(len(RUNS))]
    assert_close(gpu.call(run_all, model, all_feeds), expected, rtol=0, atol=0)


@pytest.mark.parametrize("seed", seeds(6, slow=600))
def test_loop_counters(gpu, seed):
    info, feeds = helper.make_tensor_value_info, {"trips": np.array(6, np.int64)}
    program = Program(-1 - seed, np.arange(6, dtype=np.int64))
    values = {name: x for name, x in program.values.items() if name != "n"}
    body = helper.make_graph(
        [*program.nodes, node("Identity", "go", "on")],
        "body",
        [info("n", TensorProto.INT64, []), info("go", TensorProto.BOOL, [])],
        [helper.make_empty_tensor_value_info(name) for name in ("on", *values)],
    )
    expected = {f"all_{name}": x for name, x in values.items()}
    loop = node("Loop", ["trips", ""], list(expected), body=body)
    model = make_model(loop, feeds, program.constants)
    assert_close(gpu.call(run_all, model, [feeds]), [expected], rtol=0, atol=0)
