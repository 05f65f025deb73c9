"""Several residual streams, Engram memory, and sequences that are packed end to end."""

import numpy as np
import pytest

from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

MS = {"domain": "com.microsoft"}


def arrays(dtype=np.float32, **shapes):
    return {name: random_array(shape, dtype, i) for i, (name, shape) in enumerate(shapes.items())}


@pytest.mark.slow
@pytest.mark.parametrize("flat", [False, True])
def test_hyper_connections(gpu, flat):
    streams, how = ((2, 5, 24), {"num_branches": 3, **MS}) if flat else ((2, 5, 3, 8), MS)
    feeds = arrays(x=streams, block=(2, 5, 8), gain=(24,) if flat else (8,), matrix=(2, 5, 3, 3))
    feeds |= arrays(pre=streams if flat else (2, 5, 3), post=(2, 5, 3, 1))
    nodes = [
        node("BranchwiseRMSNorm", "x gain", "normed", **how),
        node("HyperConnectionPreMix", "x pre", "mixed", reduction_scale=0.5, **how),
        node("HyperConnectionPostMix", "x block post" + " matrix" * flat, **how),
    ]
    check(gpu, nodes, feeds)


def test_engram_gate(gpu):
    feeds = arrays(k=(2, 3, 2, 8), q=(2, 3, 2, 8), v=(2, 3, 8), kg=(2, 8), qg=(2, 8), cg=(2, 8))
    check(gpu, node("EngramGate", list(feeds), "y normed", **MS), feeds)


def hashing(dtype):
    large = np.iinfo(dtype).max // 3
    feeds = {"multipliers": dtype([large, -large + 4, 77]), "sizes": dtype([11, 13, 1009, 17])}
    return feeds, {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 9, **MS}


def test_hashes_of_n_grams(gpu):
    feeds, how = hashing(np.int64)
    feeds = {"ids": np.array([[5, 2, 7, 8, 4], [3, 6, 1, 2, 2]])} | feeds
    feeds |= {"past": np.array([[4, 2], [8, 7]]), "heads": np.arange(4), "eos": np.array(2)}
    feeds["segments"] = np.int32([[0, 0, 0, 0, 1], [3, 4, 4, 4, 4]])
    check(gpu, node("NGramHashMapping", list(feeds), "y present", reset_on_eos=1, **how), feeds)


@pytest.mark.slow
def test_hashes_of_packed_n_grams(gpu):
    feeds, how = hashing(np.int32)
    feeds = {"ids": np.int32([5, 2, 7, 8, 4, 3])} | feeds | {"offsets": np.int32([0, 1, 6])}
    feeds |= {"segments": np.int32([1, 0, 0, 2, 2, 2]), "earlier": np.int32([[0, 1], [5, 5]])}
    feeds |= {"past": np.int32([[4, 2], [8, 7]]), "counts": np.int32([3, 2])}
    inputs = [*list(feeds)[:4], "past", "", "", "segments", "earlier", "counts"]
    outputs = "y present later update"
    check(
        gpu, node("VarlenNGramHashMapping", inputs, outputs, state_update_capacity=3, **how), feeds
    )


@pytest.mark.slow
def test_convolution_of_packed_sequences(gpu):
    feeds = arrays(x=(7, 4), w=(4, 1, 3)) | {"offsets": np.int32([0, 1, 5, 7])}
    feeds |= arrays(b=(4,), past=(3, 4, 4)) | {"counts": np.int32([2, 2, 0])}
    how = {"activation": "silu", "dilation": 2, "state_update_capacity": 2, **MS}
    check(gpu, node("VarlenCausalConvWithState", list(feeds), "y present update", **how), feeds)


def test_paged_attention(gpu):
    """The oracle lacks it, and gets each sequence as a GroupQueryAttention."""
    feeds = arrays(qkv=(4, 128), keys=(6, 4, 2, 16), values=(6, 4, 2, 16), cos=(16, 8), sin=(16, 8))
    feeds |= {"offsets": np.int32([0, 3, 4]), "filled": np.int32([3, 9])}
    feeds["table"] = np.int32([[4, 1, -1], [0, 5, 2]])
    feeds["values"][3] = feeds["values"][1, 2:] = np.nan
    how = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 5, **MS}
    inputs = ["qkv", "", "", "keys", "values", "offsets", "filled", "table", "cos", "sin"]
    actual = gpu.run(make_model(node("PagedAttention", inputs, "y k v", **how), feeds), feeds)

    results, caches = [], {"k": feeds["keys"].copy(), "v": feeds["values"].copy()}
    inputs = ["qkv", "", "", "pk", "pv", "last", "total", "cos", "sin"]
    for rows, filled, pages in zip(np.split(feeds["qkv"], [3]), feeds["filled"], feeds["table"]):
        at = np.arange(filled + len(rows))
        places = pages[at // 4], at % 4
        own = {f"p{x}": caches[x][places][None, :filled].swapaxes(1, 2) for x in "kv"}
        own |= {"qkv": rows[None], "last": np.int32(at[-1:]), "total": np.int32(len(at))}
        own |= {name: feeds[name] for name in ("cos", "sin")}
        result = oracle(make_model(node("GroupQueryAttention", inputs, "y k v", **how), own), own)
        results.append(result["y"][0])
        for x in "kv":
            caches[x][places] = result[x][0].swapaxes(0, 1)
    assert_close(actual, {"y": np.concatenate(results), **caches})
