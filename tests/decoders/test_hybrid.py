"""Linear attention, the convolution with a state, and their gates."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

MS = {"domain": "com.microsoft"}


def arrays(dtype=np.float32, **shapes):
    return {name: random_array(shape, dtype, i) for i, (name, shape) in enumerate(shapes.items())}


def recurrent(rule, tokens, heads, depths, *, past=True, by_row=False, dtype=np.float32, **how):
    """`heads` are those of the queries, the keys and the values."""
    (queries, keys, values), (depth, width) = heads, depths
    feeds = arrays(
        q=(2, tokens, queries * depth),
        k=(2, tokens, keys * depth),
        v=(2, tokens, values * width),
        past=(2, values, depth, width),
        decay=(2, tokens, values * (depth if by_row else 1)),
        beta=(2, tokens, 1 if by_row else values),
    )
    feeds["k"] /= depth**0.5
    feeds |= {"decay": -0.2 * abs(feeds["decay"]), "beta": 1 / (1 + np.exp(feeds["beta"]))}
    used = {"past": past, "decay": "gated" in rule, "beta": "delta" in rule}
    inputs = [name if used.get(name, True) else "" for name in feeds]
    how |= {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule, **MS}
    feeds = {name: feeds[name].astype(dtype) for name in inputs if name}
    return node("LinearAttention", inputs, "y present", **how), feeds


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        recurrent("linear", 5, (4, 2, 2), (8, 8), past=False),
        recurrent("gated", 19, (2, 2, 2), (22, 7), by_row=True, scale=0.5),
        recurrent("delta", 1, (2, 1, 4), (6, 12), dtype=np.float16),
        recurrent("gated_delta", 37, (1, 1, 2), (128, 72)),
        recurrent("gated_delta", 9, (2, 1, 1), (32, 16), by_row=True),
    ],
    ids=["linear", "gated by row", "one token", "full depth", "gated_delta by row"],
)
def test_linear_attention(gpu, case):
    check(gpu, *case, atol=4e-3 if case[1]["q"].dtype == np.float16 else 1e-4)


async def dispatches_of(model, runs):
    counts = []
    async with await onnxide.load(model, cpu_fallback=False) as session:
        for feeds in runs:
            before = session.device._counters()["dispatches"]
            await session.run(feeds)
            counts.append(session.device._counters()["dispatches"] - before)
        return counts, session._traces


def test_a_prompt_of_any_length_takes_one_dispatch(gpu):
    cases = [recurrent("gated_delta", tokens, (1, 1, 2), (8, 8)) for tokens in (200, 1, 3)]
    runs = [feeds for _, feeds in cases]
    free = {name: [2, "tokens", x.shape[2]] for name, x in runs[0].items() if name != "past"}
    model = make_model(cases[0][0], runs[0], free=free)
    assert gpu.call(dispatches_of, model, runs) == ([1, 1, 1], 1)


def windowed(make, feeds, axis, window):
    """What a `state_window` holds, from the oracle's states after each prefix."""
    length, results = next(iter(feeds.values())).shape[axis], []
    for end in range(max(length - window, 0) + 1, length + 1):
        prefix = {
            k: x if k in ("past", "w") else x.take(range(end), axis) for k, x in feeds.items()
        }
        results.append(oracle(make_model(make, prefix), prefix))
    states = [0 * results[0]["present"]] * (window - len(results)) + [x["present"] for x in results]
    return {"y": results[-1]["y"], "present": np.stack(states)}


@pytest.mark.slow
@pytest.mark.parametrize("tokens", [2, 6])
def test_a_window_of_states(gpu, tokens):
    sizes = ("gated_delta", tokens, (2, 1, 1), (8, 8))
    convolution = arrays(x=(2, 4, tokens), w=(4, 1, 3), past=(2, 4, 2))
    for make, feeds, axis in [
        (lambda **how: recurrent(*sizes, **how)[0], recurrent(*sizes)[1], 1),
        (
            lambda **how: node(
                "CausalConvWithState", ["x", "w", "", "past"], "y present", **how, **MS
            ),
            convolution,
            2,
        ),
    ]:
        expected = windowed(make(), feeds, axis, 3)
        feeds["past"] = np.stack([feeds["past"] + 2, feeds["past"] + 1, feeds["past"]])
        assert_close(gpu.run(make_model(make(state_window=3), feeds), feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("packed", [False, True])
def test_gated_delta_net(gpu, packed):
    feeds = arrays(q=(7, 1, 8), k=(7, 1, 8), v=(7, 2, 4), past=(2, 2, 4, 8), beta=(7, 2), log=(2,))
    feeds |= {"offsets": np.int32([0, 2, 7])}
    feeds |= arrays(decay=(7, 2, 8), bias=(2, 8)) if packed else arrays(decay=(7, 2), bias=(2,))
    if packed:
        feeds["q"] = np.concatenate([feeds.pop(name).reshape(7, -1) for name in "qkv"], 1)
    names = ("q", "k", "v", "offsets", "decay", "beta", "past", "log", "bias")
    how = {"qk_l2_norm": 1, "beta_activation": "sigmoid", **MS}
    how["gate_activation"] = "sigmoid" if packed else "softplus"
    inputs = [name if name in feeds else "" for name in names]
    check(gpu, node("GatedDeltaNet", inputs, "y present", **how), feeds)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shapes", "dtype", "how"),
    [
        ({"x": (2, 6, 1), "b": (6,), "past": (2, 6, 3)}, np.float16, {"activation": "silu"}),
        ({"x": (2, 6, 4)}, np.float32, {"dilation": 2}),
        ({"x": (2, 5, 2, 3), "past": (2, 3, 2, 3)}, np.float32, {"channels_last": 1}),
    ],
)
def test_causal_convolution(gpu, shapes, dtype, how):
    feeds = arrays(dtype, w=(6, 1, 4), **shapes)
    inputs = [name if name in feeds else "" for name in ("x", "w", "b", "past")]
    check(gpu, node("CausalConvWithState", inputs, "y present", **how, **MS), feeds)


@pytest.mark.slow
def test_causal_convolution_of_some_channels_with_a_longer_state(gpu):
    feeds = arrays(x=(2, 2, 9), w=(4, 1, 3), past=(2, 4, 5))
    how = {"channels_last": 1, "input_channel_offset": 3, "input_channels": 4, "state_length": 5}
    how |= {"state_channels_last": 0, "state_update_capacity": 3, **MS}
    convolution = node("CausalConvWithState", ["x", "w", "", "past"], "y present update", **how)
    x = feeds["x"][..., 3:7]
    joined = np.concatenate([feeds["past"], x.transpose(0, 2, 1)], 2)
    y = sum(joined[..., 3 + tap : 5 + tap] * feeds["w"][..., tap] for tap in range(3))
    update = np.pad(x, ((0, 0), (0, 1), (0, 0)))
    expected = {"y": y.transpose(0, 2, 1), "present": joined[..., 2:], "update": update}
    assert_close(gpu.run(make_model(convolution, feeds), feeds), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gates(gpu, dtype):
    feeds = arrays(dtype, a=(2, 3, 4), x=(2, 3, 24), gate=(2, 3, 24), gain=(8,), one=(2, 3, 1))
    feeds["a"][0, 0, :2] = 100, -100
    nodes = [
        node("LinearAttentionGate", "a bias scale", "decay", **MS),
        node("GatedRMSNorm", "x gain gate", "normed", activation="sigmoid", **MS),
        node("GatedAdd", "x gate one", "sum", **MS),
    ]
    check(gpu, nodes, feeds, arrays(bias=(4,), scale=(4,)))
