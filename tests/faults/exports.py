"""Cases reduced from exported models; each docstring names the model.

Importing this adds its cases to `cases.CASES`. The right values are onnxruntime's on the CPU,
within 1e-4 for float32, 5e-3 for float16 and exactly otherwise.
Run them with the kernels for GPUs: those for software adapters hide some.
"""

import numpy as np
from onnx import TensorProto, helper

from tests.faults.cases import F32, Case, case, graph, i64, normal, op


def ms(op_type: str, inputs: str, outputs: str, **attributes):
    return op(op_type, inputs, outputs, domain="com.microsoft", **attributes)


def contrib(nodes, feeds, outputs: str, consts=None, *, dims=None) -> Case:
    """As `graph`, for operators whose shapes ONNX cannot infer. Every output is float32."""
    model, _ = graph([], feeds, "", consts, dims=dims)
    model.graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs.split()
    )
    return model, feeds


def codes(rng, *shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape, dtype=np.uint8)


def i32(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


@case
def two_products_of_an_embedding(rng):
    """t5-small's merged decoder: a pair of one-row products reads a stored Gather."""
    consts = {"table": normal(rng, 96, 16), "wk": normal(rng, 16, 8), "wv": normal(rng, 16, 8)}
    nodes = [op("Gather", "table ids", "e"), op("MatMul", "e wk", "k"), op("MatMul", "e wv", "v")]
    return graph(nodes, {"ids": np.array([[5]], np.int64)}, "k v", consts)


@case
def two_4_bit_products_of_a_normed_embedding(rng):
    """The first layer of optimum's Qwen3 after MatMulNBitsQuantizer: the same fault."""
    consts = {"table": codes(rng, 96, 32), "steps": normal(rng, 96, 2), "gain": normal(rng, 64)}
    nodes = [
        ms("GatherBlockQuantized", "table ids steps", "e", block_size=32),
        op("SimplifiedLayerNormalization", "e gain", "h", axis=-1, epsilon=1e-6),
    ]
    for name in "kv":
        consts |= {f"w{name}": codes(rng, 32, 2, 16), f"s{name}": normal(rng, 32, 2, scale=0.02)}
        nodes.append(ms("MatMulNBits", f"h w{name} s{name}", name, K=64, N=32, block_size=32))
    nodes.append(op("Add", "e h", "residual"))
    return contrib(nodes, {"ids": np.array([[5]], np.int64)}, "k v residual", consts)


def _attention(
    rng, new: int, keys: int, cached: int, total: int, extra="", more=None, **attributes
):
    feeds = {
        "q": normal(rng, 1, new, 64),
        "k": normal(rng, 1, keys, 32),
        "v": normal(rng, 1, keys, 32),
        "past_k": normal(rng, 1, 2, cached, 16),
        "past_v": normal(rng, 1, 2, cached, 16),
        "last": i32(total - 1),
        "total": np.array(total, np.int32),
    }
    inputs = " ".join(feeds) + extra
    node = ms("GroupQueryAttention", inputs, "y pk pv", num_heads=4, kv_num_heads=2, **attributes)
    return contrib([node], feeds | (more or {}), "y")


@case
def attention_borrows_a_cache_decoding(rng):
    """Gemma 4's KV-shared layers: empty K and V, with another layer's present as the past."""
    return _attention(rng, 1, 0, 7, 7)


@case
def attention_borrows_a_cache_for_a_prompt(rng):
    """The same for a first prompt."""
    return _attention(rng, 5, 0, 5, 5)


@case
def attention_with_int8_cache(rng):
    """A quantised key and value cache."""
    scales = {"ks": np.array([0.03], F32), "vs": np.array([0.03], F32)}
    how = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    model, feeds = _attention(rng, 1, 1, 6, 7, " _ _ _ _ _ ks vs", scales, **how)
    for info in model.graph.input[3:5]:
        info.type.tensor_type.elem_type = TensorProto.INT8
        feeds[info.name] = (feeds[info.name] * 30).astype(np.int8)
    return model, feeds


@case
def attention_with_window_sized_cache(rng):
    """Gemma 3 as onnxruntime-genai's builder writes it for `-e cpu`."""
    return _attention(rng, 1, 1, 8, 4, local_window_size=6, sliding_window_cache=1)


@case
def microsoft_causal_conv_with_state(rng):
    """LFM2 and Qwen3.5. onnxide has the operator of this name in ai.onnx only."""
    feeds = {"x": normal(rng, 2, 8, 5), "past": normal(rng, 2, 8, 3)}
    consts = {"w": normal(rng, 8, 1, 4), "b": normal(rng, 8)}
    how = {"ndim": 1, "activation": "silu", "state_window": 0}
    node = ms("CausalConvWithState", "x w b past", "y present", **how)
    return contrib([node], feeds, "y present", consts)


@case
def microsoft_linear_attention(rng):
    """Qwen3.5's gated delta rule, which has fewer query heads than value heads."""
    feeds = {
        "q": normal(rng, 2, 5, 16, scale=0.3),
        "k": normal(rng, 2, 5, 16, scale=0.3),
        "v": normal(rng, 2, 5, 32),
        "past": normal(rng, 2, 4, 8, 8),
        "decay": -abs(normal(rng, 2, 5, 4)),
        "beta": rng.random((2, 5, 4), dtype=F32),
    }
    how = {"q_num_heads": 2, "kv_num_heads": 4, "update_rule": "gated_delta", "scale": 1.0}
    node = ms("LinearAttention", " ".join(feeds), "y present", state_window=0, **how)
    return contrib([node], feeds, "y present")


@case
def linear_attention_gate(rng):
    """Qwen3.5: the decay and the rate of LinearAttention."""
    feeds = {"a": normal(rng, 2, 5, 4), "b": normal(rng, 2, 5, 4)}
    consts = {"bias": normal(rng, 4), "scale": -abs(normal(rng, 4))}
    node = ms("LinearAttentionGate", "a bias scale b", "decay beta")
    return contrib([node], feeds, "decay beta", consts)


@case
def gated_rms_norm(rng):
    """Qwen3.5: a norm of each head, times the SiLU of a gate."""
    feeds = {"x": normal(rng, 2, 5, 32), "gate": normal(rng, 2, 5, 32)}
    node = ms("GatedRMSNorm", "x gain gate", "y", epsilon=1e-6)
    return contrib([node], feeds, "y", {"gain": normal(rng, 8)})


@case
def multimodal_rotary_embedding(rng):
    """Qwen3-VL and Qwen3.5: three streams of positions, in both layouts."""
    feeds = {"x": normal(rng, 2, 5, 64), "at": rng.integers(0, 20, (3, 2, 5))}
    consts = {"cos": normal(rng, 20, 8), "sin": normal(rng, 20, 8)}
    how = {"num_heads": 2, "rotary_embedding_dim": 16, "mrope_section": [3, 3, 2]}
    nodes = [
        ms("MRotaryEmbedding", "x at cos sin", name, mrope_layout=layout, **how)
        for layout, name in enumerate("yz")
    ]
    return contrib(nodes, feeds, "y z", consts)


_EXPERTS = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}


@case
def mixture_of_experts(rng):
    """gpt-oss in floats."""
    feeds = {"x": normal(rng, 5, 32), "router": normal(rng, 5, 4)}
    consts = {
        "w1": normal(rng, 4, 64, 32, scale=0.2),
        "b1": normal(rng, 4, 64),
        "w2": normal(rng, 4, 32, 32, scale=0.2),
        "b2": normal(rng, 4, 32),
    }
    how = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 7.0}
    return contrib([ms("MoE", "x router w1 b1 w2 b2", "y", **_EXPERTS, **how)], feeds, "y", consts)


@case
def mixture_of_4_bit_experts(rng):
    """LFM2-MoE in int4, with blocks of 32."""
    feeds = {"x": normal(rng, 5, 64), "router": normal(rng, 5, 4)}
    consts = {
        "w1": codes(rng, 4, 128, 32),
        "s1": normal(rng, 4, 128, 2, scale=0.03),
        "w2": codes(rng, 4, 64, 32),
        "s2": normal(rng, 4, 64, 2, scale=0.03),
    }
    how = {"expert_weight_bits": 4, "block_size": 32, "activation_alpha": 1.0}
    node = ms("QMoE", "x router w1 s1 _ w2 s2", "y", activation_beta=0.0, **_EXPERTS, **how)
    return contrib([node], feeds, "y", consts)


@case
def fused_gemm(rng):
    """What ORT_ENABLE_EXTENDED makes of Linear and ReLU."""
    consts = {"w": normal(rng, 8, 16), "b": normal(rng, 8)}
    node = ms("FusedGemm", "x w b", "y", transB=1, activation="Relu")
    return contrib([node], {"x": normal(rng, 3, 16)}, "y", consts)


@case
def quantised_attention(rng):
    """BERT after the transformer optimiser and quantize_dynamic."""
    feeds = {"x": normal(rng, 2, 5, 16), "mask": i32(5, 3)}
    consts = {
        "w": codes(rng, 16, 48),
        "b": normal(rng, 48),
        "ws": np.array(0.004, F32),
        "wz": np.array(128, np.uint8),
    }
    nodes = [
        op("DynamicQuantizeLinear", "x", "q xs xz"),
        ms("QAttention", "q w b xs ws mask xz wz", "y", num_heads=2),
    ]
    return contrib(nodes, feeds, "y", consts)


@case
def quantised_embedding_norm(rng):
    """The first node of the same model."""
    tables = {
        "word": (20, 16),
        "position": (8, 16),
        "segment": (2, 16),
        "gamma": (16,),
        "beta": (16,),
    }
    consts = {name: codes(rng, *shape) for name, shape in tables.items()}
    consts |= {f"{name}_scale": np.array(0.01, F32) for name in tables}
    consts |= {f"{name}_zero": np.array(120, np.uint8) for name in tables}
    feeds = {
        name: rng.integers(0, n, (2, 5), dtype=np.int32) for name, n in (("ids", 20), ("kinds", 2))
    }
    names = [*feeds, *consts]
    node = ms("QEmbedLayerNormalization", " ".join([*names[:7], "_", *names[7:]]), "y lengths")
    return contrib([node], feeds, "y", consts)


@case
def bitsandbytes_product(rng):
    """MatMulBnb4Quantizer's NF4 weights."""
    consts = {"w": codes(rng, 8 * 64 // 2), "absmax": abs(normal(rng, 8))}
    node = ms("MatMulBnb4", "x w absmax", "y", K=64, N=8, block_size=64, quant_type=1)
    return contrib([node], {"x": normal(rng, 3, 64)}, "y", consts)


@case
def array_feature_extractor(rng):
    """The one node that keeps skl2onnx's KNeighborsRegressor off the GPU."""
    node = op("ArrayFeatureExtractor", "x at", "y", domain="ai.onnx.ml")
    model, feeds = contrib([node], {"x": normal(rng, 3, 9), "at": i64(4, 0, 8)}, "y")
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    return model, feeds


@case
def repeat_interleave_by_a_size(rng):
    """SAM's mask decoder and Qwen3-MoE, from torch's legacy exporter.

    Tile's repeats are a OneHot of sizes. onnxide computes it on the GPU and reads it back in the
    middle of every run, and `python -m onnxide export` fails on its guess at the values.
    """
    feeds = {"x": normal(rng, 2, 8), "points": normal(rng, 2, 3, 4)}
    consts = {"one": i64(1), "depth": i64(3), "flat": i64(-1), "w": normal(rng, 8, 4)}
    nodes = [
        op("Shape", "points", "count", start=1, end=2),
        op("Concat", "one count", "values", axis=0),
        op("OneHot", "one depth values", "hot"),
        op("Reshape", "hot flat", "repeats"),
        op("Unsqueeze", "x one", "column"),
        op("Tile", "column repeats", "tiled"),
        op("MatMul", "tiled w", "projected"),
        op("Concat", "projected points", "y", axis=2),
    ]
    return graph(nodes, feeds, "y", consts, dims={"points": (2, "n", 4)})


@case
def experts_gathered_for_each_token(rng):
    """transformers' `batched_mm` experts: 4 MB of weights become a 64 MB temporary."""
    feeds = {"x": normal(rng, 128, 256, 1), "expert": rng.integers(0, 8, 128)}
    nodes = [op("Gather", "w expert", "chosen"), op("MatMul", "chosen x", "y")]
    return graph(nodes, feeds, "y", {"w": normal(rng, 8, 512, 256, scale=0.06)})


@case
def attention_with_heads_of_256(rng):
    """Gemma 3 and Qwen3.5: no fused kernel, so every score is stored, whatever the window."""
    feeds = {name: normal(rng, 1, 200, n) for name, n in (("q", 512), ("k", 256), ("v", 256))}
    consts = {"last": i32(199), "total": np.array(200, np.int32)}
    how = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": 64}
    node = ms("GroupQueryAttention", "q k v _ _ last total", "y pk pv", **how)
    return contrib([node], feeds, "y", consts)


@case
def group_norm_after_a_convolution(rng):
    """A diffusion UNet from the dynamo exporter: four dispatches for each GroupNormalization.

    The legacy exporter's Reshape and InstanceNormalization take one.
    """
    consts = {
        "w": normal(rng, 32, 32, 3, 3, scale=0.06),
        "g": normal(rng, 32),
        "b": normal(rng, 32),
    }
    nodes = [
        op("Conv", "x w", "c", pads=[1, 1, 1, 1]),
        op("GroupNormalization", "c g b", "n", num_groups=8),
        op("Conv", "n w", "y", pads=[1, 1, 1, 1]),
    ]
    feeds = {"x": normal(rng, 2, 32, 16, 16)}
    return contrib(nodes, feeds, "y", consts, dims={"x": (2, 32, "height", "width")})


@case
def legacy_group_norm_of_large_planes(rng):
    """A diffusion VAE from the legacy exporter: one workgroup for each group, however large."""
    consts = {"groups": i64(0, 4, -1), "a": np.ones(4, F32), "b": np.zeros(4, F32)}
    nodes = [op("Reshape", "x groups", "r"), op("InstanceNormalization", "r a b", "y")]
    return graph(nodes, {"x": normal(rng, 1, 16, 256, 256)}, "y", consts)
