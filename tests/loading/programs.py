"""Random models of nested Ifs, Loops and sequences over a matrix whose height varies.

Elements stay small whole numbers, so that every condition is exact.
"""

import itertools
import random

import numpy as np
from onnx import TensorProto, helper

from tests.rig.models import make_model, node

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def sample(seed, runs=6):
    """A model, and feeds for it."""
    writer, numbers = Writer(seed), np.random.default_rng(seed)
    all_feeds = [
        {
            "x": numbers.integers(0, 7, (numbers.integers(1, 7), 3)).astype(np.float32),
            "trips": np.array(numbers.choice([0, 1, 2, 5, 9]), np.int64),
            "flag": np.array(numbers.random() < 0.5),
        }
        for _ in range(runs)
    ]
    nodes, y = writer.block("x", 2, None, writer.random.randint(2, 4))
    free = {"x": ["rows", 3]}
    return make_model(nodes, all_feeds[0], writer.constants, outputs=[y], free=free), all_feeds


def _tensor(name, code=FLOAT, shape=None):
    return helper.make_tensor_value_info(name, code, shape)


def _sequence(name):
    return helper.make_tensor_sequence_value_info(name, FLOAT, None)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.constants = {}
        self._names = (f"v{i}" for i in itertools.count())
        self._nodes = []

    def op(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self._nodes.append(node(op, names, [name := next(self._names)], **attributes))
        return name

    def _constant(self, value):
        name = next(self._names)
        self.constants[name] = np.array(value, np.float32 if type(value) is float else np.int64)
        return name

    def scope(self, write):
        outer, self._nodes = self._nodes, []
        result = write()
        nodes, self._nodes = self._nodes, outer
        return nodes, result

    def block(self, x, depth, counter, count=1):
        return self.scope(lambda: self.statements(x, depth, counter, count))

    def statements(self, x, depth, counter, count=1):
        for _ in range(count):
            nested = [self.choice, self.choice, self.loop, self.collect] if depth else []
            x = self.random.choice([self.mix, self.grow, self.filter, *nested])(
                x, depth - 1, counter
            )
        return x

    def mix(self, x, *_):
        scaled = self.op("Mul", x, float(self.random.randint(2, 5)))
        return self.op("Mod", self.op("Add", scaled, float(self.random.randint(1, 6))), 7.0, fmod=1)

    def grow(self, x, *_):
        return self.op("Slice", self.op("Concat", self.mix(x), x, axis=0), [0], [7])

    def filter(self, x, *_):
        wanted = self.op("Greater", self.op("Gather", x, 0, axis=1), 2.0)
        rows = self.op("Compress", x, wanted, axis=0)
        return self.op("Concat", rows, self.op("Slice", x, [0], [1]), axis=0)

    def condition(self, x, counter):
        kind = self.random.choice(
            ["data", "data", "size", "flag", *["counter"] * 3 * bool(counter)]
        )
        if kind == "data":
            total = self.op("ReduceSum", x, keepdims=0)
            return self.op("Less", self.op("Mod", total, 2.0, fmod=1), 1.0)
        if kind == "size":
            return self.op("Less", self.op("Size", x), 3 * self.random.randint(2, 5))
        if kind == "counter":
            return self.op(
                self.random.choice(["Equal", "Less"]), counter, self.random.randint(0, 7)
            )
        return "flag"

    def _if(self, condition, declare, *writers):
        graphs = [
            helper.make_graph(nodes, "branch", [], [declare(y)])
            for nodes, y in map(self.scope, writers)
        ]
        return self.op("If", condition, then_branch=graphs[0], else_branch=graphs[1])

    def choice(self, x, depth, counter):
        def branch():
            return self.statements(x, depth, counter)

        shape = self.random.choice([None, [None, 3]])
        return self._if(
            self.condition(x, counter), lambda y: _tensor(y, FLOAT, shape), branch, branch
        )

    def _loop(self, first, declare, step, *, may_stop=False):
        i, going, state = (next(self._names) for _ in range(3))

        def write():
            result = step(state, i)
            return self.condition(result, i) if may_stop else self.op("Identity", going), result

        nodes, (go_on, result) = self.scope(write)
        inputs = [_tensor(i, INT64, []), _tensor(going, BOOL, []), declare(state)]
        nodes.append(node("Identity", [go_on], [still := next(self._names)]))
        body = helper.make_graph(nodes, "body", inputs, [_tensor(still, BOOL, []), declare(result)])
        return self.op("Loop", self.random.choice(["trips", "trips", 6]), "", first, body=body)

    def loop(self, x, depth, _):
        def step(state, i):
            return self.statements(state, depth, i, 2)

        return self._loop(x, _tensor, step, may_stop=self.random.random() < 0.3)

    def collect(self, x, depth, _):
        def step(items, i):
            def append():
                last = self.op("SequenceAt", items, -1)
                position = self.random.choice([(), (), (0,), (-1,)])
                return self.op("SequenceInsert", items, self.statements(last, depth, i), *position)

            if self.random.random() < 0.6:
                return append()
            condition = self.condition(self.op("SequenceAt", items, 0), i)
            return self._if(condition, _sequence, append, lambda: self.op("Identity", items))

        items = self._loop(self.op("SequenceConstruct", x), _sequence, step)
        return self.op("Slice", self.op("ConcatFromSequence", items, axis=0), [-7], [999])
