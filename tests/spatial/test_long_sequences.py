"""A loop that one workgroup takes in order is split, to keep dispatches under the watchdog."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array
from tests.spatial.draws import Draw
from tests.spatial.test_recurrent import OUTPUTS, draw_layer


async def run_counted(model, all_feeds, group_work):
    debug = {"poison": True, "tuning": {"group_work": group_work}}
    found = []
    async with await onnxide.load(model, cpu_fallback=False, _debug=debug) as session:
        for feeds in all_feeds:
            before = session.device._counters()["dispatches"]
            outputs = await session.run(feeds)
            found.append((outputs, session.device._counters()["dispatches"] - before))
    return found


@pytest.mark.parametrize(("op", "domain"), [("Det", ""), ("Inverse", "com.microsoft")])
def test_an_elimination_goes_on_where_it_stopped(gpu, op, domain):
    all_feeds = [{"x": random_array((3, n, n)) / 2} for n in (9, 9, 2, 12)]
    model = make_model(node(op, "x", domain=domain), all_feeds[0], free={"x": [3, "n", "n"]})
    results, dispatches = zip(*gpu.call(run_counted, model, all_feeds, 50_000))
    assert_close(list(results), [oracle(model, feeds) for feeds in all_feeds], rtol=1e-3)
    assert dispatches[1:3] == (5, 1)


def test_a_suppression_goes_on_where_it_stopped(gpu):
    random = np.random.default_rng(0)
    boxes = random.random((1, 300, 4), np.float32) * np.float32([1, 1, 0.3, 0.3])
    feeds = {"boxes": boxes, "scores": random.random((1, 2, 300), np.float32)}
    feeds["scores"][0, 1, :70] = np.nan
    constants = {"most": np.array([90]), "overlap": np.float32([0.3]), "least": np.float32([0.2])}
    suppress = node("NonMaxSuppression", "boxes scores most overlap least", center_point_box=1)
    model = make_model(suppress, feeds, constants)
    (whole, one), (split, ten) = (gpu.call(run_counted, model, [feeds], n)[0] for n in (2**30, 1))
    assert_close([whole, split], [oracle(model, feeds)] * 2)
    assert ten - one == 9


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_states_carry_from_one_dispatch_to_the_next(gpu, kind):
    all_feeds = [draw_layer(Draw(0), kind, 8, steps) for steps in (10, 10, 12, 13, 3)]
    layer = node(kind, list(all_feeds[0]), OUTPUTS[kind], hidden_size=8, direction="bidirectional")
    model = make_model(layer, all_feeds[0], free={"x": ["steps", 3, 6]})
    results, dispatches = zip(*gpu.call(run_counted, model, all_feeds, 60_000))  # Three steps each.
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
