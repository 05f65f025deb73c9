"""onnxruntime's own operators, outside attention. Some are held to their parts instead."""

import ml_dtypes
import numpy as np
import pytest

from tests.rig.models import assert_close, make_model, node, oracle, random_array

F32 = np.float32
_seeds = iter(range(10_000))


def reals(*shape):
    return random_array(shape, seed=next(_seeds))


def codes(*shape, dtype=np.uint8):
    return random_array(shape, dtype, next(_seeds))


def ms(op, inputs, outputs="y", **attributes):
    names = [name.strip("_") for name in inputs.split()]
    return node(op, names, outputs, domain="com.microsoft", **attributes)


def gemm(name, **parameters):
    parameters = {f"activation_{key}": value for key, value in parameters.items()}
    item = ms("FusedGemm", "x w c", activation=name, alpha=0.5, transB=1, **parameters)
    return item, {"x": reals(3, 5)}, {"w": reals(4, 5), "c": reals(4)}


def conv(name, *listed):
    attributes = {"activation_params": listed} if listed else {}
    item = ms("FusedConv", "x w b z", activation=name, **attributes)
    return (
        item,
        {"x": reals(1, 2, 4, 4), "z": reals(1, 3, 3, 3)},
        {"w": reals(3, 2, 2, 2), "b": reals(3)},
    )


def bnb4(kind, rows, k, n):
    item = ms("MatMulBnb4", "x w s", K=k, N=n, block_size=16, quant_type=kind)
    return (
        item,
        {"x": reals(2, rows, k)},
        {"w": codes((n * k + 1) // 2), "s": reals(-(-n * k // 16))},
    )


def small_floats(dtype, block_size, *scales):
    item = ms("GatherBlockQuantized", "w i s", block_size=block_size)
    return (
        item,
        {"i": np.array([[3, -1], [4, -5]])},
        {"w": reals(4, 32).astype(dtype), "s": reals(*scales)},
    )


def packed(number, elements, size):
    item = ms("GatherPacked", "w i", K=2 * elements, packed_type=number, output_dtype=1)
    return item, {"i": np.array([[2, -1, 1, 3]])}, {"w": codes(3, 2 * size) % 60}


def crops(mode, *size):
    boxes = F32([[0.1, 0.2, 0.7, 0.9], [0, 0, 1, 1], [0.9, -0.2, 0.2, 1.3]])
    item = ms("CropAndResize", "x boxes at size", mode=mode, extrapolation_value=7.0)
    feeds = {"x": reals(2, 2, 8, 11), "boxes": boxes, "at": np.int32([1, 0, 1])}
    return item, feeds, {"size": np.int32(size)}


def embedding(*, segments):
    tables = {"w": (9, 8), "p": (6, 8), "s": (2, 8), "g": (8,), "b": (8,)}
    constants = {name: codes(*shape) for name, shape in tables.items()}
    constants |= {f"{name}s": F32(0.01) for name in tables}
    constants |= {f"{name}z": codes() for name in tables}
    inputs = "i k w p s g b m ws ps ss gs bs wz pz sz gz bz"
    if not segments:
        inputs = "i _ w p _ g b m ws ps _ gs bs wz pz _ gz bz"
    feeds = {"i": np.int32([[1, 8, 0]]), "k": np.int32([[0, 1, 1]]), "m": np.int32([[1, 1, 0]])}
    return ms("QEmbedLayerNormalization", inputs, "y n"), feeds, constants


CASES = {
    **{f"gemm {name}": gemm(name) for name in ("Sigmoid", "Softplus", "Softsign", "Tanh")},
    **{f"gemm {n}": gemm(n, alpha=0.3) for n in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")},
    **{
        f"gemm {name}": gemm(name, alpha=0.3, beta=0.6)
        for name in ("HardSigmoid", "ParametricSoftplus", "ScaledTanh")
    },
    "gemm Selu": gemm("Selu", alpha=0.3, gamma=1.5),
    "conv Clip": conv("Clip", -0.5, 0.5),
    "conv HardSigmoid": conv("HardSigmoid", 0.3, 0.4),
    "conv LeakyRelu": conv("LeakyRelu", 0.3),
    "nf4": bnb4(1, 1, 64, 8),
    "fp4 in blocks that cross rows": bnb4(0, 9, 21, 5),
    "float8 blocks": small_floats(ml_dtypes.float8_e4m3fn, 16, 4, 2),
    "float8 rows": small_floats(ml_dtypes.float8_e5m2, 0, 4, 1),
    "float4 with one scale": small_floats(ml_dtypes.float4_e2m1fn, 0, 1, 1),
    "4 bits out of range": (
        ms("GatherBlockQuantized", "w i s", block_size=16),
        {"i": np.array([2, 4, -4, -5, 2**40])},
        {"w": codes(4, 16), "s": reals(4, 2)},
    ),
    **{f"packed {n}": packed(n, 32, size) for n, size in {2: 18, 6: 22, 8: 34, 20: 18}.items()},
    **{f"packed {n}": packed(n, 256, size) for n, size in {13: 176, 14: 210, 23: 136}.items()},
    "packed 1": packed(1, 4, 8),
    "packed 42": packed(42, 64, 18),
    "crops": crops("bilinear", 3, 4),
    "nearest crops": crops("nearest", 1, 5),
    "embedding": embedding(segments=True),
    "embedding without segments": embedding(segments=False),
    "distances": (ms("CDist", "a b", metric="euclidean"), {"a": reals(3, 5), "b": reals(4, 5)}, {}),
    "double distances": (ms("CDist", "a b"), {x: reals(3, 5).astype("f8") for x in "ab"}, {}),
    "inverse": (ms("Inverse", "x"), {"x": np.eye(19, dtype=F32)[::-1] + reals(3, 19, 19) / 9}, {}),
    "inverse of one": (ms("Inverse", "x"), {"x": reals(1, 1)}, {}),
    "expand": (ms("ExpandDims", "x a"), {"x": reals(2, 3)}, {"a": np.int32(-2)}),
    "gather": (ms("GatherND", "x i"), {"x": reals(3, 4), "i": np.int32([[2, 1], [0, 3]])}, {}),
    "pad": (ms("Pad", "x p v"), {"x": reals(2, 3)}, {"p": np.array([1, 0, 0, 2]), "v": F32([3])}),
    "range": (ms("Range", "a b c"), {"a": F32([1]), "b": F32([3]), "c": F32([0.5])}, {}),
    "unique": (ms("Unique", "x", "y at n"), {"x": F32([2, 1, 1, 3, 4, 3])}, {}),
    "unfold": (ms("UnfoldTensor", "x", dim=1, size=3, step=2), {"x": reals(2, 8, 3)}, {}),
    "transposed": (ms("TransposeMatMul", "a a", transA=1, alpha=2.0), {"a": reals(2, 3, 4)}, {}),
    "16 bits": (ms("MatMulInteger16", "a a"), {"a": codes(3, 3, dtype=np.int16) // 2}, {}),
    "hash": (ms("MurmurHash3", "x", seed=3), {"x": codes(5, dtype=np.int32)}, {}),
    "long hash": (ms("MurmurHash3", "x", positive=0), {"x": codes(5, dtype=np.int64)}, {}),
    "dynamic pads": (
        ms("ConvTransposeWithDynamicPads", "x w p", strides=[2, 2]),
        {"x": reals(1, 2, 3, 3), "p": np.array([1, 0, 0, 1])},
        {"w": reals(2, 3, 3, 3)},
    ),
    "masked pool": (
        ms("MaxpoolWithMask", "x m", kernel_shape=[2, 3], strides=[1, 2]),
        {"x": reals(1, 2, 4, 7), "m": (codes(1, 1, 4, 7) > 60).astype(np.int32)},
        {},
    ),
    **{
        f"{n}-grams": (
            ms("NGramRepeatBlock", "i s", ngram_size=n),
            {"i": np.array([[0, 1, 2, 0, 1], [3, 3, 3, 1, 3]]), "s": reals(2, 4)},
            {},
        )
        for n in (1, 2, 3, 6)
    },
    "words": (
        ms("WordConvEmbedding", "i w b c"),
        {"i": np.int32([[1, 2, 3, 4, 1], [2, 0, 0, 0, 0], [0, 0, 0, 0, 0], [3, 1, 2, 0, 0]])},
        {"w": reals(4, 1, 2, 3), "b": reals(4), "c": reals(5, 3)},
    ),
}


def built(item, feeds, constants, opset=21):
    model = make_model(item, feeds, constants, opset=opset)
    model.ir_version = 11
    return model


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
