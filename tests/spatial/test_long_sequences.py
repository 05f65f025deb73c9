"""A recurrence is split over dispatches, so that none outlasts the watchdog."""

import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle
from tests.spatial.draws import Draw
from tests.spatial.test_recurrent import OUTPUTS, draw_layer


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_states_carry_from_one_dispatch_to_the_next(gpu, kind):
    async def run(model, all_feeds):
        # Three steps a dispatch.
        debug = {"poison": True, "tuning": {"group_work": 60_000}}
        found = []
        async with await onnxide.load(model, cpu_fallback=False, _debug=debug) as session:
            for feeds in all_feeds:
                before = session.device._counters()["dispatches"]
                outputs = await session.run(feeds)
                found.append((outputs, session.device._counters()["dispatches"] - before))
        return found

    all_feeds = [draw_layer(Draw(0), kind, 8, steps) for steps in (10, 10, 12, 13, 3)]
    layer = node(kind, list(all_feeds[0]), OUTPUTS[kind], hidden_size=8, direction="bidirectional")
    model = make_model(layer, all_feeds[0], free={"x": ["steps", 3, 6]})
    results, dispatches = zip(*gpu.call(run, model, all_feeds))
    assert_close(list(results), [oracle(model, feeds) for feeds in all_feeds])
    assert [count - dispatches[-1] for count in dispatches] == [3, 3, 3, 4, 0]


@pytest.mark.parametrize(("kind", "hidden"), [("LSTM", 36), ("GRU", 21), ("RNN", 64)])
def test_workgroups_share_a_wide_layer(gpu, kind, hidden):
    async def run(model, all_feeds):
        debug = {"poison": True, "tuning": {"recurrent_weights": 1000}}
        async with await onnxide.load(model, cpu_fallback=False, _debug=debug) as session:
            results = [await session.run(feeds) for feeds in all_feeds]
            return results, session.device._counters()["dispatches"]

    all_feeds = [draw_layer(Draw(steps), kind, hidden, steps) for steps in (4, 1, 71)]
    attributes = {"hidden_size": hidden, "direction": "bidirectional"}
    attributes |= {"linear_before_reset": 1} if kind == "GRU" else {}
    layer = node(kind, list(all_feeds[0]), OUTPUTS[kind], **attributes)
    model = make_model(layer, all_feeds[0], free={"x": ["steps", 3, 6]})
    results, dispatches = gpu.call(run, model, all_feeds)
    assert_close(results, [oracle(model, feeds) for feeds in all_feeds])
    assert dispatches > 76
