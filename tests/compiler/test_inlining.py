"""A driver inlines every call, so a shader must not grow faster than the chain that it fuses."""

import re
from functools import cache

import numpy as np
import pytest

from onnxide.ir.context import Options
from tests.rig.models import make_model, node, random_array
from tests.shaders.record import rehearse

STEPS = {
    "scatter": lambda x, y: node("ScatterND", [x, "at", "update"], y, reduction="add"),
    "concat": lambda x, y: node("Concat", [x, x], y, axis=0),
    "complex": lambda x, y: node("ComplexMul", [x, "update"], y, domain="com.microsoft"),
    "maximum": lambda x, y: node("Max", [x, x], y),
}


def inlined_lines(code):
    bodies = dict(re.findall(r"^fn (\w+)(.*?)(?=^fn |\Z)", code, re.DOTALL | re.MULTILINE))

    @cache
    def lines(name):
        calls = [each for each in re.findall(r"(\w+)\(", bodies[name]) if each in bodies]
        return bodies[name].count("\n") + sum(map(lines, calls))

    return lines("main")


@pytest.mark.parametrize("step", STEPS)
def test_a_chain_inlines_to_few_lines(step):
    feeds, constants = {"v0": random_array((1, 2))}, {"at": [[0]], "update": np.float32([[1, 2]])}
    nodes = [STEPS[step](f"v{i}", f"v{i + 1}") for i in range(20)]
    model = make_model(nodes, feeds, constants).SerializeToString()
    (segment,) = rehearse(model, feeds, Options()).segments
    assert max(inlined_lines(each["code"]) for each in segment["shaders"].values()) < 2000
