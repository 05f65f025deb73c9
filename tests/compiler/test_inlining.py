"""A driver inlines every call, so a chain that fuses must not make a long or deep shader."""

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
    "append": lambda x, y: node("Concat", [x, "update"], y, axis=0),
    "complex": lambda x, y: node("ComplexMul", [x, "update"], y, domain="com.microsoft"),
    "maximum": lambda x, y: node("Max", [x, x], y),
}


def functions(code):
    return dict(re.findall(r"^fn (\w+)(.*?)(?=^fn |\Z)", code, re.DOTALL | re.MULTILINE))


def inlined_lines(code):
    bodies = functions(code)

    @cache
    def lines(name):
        calls = [each for each in re.findall(r"(\w+)\(", bodies[name]) if each in bodies]
        return bodies[name].count("\n") + sum(map(lines, calls))

    return lines("main")


def nested_branches(code):
    """How deep its blocks nest, through all calls."""
    bodies = functions(code)

    @cache
    def depth(name):
        level = most = -1
        for token in re.findall(r"[{}]|\w+(?=\()", bodies[name]):
            level += (token == "{") - (token == "}")
            most = max(most, level + (depth(token) if token in bodies else 0))
        return most

    return depth("main")


@pytest.mark.parametrize("step", STEPS)
def test_a_chain_inlines_to_few_lines_and_levels(step):
    feeds, constants = {"v0": random_array((1, 2))}, {"at": [[0]], "update": np.float32([[1, 2]])}
    nodes = [STEPS[step](f"v{i}", f"v{i + 1}") for i in range(20)]
    model = make_model(nodes, feeds, constants).SerializeToString()
    (segment,) = rehearse(model, feeds, Options()).segments
    codes = [each["code"] for each in segment["shaders"].values()]
    assert max(map(inlined_lines, codes)) < 2000
    assert max(map(nested_branches, codes)) <= 8
