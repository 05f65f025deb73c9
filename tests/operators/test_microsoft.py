"""onnxruntime's own operators, outside attention. Some are held to their parts instead."""

import ml_dtypes
import numpy as np
import pytest

from tests.operators.microsoft_cases import CASES, F32, built, codes, ms, reals
from tests.rig.models import assert_close, make_model, node, oracle


@pytest.mark.parametrize("name", CASES)
def test_against_onnxruntime(gpu, name):
    item, feeds, constants = CASES[name]
    model = built(item, feeds, constants)
    assert_close(gpu.run(model, feeds), oracle(model, feeds), atol=1e-4)


@pytest.mark.parametrize("name", ["gemm Selu", "nf4", "float8 blocks", "crops", "inverse"])
def test_float16(gpu, name):
    def retyped(arrays, *types):
        for dtype in types:
            arrays = {
                k: x.astype(dtype) if x.dtype.kind == "f" and x.itemsize > 1 else x
                for k, x in arrays.items()
            }
        return arrays

    item, *given = CASES[name]
    feeds, constants = (retyped(each, np.float16) for each in given)
    actual = gpu.run(built(item, feeds, constants), feeds)["y"]
    feeds, constants = (retyped(each, np.float16, F32) for each in given)
    assert_close(
        actual, oracle(built(item, feeds, constants), feeds)["y"].astype(np.float16), atol=5e-3
    )


def nbits(x, name, output, k=32, n=8):
    return ms("MatMulNBits", f"{x} {name} {name}s", output, K=k, N=n, block_size=32)


_WEIGHTS = {name: codes(8, 1, 16) for name in "abc"} | {f"{x}s": reals(8, 1) / 9 for x in "abc"}
_WEIGHTS |= {"gain": reals(32), "bias": reals(8), "w": reals(32, 8), "f": reals(4, 2, 2, 2)}
_FEEDS = {"x": reals(2, 3, 32), "k": reals(2, 3, 32), "image": reals(1, 5, 4, 2)}
_NORM = [
    node("Add", "x k", "sum"),
    node("SimplifiedLayerNormalization", "sum gain", "h", epsilon=1e-5),
]
_NHWC = [
    node("Transpose", "image", "t", perm=[0, 3, 1, 2]),
    node("Transpose", "o", perm=[0, 2, 3, 1]),
]
_BLOCKS = {"K": 32, "block_size": 32, "epsilon": 1e-5}
PARTS = {
    "mlp": (
        ms(
            "MatMulNBitsMlp",
            "x k gain a as _ b bs bias",
            "y sum",
            N=8,
            activation="silu",
            **_BLOCKS,
        ),
        [*_NORM, nbits("h", "a", "g"), nbits("h", "b", "u"), ms("QuickGelu", "g", "s", alpha=1.0)],
        [node("Add", "u bias", "v"), node("Mul", "s v")],
    ),
    "qkv": (
        ms("MatMulNBitsQkv", "x k gain a as _ b bs _ c cs", "q y v sum", Nq=8, Nkv=8, **_BLOCKS),
        _NORM,
        [nbits("h", "a", "q"), nbits("h", "b", "y"), nbits("h", "c", "v")],
    ),
    "adapter": (
        ms("MatMulNBitsQLoRA", "x a as b bs c cs", K=32, N=8, lora_bits=4),
        [nbits("x", "a", "base"), nbits("x", "b", "low"), nbits("low", "c", "up", k=8)],
        [node("Add", "base up")],
    ),
    "gelu": (
        ms("GemmFastGelu", "x w bias"),
        [node("MatMul", "x w", "p")],
        [ms("FastGelu", "p bias")],
    ),
    "activation": (
        ms("FusedMatMulActivation", "x k", transB=1, activation="Softmax"),
        [ms("FusedMatMul", "x k", "p", transB=1)],
        [node("Softmax", "p")],
    ),
    "softmax": (
        ms("BiasSoftmax", "x gain", axis=2, is_inner_broadcast=0),
        [node("Add", "x gain", "p")],
        [node("Softmax", "p")],
    ),
    "dropout": (ms("BiasDropout", "x gain k"), [], [node("Sum", "x gain k")]),
    "channels last": (
        ms("NhwcConv", "image f"),
        _NHWC,
        [node("Transpose", "f", "ft", perm=[0, 3, 1, 2]), node("Conv", "t ft", "o")],
    ),
    "fused channels last": (
        ms("NhwcFusedConv", "image f", activation="Relu"),
        _NHWC,
        [ms("FusedConv", "t f", "o", activation="Relu")],
    ),
}


@pytest.mark.parametrize("name", PARTS)
def test_against_its_parts(gpu, name):
    item, first, rest = PARTS[name]
    parts = make_model(first + rest, _FEEDS, _WEIGHTS, outputs=list(item.output), opset=21)
    assert_close(gpu.run(built(item, _FEEDS, _WEIGHTS), _FEEDS), oracle(parts, _FEEDS), atol=1e-4)


def test_against_numpy(gpu):
    a, b = codes(2, 3, dtype=np.int8), codes(3, dtype=np.int8)
    x, z = reals(3, 32).astype(np.float16), reals(4, 2)
    fp8, fp4 = (reals(4, 32).astype(t) for t in (ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn))
    steps = abs(reals(4, 2)).astype(ml_dtypes.float8_e4m3fn)
    nibbles = fp4.view(np.uint8)
    constants = {"zero": np.int8(3), "half": F32(0.5), "fp8": fp8, "steps": steps.view(np.uint8)}
    constants |= {"fp4": nibbles[:, ::2] | nibbles[:, 1::2] << 4, "at": np.array([1, 0])}
    nodes = [
        ms("MulInteger", "a zero b", "product"),
        ms("ReduceSumInteger", "a", "total", axes=[1], keepdims=0),
        ms("QLinearReduceMean", "a half zero half zero", "mean", axes=[1], keepdims=0),
        ms("ComplexMulConj", "z z", "norm"),
        ms("TorchEmbedding", "z at", "rows"),
        ms("MatMulBlockQuantizedFp8Weight", "x fp8 z", "eight", block_size=16),
        ms("MatMulBlockQuantizedFp4Weight", "x fp4 steps half", "four"),
    ]
    expected = {
        "product": (a.astype(np.int32) - 3) * b,
        "total": a.sum(1, np.int32),
        "mean": np.rint(a.mean(1)).astype(np.int8),
        "norm": np.stack([(z * z).sum(1), np.zeros(4, F32)], 1),
        "rows": z[[1, 0]],
        "eight": (x @ (fp8.astype(F32) * z.repeat(16, 1)).T).astype(np.float16),
        "four": (x @ (fp4.astype(F32) * steps.astype(F32).repeat(16, 1) / 2).T).astype(np.float16),
    }
    feeds = {"a": a, "b": b, "x": x, "z": z}
    assert_close(gpu.run(built(nodes, feeds, constants), feeds), expected, atol=1e-2)
