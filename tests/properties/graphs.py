"""Random small graphs, valid at several sizes of their inputs.

A node is proposed blindly, and kept if onnxruntime runs it at every size. Inputs are multiples of
a quarter, so that much of the arithmetic is exact; only exact values meet a comparison or a
rounding, where a last digit would change the result.
"""

import random
from dataclasses import dataclass

import numpy as np
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from tests.properties.proposals import PROPOSALS, Proposal, Value
from tests.rig.models import make_model, node, oracle

RUNS = 3
TYPES = ["float32"] * 6 + ["float16", "int32", "int64", "uint8", "int8", "bool"]
EXTENTS = [1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 12, 17, 33, 64]
REFUSALS = (
    ort.Fail,
    ort.InvalidArgument,
    ort.InvalidGraph,
    ort.NotImplemented,
    ort.RuntimeException,
)


@dataclass
class Sample:
    model: object
    all_feeds: list
    expected: list
    magnitude: float
    """The largest float anywhere in the graph, which bounds the rounding errors."""


def sample(seed, most_bytes):
    """A graph in which no tensor takes more than `most_bytes`."""
    return Builder(seed, most_bytes).build()


def inside_a_loop(drawn):
    """The same graph as the body of a loop that runs twice, and stacks its outputs."""
    graph = drawn.model.graph
    controls = [helper.make_empty_tensor_value_info(name) for name in ("iteration", "going")]
    body = helper.make_graph(graph.node, "body", controls, [controls[1], *graph.output])
    stacked = [f"all_{info.name}" for info in graph.output]
    loop = node("Loop", ["twice", ""], stacked, body=body)
    del graph.node[:], graph.output[:]
    graph.node.extend([node("Constant", [], "twice", value_int=2), loop])
    graph.output.extend(map(helper.make_empty_tensor_value_info, stacked))
    drawn.expected = [
        {f"all_{name}": np.stack([x, x]) for name, x in run.items()} for run in drawn.expected
    ]


class Builder:
    def __init__(self, seed, most_bytes):
        self.random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._most_bytes = most_bytes
        self._values, self._inputs, self._constants, self._nodes = [], {}, {}, []
        self._count = 0

    def build(self):
        first = self._first()
        self._values.append(first)
        wanted = self.random.randint(2, 10)
        for _ in range(200):
            x = self._values[-1] if self.random.random() < 0.7 else self.random.choice(self._values)
            if proposal := self.random.choice(PROPOSALS)(self, x):
                self._try(proposal)
            if len(self._nodes) >= wanted:
                break
        read = {name for item in self._nodes for name in item.input}
        made = [x for x in self._values if x is not first]
        outputs = [x for x in made if x.name not in read or self.random.random() < 0.15]
        inputs = [x for name, x in self._inputs.items() if name in read]
        all_feeds = [{x.name: x.runs[run] for x in inputs} for run in range(RUNS)]
        constants = {name: x.runs[0] for name, x in self._constants.items() if name in read}
        # Sizes that are equal in every run share a name, unless this model names none.
        named = self.random.random() < 0.7
        free = {
            x.name: [n[0] if len(set(n)) == 1 else f"n{n}" if named else None for n in x.extents]
            for x in inputs
        }
        names = [x.name for x in outputs]
        model = make_model(self._nodes, all_feeds[0], constants, outputs=names, free=free)
        expected = [{x.name: x.runs[run] for x in outputs} for run in range(RUNS)]
        floats = [run for x in self._values if x.dtype.kind == "f" for run in x.runs]
        magnitude = max((float(np.abs(run).max(initial=1)) for run in floats), default=1)
        return Sample(model, all_feeds, expected, magnitude)

    def _first(self):
        dtype = self.random.choice(TYPES)
        while True:
            rank = self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8])
            extents = [self.extent(small=rank > 4) for _ in range(rank)]
            if x := self.operand(extents, dtype, constant=False):
                return x

    def extent(self, small=False):
        """A size for each run: the same in all, or free."""
        choices = EXTENTS[:6] if small else EXTENTS
        if self.random.random() < 0.6:
            return (self.random.choice(choices),) * RUNS
        return tuple(self.random.choice([0, *choices]) for _ in range(RUNS))

    def _name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"

    def _fits(self, shape, dtype):
        # Narrow floats are held as float32 between kernels.
        itemsize = 4 if dtype == np.float16 else dtype.itemsize
        return len(shape) <= 8 and np.prod(np.maximum(shape, 1)) * itemsize <= self._most_bytes

    def operand(self, extents, dtype, constant=None, between=None):
        """A new input or constant, or None if it would be too large."""
        dtype = np.dtype(dtype)
        shapes = [tuple(n[run] for n in extents) for run in range(RUNS)]
        if not all(self._fits(shape, dtype) for shape in shapes):
            return None
        low, high = (
            between or {"f": (-8, 9), "b": (0, 2), "u": (0, 256), "i": (-99, 99)}[dtype.kind]
        )
        step = 0.25 if dtype.kind == "f" else 1
        runs = [
            np.asarray(self._numbers.integers(low, high, s) * step).astype(dtype) for s in shapes
        ]
        if len(set(shapes)) == 1 and (self.random.random() < 0.4 if constant is None else constant):
            return self.constant(runs[0], dtype)
        x = Value(self._name("x"), runs, exact=True)
        self._inputs[x.name] = x
        return x

    def constant(self, values, dtype=np.int64):
        x = Value(self._name("c"), [np.asarray(values, dtype)] * RUNS, exact=True)
        self._constants[x.name] = x
        return x

    def partner(self, x):
        """An earlier value of the type of `x`, or a new one that broadcasts against it."""
        if self.random.random() < 0.5:
            return self.random.choice([y for y in self._values if y.dtype == x.dtype] or [x])
        return self.stretching(x, x.dtype)

    def stretching(self, x, dtype):
        extents = []
        for n in x.extents[self.random.choice([0, 0, self.random.randint(0, x.rank)]) :]:
            sometimes = tuple(self.random.choice([1, size]) for size in n)
            choices = [n, n, n, (1,) * RUNS, self.extent(True) if set(n) == {1} else sometimes]
            extents.append(self.random.choice(choices))
        return self.operand(extents, dtype)

    def derive(self, op, *inputs, exact=True, **attributes):
        """The result of a node that leads up to a proposal, or None."""
        return self._try(Proposal(op, inputs, attributes, exact))

    def _try(self, proposal):
        inputs = proposal.inputs
        if None in inputs or (proposal.abrupt and not all(x.exact for x in inputs)):
            return None
        names = [self._name("v") for _ in range(proposal.outputs)]
        item = node(proposal.op, [x.name for x in inputs], names, **proposal.attributes)
        all_feeds = [{x.name: x.runs[run] for x in inputs} for run in range(RUNS)]
        model = make_model(item, all_feeds[0], free=True)
        try:
            results = [oracle(model, feeds) for feeds in all_feeds]
        except REFUSALS:
            return None
        exact = proposal.exact and all(x.exact for x in inputs)
        made = [Value(name, [result[name] for result in results], exact) for name in names]
        for x in made:
            if len({run.ndim for run in x.runs}) > 1:
                return None
            if not all(self._fits(run.shape, run.dtype) for run in x.runs):
                return None
            if x.dtype.kind == "f":
                values = np.concatenate([run.reshape(-1) for run in x.runs]).astype(np.float64)
                x.exact = exact and not (np.nan_to_num(values, posinf=0, neginf=0) % 2**-6).any()
                # onnxruntime rounds float16 after each node, and onnxide only at the end.
                half = x.dtype == np.float16
                if not (np.abs(values) < (16 if half else 512)).all() or (half and not x.exact):
                    return None
        self._nodes.append(item)
        self._values += made
        return made[0]
