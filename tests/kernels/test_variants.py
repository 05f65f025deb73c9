"""One plan serves every size, and fetches a kernel variant when it first needs it."""

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array


def test_a_new_variant_needs_no_new_trace(gpu):
    async def runs(model, all_feeds):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            found = [(await session.run(feeds), session.shaders()) for feeds in all_feeds]
            return found, session._traces

    all_feeds = [{"x": random_array((rows, 40))} for rows in (1, 7, 1, 9)]
    constants = {"w": random_array((40, 24), seed=1), "b": random_array((24,), seed=2)}
    nodes = [node("Gemm", "x w b", "p"), node("Relu", "p")]
    model = make_model(nodes, all_feeds[0], constants, free={"x": ["rows", 40]})
    found, traces = gpu.call(runs, model, all_feeds)
    for feeds, (outputs, _) in zip(all_feeds, found):
        assert_close(outputs, oracle(model, feeds))
    shaders = [tuple(each) for _, each in found]
    assert shaders[0] == shaders[2] != shaders[1] == shaders[3]
    assert traces == 1
