"""Random forms of the schemas that exporters and quantisers write, against the oracle.

Each function draws a node, its feeds and its constants, with floats as float32.
"""

import random

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from tests.rig.models import assert_close, make_model, node, oracle
from tests.rig.seeds import seeds


class Draw(random.Random):
    def one(self, *options):
        return self.choice(options)

    def some(self, **options):
        """About half of them."""
        return {name: value for name, value in options.items() if self.random() < 0.5}

    @property
    def numbers(self):
        return np.random.default_rng(self.getrandbits(32))

    def reals(self, *shape, scale=1.0):
        return np.array(self.numbers.standard_normal(shape) * scale, np.float32)

    def steps(self, *shape, scale):
        return np.array((0.5 + self.numbers.random(shape)) * scale, np.float32)

    def whole(self, end, *shape, dtype=np.int32, start=0):
        return np.array(self.numbers.integers(start, end, shape)).astype(dtype)

    def codes(self, *shape):
        return self.whole(256, *shape, dtype=np.uint8)


def ms(op, slots, outputs, feeds, constants, **how):
    inputs = [name if name in feeds | constants else "" for name in slots.split()]
    while not inputs[-1]:
        inputs.pop()
    return node(op, inputs, outputs, domain="com.microsoft", **how), feeds, constants


def linear_attention(d):
    rule, lead = d.one("linear", "gated", "delta", "gated_delta"), (d.one(1, 3), d.one(1, 2, 70))
    queries, keys, values = d.one((1, 1, 1), (4, 2, 2), (2, 2, 6), (3, 1, 3), (2, 1, 4))
    depth, width = d.one(3, 16, 40, 128, 256), d.one(1, 6, 32, 130)
    feeds = {"q": d.reals(*lead, queries * depth), "v": d.reals(*lead, values * width)}
    feeds["k"] = d.reals(*lead, keys * depth, scale=0.5 / depth**0.5)
    feeds |= d.some(past=d.reals(lead[0], values, depth, width))
    if "gated" in rule:
        feeds["decay"] = -d.steps(*lead, values * d.one(1, depth), scale=d.one(0.1, 30))
    if "delta" in rule:
        feeds["beta"] = d.steps(*lead, d.one(1, values), scale=0.6)
    how = {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule}
    how |= d.some(scale=0.3, chunk_size=16)
    return ms("LinearAttention", "q k v past decay beta", "y present", feeds, {}, **how)


def causal_convolution(d):
    batch, channels, length = d.one(1, 2), d.one(1, 6, 32), d.one(1, 2, 9)
    taps, how = d.one(1, 2, 4), d.some(dilation=3, channels_last=1, activation="swish")
    order = -1 if "channels_last" in how else 1
    feeds = {"x": d.reals(batch, *(channels, length)[::order])}
    feeds |= d.some(past=d.reals(batch, *(channels, (taps - 1) * how.get("dilation", 1))[::order]))
    constants = {"w": d.reals(channels, 1, taps)} | d.some(b=d.reals(channels))
    return ms("CausalConvWithState", "x w b past", "y present", feeds, constants, **how)


def rotary_streams(d):
    batch, length, heads, depth = d.one(1, 2), d.one(1, 5), d.one(1, 3), d.one(12, 32)
    half = d.one(depth // 2, 5)
    first, second = sorted(d.randint(0, half) for _ in range(2))
    how = {"mrope_section": [first, second - first, half - second], "num_heads": heads}
    how |= {"rotary_embedding_dim": 2 * half} | d.some(interleaved=1, mrope_layout=1, scale=0.7)
    x = d.one(d.reals(batch, length, heads * depth), d.reals(batch, heads, length, depth))
    feeds = {"x": x, "at": d.whole(9, 3, batch, length, dtype=np.int64)}
    constants = {"cos": d.reals(9, half), "sin": d.reals(9, half)}
    return ms("MRotaryEmbedding", "x at cos sin", "y", feeds, constants, **how)


def experts(d):
    count, tokens, bits = d.one(1, 3, 8, 33), d.one(1, 2, 17, 150), d.one(0, 2, 4, 8)
    block = d.one(0, 16, 32, 64) if bits else 0
    hidden, inner = ((block or d.one(4, 20, 32)) * d.one(1, 2, 3) for _ in range(2))
    kind = d.one("relu", "gelu", "silu", "identity", "swiglu", "swiglu", "swiglu")
    how = {"k": min(d.one(1, 2, 6), count), "activation_type": kind}
    how |= d.some(normalize_routing_weights=1)
    if kind == "swiglu":
        how |= {"swiglu_fusion": 1}
        how |= d.some(activation_alpha=1.7, activation_beta=1.0, swiglu_limit=0.8)
    feeds = {"x": d.reals(*d.one((), (1,)), tokens, hidden), "router": d.reals(tokens, count)}
    constants, zeros = {}, d.one(False, True)
    for i, (n, k) in enumerate([(inner * (1 + (kind == "swiglu")), hidden), (hidden, inner)], 1):
        constants |= d.some(**{f"b{i}": d.reals(count, n)})
        if not bits:
            constants[f"w{i}"] = d.reals(count, n, k, scale=k**-0.5)
            continue
        rows = (n, k // block) if block else (n,)
        constants[f"w{i}"] = d.codes(count, n, k * bits // 8)
        constants[f"s{i}"] = d.steps(count, *rows, scale=3 / 2**bits / k**0.5)
        if zeros:
            constants[f"z{i}"] = d.codes(count, *rows[:-1], -(-rows[-1] * bits // 8))
    if not bits:
        return ms("MoE", "x router w1 b1 w2 b2", "y", feeds, constants, **how)
    how |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    if bits == 4 or not block:
        feeds |= d.some(shares=d.steps(tokens, count, scale=1))
    slots = "x router w1 s1 b1 w2 s2 b2 _ _ _ z1 z2 _ shares"
    return ms("QMoE", slots, "y", feeds, constants, **how)


def grouped_attention(d):
    (heads, groups), depth = d.one((1, 1), (4, 2), (6, 1), (3, 3)), d.one(16, 48, 64, 128, 256)
    new, past = d.one((1, 0), (1, 5), (1, 140), (7, 0), (70, 0), (3, 9), (40, 33))
    batch, total = 1 if past and new > 1 else d.one(1, 2), new + past
    room = d.one(past, total + 3)
    feeds = {"q": d.reals(batch, new, (heads + 2 * groups) * depth)}
    if d.one(False, True):
        feeds = dict(zip("qkv", np.split(feeds["q"], depth * np.cumsum([heads, groups]), 2)))
    feeds |= {name: d.reals(batch, groups, room, depth) for name in ("pk", "pv")}
    feeds["last"] = np.int32([total - 1, d.randrange(total) if new == 1 else total - 1][:batch])
    feeds["total"] = np.array(total, np.int32)
    how = d.some(local_window_size=d.one(1, 4, 37), scale=0.1, softcap=2.0)
    constants = d.one({}, {}, {"sink": d.reals(heads)})
    how |= {} if constants else d.some(smooth_softmax=1)
    feeds |= d.some(bias=d.reals(d.one(1, batch), d.one(1, heads), new, total))
    if d.one(False, True):
        angles = d.reals(total + 3, d.one(8, depth // 2))
        constants |= {"cos": np.cos(angles), "sin": np.sin(angles)}
        how |= {"do_rotary": 1} | d.some(rotary_interleaved=1)
    if bits := d.one(0, 0, 8, 4):
        kind, held = d.one("PER_TENSOR", "PER_CHANNEL"), np.int8 if bits == 8 else np.uint8
        how |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
        shape = (1,) if kind == "PER_TENSOR" else (1, groups, 1, depth)
        for x in "kv":
            feeds[f"p{x}"] = d.codes(batch, groups, room, depth * bits // 8).view(held)
            constants[f"{x}_exact"] = d.steps(*shape, scale=4 / 2**bits)
    slots = "q k v pk pv last total cos sin _ bias sink k_exact v_exact"
    how |= {"num_heads": heads, "kv_num_heads": groups}
    return ms("GroupQueryAttention", slots, "y _k _v", feeds, constants, **how)


def padding(d, batch, length, total):
    """Any kind of mask. Each leaves the first key in sight."""
    ends = d.whole(total + 1, batch, start=1)
    shown = [d.whole(2, batch, *rows, total) | (np.arange(total) == 0) for rows in ((), (length,))]
    return d.one(ends, np.concatenate([ends, 0 * ends]), *shown)


def projected_attention(d):
    batch, length, heads, depth = d.one(1, 2), d.one(1, 5, 40), d.one(1, 3), d.one(4, 10, 64)
    hidden, past, width = d.one(8, 21), d.one(0, 0, 6), heads * depth
    how = {"num_heads": heads} | d.some(unidirectional=1, scale=0.2, mask_filter_value=-3.0)
    feeds = d.some(mask=padding(d, batch, length, past + length))
    feeds |= {"past": d.reals(2, batch, heads, past, depth)} if past else {}
    outputs, constants = "y present" if past else "y", {"b": d.reals(3 * width)}
    if d.one(False, True):
        # Seven-bit weights: the oracle's 8-bit kernels saturate on processors without VNNI.
        (held, low), columns = d.one((np.uint8, 0), (np.int8, -64)), d.one((), (3 * width,))
        feeds["x"] = d.codes(batch, length, hidden)
        constants["w"] = d.whole(low + 128, hidden, 3 * width, dtype=held, start=low)
        constants["wz"] = d.whole(low + 70, *columns, dtype=held, start=low + 60)
        constants |= {"xs": d.steps(scale=0.01), "ws": d.steps(*columns, scale=0.005)}
        constants |= d.some(xz=np.array(120, np.uint8))
        return ms("QAttention", "x w b xs ws mask xz wz past", outputs, feeds, constants, **how)
    last = width if past else d.one(width, heads * 6)
    how |= {"qkv_hidden_sizes": [width, width, last]} if last != width else {}
    feeds["x"] = d.reals(batch, length, hidden)
    feeds |= {} if past else d.some(bias=d.reals(d.one(1, batch), d.one(1, heads), length, length))
    constants = {"w": d.reals(hidden, 2 * width + last, scale=0.3), "b": d.reals(2 * width + last)}
    return ms("Attention", "x w b mask past bias", outputs, feeds, constants, **how)


def quantised_product(d):
    k, n, block = d.one(16, 50, 128, 320), d.one(1, 7, 64), d.one(16, 32, 128)
    how = {"K": k, "N": n, "block_size": block}
    feeds = {"x": d.reals(*d.one((1,), (2, 3), (70,)), k)}
    if d.one(False, True):
        constants = {"w": d.codes((n * k + 1) // 2), "s": d.steps(-(-n * k // block), scale=0.1)}
        return ms("MatMulBnb4", "x w s", "y", feeds, constants, quant_type=d.one(0, 1), **how)
    bits, blocks = d.one(2, 4, 8), -(-k // block)
    constants = {"w": d.codes(n, blocks, block * bits // 8)}
    constants["s"] = d.steps(*d.one((n, blocks), (n * blocks,)), scale=0.3 / 2**bits)
    zeros = d.one(d.codes(n, -(-blocks * bits // 8)), d.steps(n, blocks, scale=2 ** (bits - 1)))
    constants |= d.some(z=zeros, b=d.reals(n))
    return ms("MatMulNBits", "x w s z _ b", "y", feeds, constants, bits=bits, **how)


def quantised_gather(d):
    floats = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn)
    held = d.one(np.uint8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4, *floats)
    shape = [d.one(3, 16, 40) for _ in range(d.one(2, 3))]
    how = {"block_size": d.one(16, 32, *([0] if held in floats else []))}
    bits, along, axis = 8, d.randrange(len(shape)), d.randrange(len(shape))
    if held is np.uint8:
        bits, along, axis = d.one(2, 4, 8), len(shape) - 1, 0
        how["bits"] = bits
    blocks = list(shape)
    blocks[axis if held in floats and d.one(False, True) else along] = 1
    blocks[along] = -(-shape[along] * 8 // bits // how["block_size"]) if how["block_size"] else 1
    constants = {"s": d.steps(*blocks, scale=0.1)}
    if held in floats:
        constants["w"] = d.reals(*shape).astype(held)
    else:
        constants["w"] = d.codes(*shape).astype(held)
        constants |= d.some(z=d.codes(*blocks[:-1], -(-blocks[-1] * bits // 8)).astype(held))
    size, kind = shape[axis], d.one(np.int32, np.int64)
    feeds = {"at": d.whole(size, *d.one((1,), (2, 5)), start=-size, dtype=kind)}
    how |= {"gather_axis": axis, "quantize_axis": along - d.one(0, len(shape))}
    return ms("GatherBlockQuantized", "w at s z", "y", feeds, constants, **how)


def fused_convolution(d):
    rank, groups, taps = d.one(1, 2, 2, 3), d.one(1, 1, 4), d.one(1, 3)
    name, listed = d.one(
        *((name, []) for name in ("Relu", "Tanh", "Sigmoid")),
        *(("LeakyRelu", [0.3]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])),
    )
    inputs, outputs, how = d.one(1, 3, 8), groups * d.one(1, 4), {"activation": name}
    how |= {"group": groups, "pads": [taps // 2] * 2 * rank}
    how |= {"activation_params": listed} if listed else {}
    batch, sides = d.one(1, 2), [d.one(4, 9) for _ in range(rank)]
    feeds = {"x": d.reals(batch, inputs * groups, *sides)}
    feeds |= d.some(z=d.reals(batch, outputs, *sides))
    constants = {"w": d.reals(outputs, inputs, *[taps] * rank, scale=0.2)}
    constants |= d.some(b=d.reals(outputs))
    return ms("FusedConv", "x w b z", "y", feeds, constants, **how)


FORMS = [
    *(linear_attention, causal_convolution, rotary_streams, experts, grouped_attention),
    *(projected_attention, quantised_product, quantised_gather, fused_convolution),
]


def with_plain_experts(item, feeds, constants):
    """The oracle rounds the activations of experts that have blocks of 2 or 8 bits."""
    how = {each.name: helper.get_attribute_value(each) for each in item.attribute}
    if "block_size" not in how or how.get("expert_weight_bits", 4) == 4:
        return item, feeds, constants
    bits, block, plain = how.pop("expert_weight_bits"), how.pop("block_size"), dict(constants)

    def fields(x):
        return (x[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(*x.shape[:2], -1)

    for i in "12":
        scales, zeros = plain.pop(f"s{i}"), plain.pop(f"z{i}", None)
        zeros = 2 ** (bits - 1) if zeros is None else fields(zeros)[..., : scales.shape[2], None]
        codes = fields(plain[f"w{i}"]).reshape(*scales.shape, block)
        plain[f"w{i}"] = np.float32((codes - zeros) * scales[..., None]).reshape(
            *codes.shape[:2], -1
        )
    how["normalize_routing_weights"] = 1
    return ms("MoE", "x router w1 b1 w2 b2", "y", feeds, plain, **how)


def retyped(arrays, old, new):
    """The scales of a cache are float32 whatever its type."""
    return {
        name: x.astype(new) if x.dtype == old and not name.endswith("_exact") else x
        for name, x in arrays.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("form", FORMS)
def test_a_random_form(gpu, form, seed):
    """A third are in float16. The oracle gets the same values as float32."""
    d = Draw(f"{form.__name__} {seed}")
    (item, *given), dtype = form(d), d.one(np.float32, np.float32, np.float16)
    ours = [retyped(each, np.float32, dtype) for each in given]
    theirs = with_plain_experts(item, *(retyped(each, dtype, np.float32) for each in ours))
    how = {"outputs": [name for name in item.output if name[0] != "_"]}
    try:
        expected = oracle(make_model(*theirs, **how), theirs[1])
    except (ort.Fail, ort.InvalidArgument, ort.NotImplemented, ort.RuntimeException) as error:
        pytest.skip(f"the oracle lacks this form: {error}")
    actual = gpu.run(make_model(item, *ours, free=d.one(None, True), **how), ours[0])
    for name, wanted in expected.items():
        bound = (1e-4 if dtype is np.float32 else 5e-3) * max(1, np.abs(wanted).max(initial=0))
        assert_close(actual[name], wanted.astype(dtype), atol=bound, name=name)
