"""Short sums and products before a step such as Floor, where a last digit is a whole unit."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.properties.network import Network
from tests.rig.models import assert_close, make_model, oracle
from tests.rig.seeds import seeds

CONSTANTS = [0.1, 10.0, 0.3, 3.0, 1 / 3, 0.5, -0.5, 1.0, -1.5, 255.0, 1 / 255, 0.7, 7.0]
CONSTANTS += [12582912.0, -12582912.0]
_WHOLE = np.arange(-256, 256)
FEEDS = {"whole": np.float32(_WHOLE), "tenths": np.float32(_WHOLE / 10)}
FEEDS["thirds"] = np.float32(np.roll(_WHOLE, 7) / 3)


class Steps(Network):
    def term(self):
        made = [self.pick(*FEEDS)]
        for _ in range(self.random.randint(2, 4)):
            kind = self.pick("Add", "Add", "Sub", "Sub", "Mul", "Mul", "Mul", "Div", "other")
            other = self.pick(*CONSTANTS) if self.maybe(0.7) else self.pick(*made, *FEEDS)
            if kind == "Div":
                made.append(self.op(kind, made[-1], self.pick(*CONSTANTS)))
            elif kind == "other":
                made.append(self.op(self.pick("Neg", "Abs", "Relu"), made[-1]))
            else:
                made.append(self.either_way(kind, made[-1], other))
        return made[-1]

    def step(self):
        kind = self.pick("Floor", "Ceil", "Round", "Sign", "Cast", "Equal", "Less", "Mod")
        if kind == "Cast":
            return self.op(kind, self.op("Clip", self.term(), -1e9, 1e9), to=TensorProto.INT32)
        if kind == "Mod":
            return self.op(kind, self.term(), 1.0, fmod=1)
        if kind in ("Equal", "Less"):
            return self.op(kind, self.term(), self.pick(0.0, "whole", "tenths"))
        return self.op(kind, self.term())


@pytest.mark.parametrize("seed", seeds(2))
def test_a_step_sees_what_each_node_rounds_to(gpu, seed):
    network = Steps(seed)
    for _ in range(20):
        network.step()
    model = make_model(network.nodes, FEEDS, network.constants, opset=21)
    print(onnx.printer.to_text(model.graph))
    assert_close(gpu.run(model, FEEDS), oracle(model, FEEDS), rtol=0, atol=0)
