"""Seeded random uses of every movement operator, against onnxruntime.

Set ONNXIDE_SEEDS to try more of them than CI does.
"""

import os

import pytest

from tests.movement.draws import DRAWS
from tests.movement.helpers import expected
from tests.rig.models import assert_close, make_model

SEEDS = range(int(os.environ.get("ONNXIDE_SEEDS", "5")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", DRAWS)
def test_agrees_with_the_oracle(gpu, name, seed):
    """Seeds take turns: fixed shapes, everything fed at free shapes, and everything constant."""
    use = DRAWS[name](seed)
    everything = use.data | use.parameters
    feeds = [use.data, everything, use.data, everything, {}][seed % 5]
    constants = {key: value for key, value in everything.items() if key not in feeds}
    model = make_model(
        use.node, feeds, constants, free=feeds is everything or None, opset=use.opset
    )
    actual = gpu.run(model, feeds, _debug={"poison": True})
    assert_close(actual, expected(model, feeds))
