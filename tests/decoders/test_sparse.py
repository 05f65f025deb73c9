"""Sparse attention and its indexers.

onnxruntime's CPU provider has only SparseAttention. The others are held to its WebGPU provider
where Dawn runs, and everywhere to what GroupQueryAttention or a few lines of NumPy say.
"""

import numpy as np
import onnxruntime
import pytest

from tests.decoders.test_streams import MS, arrays
from tests.rig.models import assert_close, make_model, node, oracle

HEADS = {"num_heads": 4, "kv_num_heads": 2, **MS}
with_dawn = pytest.mark.runtimes("direct", "node")


def model_of(op, inputs, outputs, feeds, **how):
    """An input or output that is `_`, or is not fed, is left out. Only last axes are fixed."""
    inputs = [name if name in feeds else "" for name in inputs.split()]
    while not inputs[-1]:
        inputs.pop()
    outputs = [name.strip("_") for name in outputs.split()]
    free = {
        name: [*(f"{name}_{axis}" for axis in range(x.ndim - 1)), x.shape[-1]]
        for name, x in feeds.items()
        if x.ndim
    }
    return make_model(node(op, inputs, outputs, **MS | how), feeds, free=free)


def selections(seen, width, seed=0):
    """For each token some of the first `seen` positions, in any order."""
    random, chosen = np.random.default_rng(seed), np.full((len(seen), width), -1, np.int32)
    counts = np.int32([min(n, random.integers(width + 1)) for n in seen])
    counts[0] = 0
    for row, n, count in zip(chosen, seen, counts):
        row[:count] = random.permutation(n)[:count]
    return {"chosen": chosen, "counts": counts}


@pytest.mark.parametrize(
    ("length", "ends"), [(1, [52, 52]), pytest.param(40, [40, 40], marks=pytest.mark.slow)]
)
def test_block_sparse_attention(gpu, length, ends):
    feeds = arrays(
        qkv=(2, length, 128), pk=(2, 2, 64, 16), pv=(2, 2, 64, 16), cos=(64, 8), sin=(64, 8)
    )
    feeds["rows"] = np.int32([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]])
    feeds["columns"] = np.int32([[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]])
    feeds |= {"total": np.array(max(ends), np.int32), "ends": np.int32(ends)}
    inputs, how = (
        "qkv _ _ pk pv rows columns total ends cos sin",
        {"sparse_block_size": 16, "do_rotary": 1},
    )
    model = model_of("SparseAttention", inputs, "y k v", feeds, **HEADS, **how)
    actual = gpu.run(model, feeds)

    # The oracle insists on writing its caches in place.
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    for name in "kv":
        binding.bind_ortvalue_output(name, values[f"p{name}"])
    session.run_with_iobinding(binding)
    assert_close(actual, dict(zip("ykv", binding.copy_outputs_to_cpu())))


DYNAMIC = "q k v pk pv ak av chosen counts last total cos sin at qg kg sink _ ks vs"


@pytest.mark.parametrize("quantised", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_selecting_a_window_is_windowed_attention(gpu, quantised):
    feeds = arrays(q=(1, 3, 64), k=(1, 3, 32), v=(1, 3, 32), pk=(1, 2, 80, 16), pv=(1, 2, 80, 16))
    feeds |= {"last": np.int32([77]), "total": np.array(78, np.int32)} | arrays(sink=(4,))
    how = {"local_window_size": 70}
    if quantised:
        feeds |= {name: (feeds[name] * 25).astype(np.int8) for name in ("pk", "pv")}
        feeds |= {name: np.linspace(0.02, 0.05, 32, dtype=np.float32) for name in ("ks", "vs")}
        how |= {
            "k_quant_type": "PER_CHANNEL",
            "v_quant_type": "PER_CHANNEL",
            "kv_cache_bit_width": 8,
        }
    inputs = "q k v pk pv last total _ _ _ _ sink ks vs"
    expected = oracle(
        model_of("GroupQueryAttention", inputs, "y k2 v2", feeds, **HEADS, **how), feeds
    )
    feeds |= {"chosen": np.int32(np.c_[75:78] - np.arange(70)), "counts": np.int32([70] * 3)}
    actual = gpu.run(model_of("DynamicSparseAttention", DYNAMIC, "y", feeds, **HEADS), feeds)
    assert_close(actual["y"], expected["y"], atol=1e-4)


@with_dawn
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("auxiliary", [False, True])
def test_dynamic_sparse_attention(gpu, web_oracle, dtype, auxiliary):
    feeds = arrays(
        dtype, q=(2, 3, 640), pk=(2, 2, 12, 80), pv=(2, 2, 12, 80), cos=(16, 8), sin=(16, 8)
    )
    feeds |= {"last": np.int32([9, 4]), "total": np.array(10, np.int32)}
    how = {"do_rotary": 1, "smooth_softmax": int(auxiliary), **HEADS}
    if auxiliary:
        feeds |= arrays(dtype, ak=(2, 2, 90, 80), qg=(80,), kg=(80,)) | selections([90] * 6, 70)
        feeds["at"] = np.array([[3, 1, 4], [1, 5, 9]])
        how |= {"attention_mode": "local_plus_selected", "selected_kv_source": "auxiliary"}
        how |= {
            "local_window_size": 4,
            "auxiliary_kv_shared": 1,
            "rotary_offset": 64,
            "rotary_interleaved": 1,
        }
    else:
        feeds |= selections([8, 9, 10, 3, 4, 5], 6)
    model = model_of("DynamicSparseAttention", DYNAMIC, "y k2 v2", feeds, **how)
    tolerance = {"atol": 1e-2} if dtype is np.float16 else {}
    assert_close(gpu.run(model, feeds), web_oracle(model, feeds), **tolerance)


@with_dawn
@pytest.mark.parametrize(
    ("mode", "source", "how"),
    [
        ("selected_only", "main", {"softcap": 2.0, "do_rotary": 1}),
        ("local_plus_selected", "main", {"local_window_size": 3}),
        ("local_plus_selected", "auxiliary", {"is_causal": 0}),
        ("selected_only", "auxiliary", {}),
    ],
)
def test_sparse_paged_attention(gpu, web_oracle, mode, source, how):
    feeds = arrays(
        np.float16,
        q=(4, 64),
        k=(4, 32),
        v=(4, 32),
        keys=(6, 16, 2, 16),
        values=(6, 16, 2, 16),
        sink=(4,),
    )
    feeds |= {"offsets": np.int32([0, 3, 4]), "filled": np.int32([14, 35])}
    feeds |= {"table": np.int32([[4, 1, -1], [0, 5, 2]])} | selections([15, 16, 17, 36], 12, 1)
    if source == "auxiliary":
        feeds |= arrays(np.float16, ak=(2, 40, 1, 16), av=(2, 40, 1, 16)) | {
            "an": np.int32([12, 30])
        }
    if "do_rotary" in how:
        feeds |= arrays(np.float16, cos=(48, 8), sin=(48, 8))
    inputs = "q k v keys values offsets filled table _ chosen counts ak av an cos sin sink"
    how = how | HEADS | {"attention_mode": mode, "selected_kv_source": source}
    model = model_of("SparsePagedAttention", inputs, "y k2 v2", feeds, **how)
    assert_close(gpu.run(model, feeds), web_oracle(model, feeds), atol=1e-2)


INDEXER = "q k qg kg cos sin mask past gate bias weights at filled buffer"
QSA = {"policy_mode": "qsa", "compress_ratio": 3, "token_budget": 6}
CSA = {"policy_mode": "csa", "compress_ratio": 3, "index_topk": 3}


def test_the_indexer_selects_the_best_blocks_and_the_rest(gpu):
    feeds = arrays(q=(1, 2, 16), k=(1, 2, 8), past=(1, 20, 8)) | {"filled": np.int32([15])}
    feeds |= {"qg": np.ones(8), "kg": np.ones(8), "cos": np.ones((20, 4)), "sin": np.zeros((20, 4))}
    feeds = {name: x.astype(np.float32) if x.dtype == float else x for name, x in feeds.items()}
    actual = gpu.run(model_of("SparseAttentionIndexer", INDEXER, "y present", feeds, **QSA), feeds)

    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    blocks = unit(feeds["past"][0, :15].reshape(5, 3, 8).mean(1))
    scores = np.maximum(unit(feeds["q"].reshape(2, 2, 8)) @ blocks.T, 0).sum(1)
    best = np.argsort(-scores, kind="stable")[:, :2, None] * 3 + np.arange(3)
    expected = np.c_[best.reshape(2, 6), [[15, -1], [15, 16]]]
    feeds["past"][:, 15:17] = feeds["k"]
    assert_close(actual, {"y": np.int32([expected]), "present": feeds["past"]})


@with_dawn
@pytest.mark.parametrize("past", [0, 11])
def test_the_indexer_of_tokens(gpu, web_oracle, past):
    feeds = arrays(
        q=(2, 7, 24), past=(2, past, 8), qg=(8,), kg=(8,), cos=(2, 20, 4), sin=(2, 20, 4)
    )
    if past:
        feeds["mask"] = np.int64(np.random.default_rng(0).random((2, past + 7)) < 0.8)
    model = model_of("SparseAttentionIndexer", INDEXER, "y present", feeds, **QSA)
    assert_close(gpu.run(model, feeds), web_oracle(model, feeds))


@with_dawn
@pytest.mark.parametrize(("length", "past", "held"), [(14, 0, 0), (1, 4, 5), (1, 4, 3), (5, 0, 2)])
def test_the_indexer_of_compressed_keys(gpu, web_oracle, length, past, held):
    feeds = arrays(
        q=(2, length, 16),
        k=(2, length, 16),
        gate=(2, length, 16),
        weights=(2, length, 2),
        past=(2, past, 8),
        buffer=(2, 2, held, 16),
        bias=(3, 16),
        qg=(8,),
        kg=(8,),
        cos=(20, 2),
        sin=(20, 2),
    )
    feeds["at"] = np.tile(np.arange(length) + past * 3 + held % 3, (2, 1))
    model = model_of("SparseAttentionIndexer", INDEXER, "y present later", feeds, **CSA)
    assert_close(gpu.run(model, feeds), web_oracle(model, feeds))


PACKED = "q k qg kg cos sin offsets before gate bias weights at state buffer gates lengths capture"


@with_dawn
@pytest.mark.parametrize("gated", [False, True])
def test_the_packed_indexer(gpu, web_oracle, gated):
    """A prompt, a step that closes a window, no tokens, a state that is full, and wrong lengths."""
    counts, before, width = np.array([14, 1, 0, 4, 2]), np.int32([0, 14, 4, 18, 7]), 8 + 8 * gated
    feeds = arrays(
        q=(21, 16),
        k=(21, width),
        state=(5, 6, 8),
        buffer=(5, 5, width),
        qg=(8,),
        kg=(8,),
        cos=(24, 4),
        sin=(24, 4),
    )
    feeds |= {"offsets": np.int32([0, *counts.cumsum()]), "before": before}
    feeds["lengths"] = np.int32(np.c_[before // 3, before % 3 + 3 * gated * (before > 2)])
    feeds["lengths"][4, 0] = 9
    if gated:
        feeds |= arrays(bias=(3, 16), weights=(21, 2), gate=(21, 16), gates=(5, 5, 16))
        feeds["at"] = np.concatenate([np.arange(n) + start for n, start in zip(counts, before)])
        outputs, how = "y n state2 buffer2 gates2 lengths2", CSA
    else:
        feeds["capture"] = np.int32([9, 1, 2, 0, 0])
        outputs, how = "y n state2 buffer2 _ lengths2 update", QSA | {"state_update_capacity": 4}
    model = model_of(
        "PackedSparseAttentionIndexer", PACKED, outputs, feeds, state_capacity=6, **how
    )
    assert_close(gpu.run(model, feeds), web_oracle(model, feeds))


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["append_range", "append_indices"])
def test_merging_selections(gpu, policy):
    """A union, one that is too long, and a row that does not exist."""
    feeds = {"base": np.int32([[7, 2, 7, 9], [5, 1, 0, -1]]), "counts": np.int32([3, 3])}
    feeds["rows"] = np.int32([0, 1, 2])
    if policy == "append_range":
        feeds |= {"starts": np.int32([1, 6, 0]), "ends": np.int32([4, 600, 1])}
    else:
        feeds |= {
            "more": np.int32([[1, 2, 3, 8], [6, 7, 8, 9], [0, 0, 0, 0]]),
            "n": np.int32([3, 4, 1]),
        }
    inputs, how = (
        "base counts rows starts ends more n",
        {"max_output_entries": 5, "policy_mode": policy},
    )
    model = model_of("PackedSparseAttentionIndexerMerge", inputs, "y count status", feeds, **how)
    expected = {
        "y": [[7, 2, 1, 3, -1], [-1] * 5, [-1] * 5],
        "count": [4, 0, 0],
        "status": [0, 2, 1],
    }
    assert_close(gpu.run(model, feeds), {name: np.int32(x) for name, x in expected.items()})
