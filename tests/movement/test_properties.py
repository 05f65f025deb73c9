"""Seeded random uses of every movement operator, against onnxruntime."""

import pytest

from tests.movement.draws import DRAWS
from tests.movement.helpers import expected
from tests.rig.models import assert_close, make_model
from tests.rig.seeds import seeds


async def run_twice(model, feeds):
    """With poisoned buffers. The second run takes the routine that the first one leaves."""
    import onnxide

    async with await onnxide.load(model, cpu_fallback=False, _debug={"poison": True}) as session:
        return [await session.run(feeds), await session.run(feeds)]


@pytest.mark.parametrize("seed", seeds(5))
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
    assert_close(gpu.call(run_twice, model, feeds), [expected(model, feeds)] * 2)
