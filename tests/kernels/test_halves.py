"""A tiled product fetches float16 as it is stored, and widens it on its way to workgroup memory."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array


async def run(model, feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return await session.run(feeds), "".join(session.shaders())


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("flipped", [0, 1])
def test_both_operands_with_a_ragged_depth(gpu, kernels, flipped):
    shapes = {"a": (12, 28)[:: 1 - 2 * flipped], "b": (28, 20)[:: 1 - 2 * flipped]}
    feeds = {name: random_array(shape, np.float16) for name, shape in shapes.items()}
    model = make_model(node("Gemm", "a b", transA=flipped, transB=flipped), feeds)
    outputs, code = gpu.call(run, model, feeds)
    assert_close(outputs, oracle(model, feeds))
    assert "= a_halves(" in code and "= b_halves(" in code
