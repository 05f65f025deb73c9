"""The caches of onnxruntime's attention operators, input by input."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

MS = {"domain": "com.microsoft"}
SLOTS = [
    "q",
    "k",
    "v",
    "pk",
    "pv",
    "last",
    "total",
    "cos",
    "sin",
    "ids",
    "bias",
    "sink",
    "ks",
    "vs",
    "q_gain",
    "k_gain",
    "counts",
]
WINDOW = {"local_window_size": 3, "sliding_window_cache": 1}


def arrays(dtype=np.float32, **shapes):
    return {name: random_array(shape, dtype, i) for i, (name, shape) in enumerate(shapes.items())}


def grouped(new, cached, ends, total=None, *, keys=None, dtype=np.float32, more=None, **attributes):
    """`ends` is each batch entry's length after the step."""
    batch, keys = len(ends), new if keys is None else keys
    feeds = arrays(dtype, q=(batch, new, 64), k=(batch, keys, 32), v=(batch, keys, 32))
    feeds |= arrays(
        dtype, cos=(40, 8), sin=(40, 8), pk=(batch, 2, cached, 16), pv=(batch, 2, cached, 16)
    )
    feeds |= {"last": np.int32(ends) - 1, "total": np.array(total or max(ends), np.int32)}
    feeds |= more or {}
    inputs = [name if name in feeds else "" for name in SLOTS]
    inputs = inputs[: max(SLOTS.index(name) for name in feeds) + 1]
    how = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, **attributes, **MS}
    return node("GroupQueryAttention", inputs, "y keys values", **how), feeds


def quantised(bits, kind, *sizes, **attributes):
    shape = (1,) if kind == "PER_TENSOR" else (1, 2, 1, 16)
    steps = {
        name: 2.0 ** np.random.default_rng(i).integers(2 - bits, 4 - bits, shape).astype("f4")
        for i, name in enumerate(("ks", "vs"))
    }
    how = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    attention, feeds = grouped(*sizes, more=steps, **how, **attributes)
    for i, name in enumerate(("pk", "pv")):
        shape = (*feeds[name].shape[:3], 2 * bits)
        feeds[name] = random_array(shape, np.int8 if bits == 8 else np.uint8, i)
    return attention, feeds


CASES = {
    "padded prompt": grouped(5, 0, [2, 5]),
    "padded prompt in a window": grouped(5, 0, [2, 5], local_window_size=2),
    "prompt in a roomy cache": grouped(3, 8, [3]),
    "chunk in a roomy cache": grouped(3, 9, [7], 9, local_window_size=4),
    "not causal": grouped(2, 3, [4], 5, causal=0),
    "borrowed, ragged": grouped(1, 7, [5, 7], keys=0),
    "borrowed by a chunk": grouped(3, 9, [7], keys=0, local_window_size=3),
    "borrowed by a padded prompt": grouped(3, 3, [2, 3], keys=0, dtype=np.float16),
    "ids of a first prompt": grouped(3, 0, [3, 3], more={"ids": np.array([[4, 9, 1], [7, 2, 3]])}),
    "ids of a chunk": grouped(3, 2, [5], more={"ids": np.array([[4, 9, 1]])}),
    "int8": quantised(8, "PER_TENSOR", 1, 6, [7, 4]),
    "int8 prompt by channel": quantised(8, "PER_CHANNEL", 5, 0, [5]),
    "int4 by channel": quantised(4, "PER_CHANNEL", 3, 4, [7]),
    "int4 of float16": quantised(4, "PER_TENSOR", 1, 8, [5], dtype=np.float16, do_rotary=0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_group_query_attention(gpu, name):
    check(gpu, *CASES[name], atol=4e-3 if CASES[name][1]["q"].dtype == np.float16 else None)


def resident(seen, capacity=5, window=3):
    stride = capacity - window + 1
    return seen - stride * -(-max(seen - capacity, 0) // stride)


def specified(outputs, feeds, windowed):
    """`outputs` with zeros where the schema leaves them open."""
    outputs = {name: value.copy() for name, value in outputs.items()}
    for entry, last in enumerate(feeds["last"]):
        filled = resident(last + 1) if windowed else last + 1
        outputs["keys"][entry, :, filled:] = outputs["values"][entry, :, filled:] = 0
        if "counts" in feeds:
            outputs["y"][entry, feeds["counts"][entry] :] = 0
    return outputs


OPEN_ENDED = {
    "window, ragged": grouped(1, 5, [2, 5, 6, 7, 9], **WINDOW),
    "window under a long prompt": grouped(7, 5, [7], **WINDOW),
    "window under a chunk": grouped(3, 5, [11], more=arrays(bias=(1, 4, 3, 11)), **WINDOW),
    "window of int8": quantised(8, "PER_TENSOR", 1, 5, [6], **WINDOW),
    "padded chunks": grouped(3, 9, [6, 2, 1], 9, more={"counts": np.int32([2, 0, 1])}),
    "padded chunks in a window": grouped(
        4, 5, [8, 2], 20, more={"counts": np.int32([3, 0])}, **WINDOW
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPEN_ENDED)
def test_caches_with_unspecified_rows(gpu, name):
    attention, feeds = OPEN_ENDED[name]
    model, windowed = make_model(attention, feeds), "window" in name
    actual, expected = gpu.run(model, feeds), oracle(model, feeds)
    assert_close(specified(actual, feeds, windowed), specified(expected, feeds, windowed))


async def with_kept_caches(model, steps):
    results, past = [], {}
    async with await onnxide.load(model, cpu_fallback=False) as session:
        for feeds in steps:
            outputs = await session.run(feeds | past, keep=["keys", "values"])
            past = {"pk": outputs["keys"], "pv": outputs["values"]}
            results.append(outputs)
        # Read last, to show that no later step wrote into an earlier cache.
        return [
            {**each, **{x: await each[x].numpy() for x in ("keys", "values")}} for each in results
        ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (grouped, [(5, 0, [3], 5), (1, 5, [4], 6), (1, 6, [7], 7), (1, 7, [5], 5)]),
        (
            lambda *sizes: quantised(4, "PER_CHANNEL", *sizes),
            [(3, 0, [3]), (1, 3, [4]), (1, 4, [5])],
        ),
    ],
    ids=["longer than its content", "int4"],
)
def test_a_kept_cache(gpu, make, steps):
    attention, feeds = make(*steps[0])
    free = {name: [1, "new", feeds[name].shape[2]] for name in "qkv"}
    free |= {name: [1, 2, "past", feeds[name].shape[3]] for name in ("pk", "pv")}
    model, runs, past = make_model(attention, feeds, free=free), [make(*x)[1] for x in steps], {}
    for feeds, actual in zip(runs, gpu.call(with_kept_caches, model, runs), strict=True):
        expected = oracle(model, feeds | past)
        assert_close(actual, expected)
        past = {"pk": expected["keys"], "pv": expected["values"]}


def test_a_kept_cache_whose_length_comes_from_a_padded_mask(gpu):
    attention, first = grouped(3, 0, [3])
    nodes = [
        node("ReduceSum", "mask one", "sum", keepdims=0),
        node("Sub", "sum one", "wide"),
        node("Cast", "wide", "last", to=6),
        node("Shape", "mask", "length", start=1),
        node("Cast", "length", "total", to=6),
        attention,
    ]
    free = {name: [1, "new", first[name].shape[2]] for name in "qkv"}
    free |= {"mask": [1, "all"], "pk": [1, 2, "past", 16], "pv": [1, 2, "past", 16]}
    runs, past = [], {}
    for new, mask in [(3, [1, 1, 0]), (1, [1, 1, 0, 1]), (1, [1] * 5), (1, [0, 0, 1, 1, 1, 1])]:
        runs.append(grouped(new, 0, [new])[1] | {"mask": np.array([mask])})
        del runs[-1]["last"], runs[-1]["total"]
    model = make_model(nodes, runs[0], {"one": np.array([1])}, free=free)
    for feeds, actual in zip(runs, gpu.call(with_kept_caches, model, runs), strict=True):
        expected = oracle(model, feeds | past)
        assert_close(actual, expected)
        past = {"pk": expected["keys"], "pv": expected["values"]}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (grouped(1, 2, [7], **WINDOW), "cannot hold a window"),
        (grouped(1, 6, [7], keys=0), "borrowed cache"),
        (grouped(1, 3, [5], keys=2), "as many keys as queries"),
        (grouped(1, 3, [4], k_quant_type="PER_TENSOR"), "needs k_scale"),
        (grouped(1, 3, [9], 4), "do not fit the cache"),
    ],
)
def test_lengths_that_do_not_fit_are_named(gpu, case, message):
    with pytest.raises((onnxide.ModelError, onnxide.InputError), match=message):
        gpu.run(make_model(*case), case[1])


@pytest.mark.slow
@pytest.mark.parametrize("new", [1, 2])
def test_multi_head_attention_in_a_roomy_cache(gpu, new):
    feeds = arrays(q=(4, new, 16), k=(4, new, 16), v=(4, new, 16), pk=(4, 2, 6, 8), pv=(4, 2, 6, 8))
    feeds |= {"filled": np.int32([3]), "beams": random_array((2, 2, 6), bool).astype(np.int32)}
    inputs = ["q", "k", "v", "", "", "", "pk", "pv", "filled", "beams"]
    how = {"num_heads": 2, "unidirectional": 1, **MS}
    check(gpu, node("MultiHeadAttention", inputs, "y keys values", **how), feeds)


@pytest.mark.slow
def test_decoder_masked_attention_across(gpu):
    feeds = arrays(q=(2, 1, 16), k=(2, 2, 5, 8), v=(2, 2, 5, 8))
    feeds["mask"] = np.tri(2, 5, 2, np.int32)
    check(gpu, node("DecoderMaskedMultiHeadAttention", "q k v mask", num_heads=2, **MS), feeds)


@pytest.mark.slow
@pytest.mark.parametrize(("queries", "keys"), [(1, 3), (3, 5), (4, 2)])
def test_unidirectional_attention_with_other_keys_than_queries(gpu, queries, keys):
    feeds = arrays(q=(2, queries, 16), k=(2, keys, 16), v=(2, keys, 16))
    check(gpu, node("MultiHeadAttention", "q k v", num_heads=2, unidirectional=1, **MS), feeds)


@pytest.mark.slow
def test_attention_rotates_in_a_shared_buffer(gpu):
    """The oracle has neither, so it gets them spelled out."""
    feeds = arrays(x=(2, 3, 12), w=(12, 192), past=(2, 2, 2, 9, 32)) | {"filled": np.int32([4])}
    how = {"num_heads": 2, "unidirectional": 1, **MS}
    inputs = ["x", "w", "", "", "past", "", "filled"]
    fused = node("Attention", inputs, "y present", do_rotary=1, past_present_share_buffer=1, **how)
    actual = gpu.run(make_model(fused, feeds), feeds)

    angles = np.outer(np.arange(9), 1e4 ** (-np.arange(16) / 16)).astype(np.float32)
    parts = dict(zip("qkv", np.split(feeds["x"] @ feeds["w"], 3, -1)))
    parts |= {"pk": feeds["past"][0], "pv": feeds["past"][1], "filled": feeds["filled"]}
    parts |= {"at": np.array([4]), "cos": np.cos(angles), "sin": np.sin(angles)}
    nodes = [node("RotaryEmbedding", f"{x} at cos sin", f"r{x}", **MS) for x in "qk"]
    inputs = ["rq", "rk", "v", "", "", "", "pk", "pv", "filled"]
    nodes.append(node("MultiHeadAttention", inputs, "y keys values", **how))
    y, *present = oracle(make_model(nodes, parts), parts).values()
    assert_close(actual, {"y": y, "present": np.stack(present)}, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("codes", "columns"), [(np.uint8, ()), (np.int8, (48,))])
def test_quantised_attention(gpu, codes, columns):
    feeds = {"x": random_array((2, 3, 16), np.uint8), "mask": np.tri(2, 5, 3, np.int32)}
    feeds |= arrays(past=(2, 2, 2, 2, 8))
    # Seven-bit weights: the oracle's 8-bit kernels saturate on processors without VNNI.
    constants = {
        "w": random_array((16, 48), codes) // 2,
        "wz": random_array(columns, codes, 1) // 2,
    }
    constants |= {"b": random_array(48), "xs": np.float32(0.01), "xz": np.uint8(120)}
    constants["ws"] = 0.004 * abs(random_array(columns))
    how = {"num_heads": 2, "unidirectional": 1, **MS}
    attention = node("QAttention", "x w b xs ws mask xz wz past", "y present", **how)
    check(gpu, attention, feeds, constants, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "dtype", "how"),
    [
        ((2, 5, 48), np.float32, {"num_heads": 2, "rotary_embedding_dim": 16, "scale": 0.5}),
        ((2, 3, 5, 16), np.float16, {"mrope_layout": 1, "interleaved": 1}),
        ((2, 5, 32), np.float32, {"num_heads": 2, "mrope_layout": 1, "mrope_section": [2, 1, 5]}),
    ],
)
def test_three_streams_of_positions(gpu, shape, dtype, how):
    feeds = arrays(dtype, x=shape, cos=(20, 8), sin=(20, 8))
    feeds["at"] = np.random.default_rng(0).integers(0, 20, (3, 2, 5))
    how = {"mrope_section": [3, 3, 2], **how, **MS}
    check(gpu, node("MRotaryEmbedding", "x at cos sin", **how), feeds)


async def traces_of(model, steps):
    counts, past = [], {}
    async with await onnxide.load(model, cpu_fallback=False) as session:
        for feeds in steps:
            outputs = await session.run(feeds | past, keep=["keys", "values"])
            past = {"pk": outputs["keys"], "pv": outputs["values"]}
            counts.append(session._traces)
        return counts, await outputs["keys"].numpy()


def test_a_batch_in_a_window_traces_nothing_after_its_second_step(gpu):
    sizes = [(3, 0, [3, 3]), *((1, n, [n + 1] * 2) for n in (3, 4, 5))]
    steps = [grouped(*each, local_window_size=2, do_rotary=0) for each in sizes]
    free = {name: [2, "new", steps[0][1][name].shape[2]] for name in "qkv"}
    free |= {name: [2, 2, "past", 16] for name in ("pk", "pv")}
    runs = [feeds for _, feeds in steps]
    counts, keys = gpu.call(traces_of, make_model(*steps[0], free=free), runs)
    assert counts[1] == counts[-1]
    expected = np.concatenate([feeds["k"] for feeds in runs], 1).reshape(2, 6, 2, 16)
    assert_close(keys, expected.swapaxes(1, 2))


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("gated", [False, True])
def test_two_products_of_one_row_go_straight_into_kept_caches(gpu, kernels, gated):
    """As in a merged decoder whose weights are quantised, and so are not joined into one."""
    how = {"K": 64, "N": 64, "block_size": 64, "quant_type": 1, **MS}
    nodes = [node("MatMulBnb4", f"x w{x} s", x, **how) for x in "kv"]
    nodes += [node("Mul", "k v" if gated else "v v", "u")]
    nodes += [node("Concat", "pk k", "keys", axis=0), node("Concat", "pv u", "values", axis=0)]
    constants = {f"w{x}": random_array(2048, np.uint8, ord(x)) for x in "kv"} | arrays(s=(64,))
    feeds = arrays(x=(1, 64), pk=(2, 64), pv=(2, 64))
    model = make_model(nodes, feeds, constants, free={name: ["past", 64] for name in ("pk", "pv")})
    past = {}
    for actual in gpu.call(with_kept_caches, model, [feeds] * 2):
        expected = oracle(model, feeds | past)
        assert_close(actual, expected, atol=1e-3)
        past = {"pk": expected["keys"], "pv": expected["values"]}
