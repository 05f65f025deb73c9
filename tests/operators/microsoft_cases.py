"""Nodes of onnxruntime's own domain that its CPU provider runs, each with feeds and constants."""

import ml_dtypes
import numpy as np

from tests.rig.models import make_model, node, random_array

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
        {"i": np.int32([[1, 2, 3, 4, 1], [2, 0, 0, 0, 0], [3, 1, 2, 0, 0]])},
        {"w": reals(4, 1, 2, 3), "b": reals(4), "c": reals(5, 3)},
    ),
}


def built(item, feeds, constants, opset=21):
    model = make_model(item, feeds, constants, opset=opset)
    model.ir_version = 11
    return model
