"""onnxruntime's converters. Each takes the paths of a float32 model and of the file to write."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model

# Weights have seven bits: the oracle's 8-bit kernels saturate on processors without VNNI.
_WEIGHTS = {"per_channel": True, "reduce_range": True}


def _branches(model):
    return [each for node in model.graph.node for each in node.attribute if each.g.node]


def _with_names_apart(model):
    """A merged decoder's branches share names, and the converter takes a name for one value."""
    for branch in _branches(model):
        new = {name: f"{branch.name}/{name}" for node in branch.g.node for name in node.output}
        for value in (*branch.g.output, *branch.g.value_info):
            value.name = new.get(value.name, value.name)
        for node in branch.g.node:
            for names in (node.input, node.output):
                names[:] = [new.get(name, name) for name in names]
    return model


def float16(source, target):
    import onnxslim

    model = convert_float_to_float16(_with_names_apart(onnx.load(source)), keep_io_types=True)
    model = onnxslim.slim(model)
    # It cannot infer what follows a MatMulNBits, and notes that in a way that onnxruntime refuses.
    for graph in (model.graph, *(branch.g for branch in _branches(model))):
        del graph.value_info[:]
    onnx.save(model, target)


def eight_bit(source, target):
    convolves = any(node.op_type == "Conv" for node in onnx.load(source).graph.node)
    quantization.quantize_dynamic(
        source,
        target,
        weight_type=QuantType.QUInt8 if convolves else QuantType.QInt8,
        extra_options={"EnableSubgraph": True, "DefaultTensorType": onnx.TensorProto.FLOAT},
        **_WEIGHTS,
    )


def _with(quantiser, source, target, **settings):
    tool = quantiser(onnx.load(source), **settings)
    tool.process()
    onnx.save(tool.model.model, target)


four_bit = partial(_with, MatMulNBitsQuantizer, block_size=32, is_symmetric=True)
bnb4 = partial(_with, MatMulBnb4Quantizer, block_size=64, quant_type=MatMulBnb4Quantizer.NF4)


def four_bit_float16(source, target):
    four_bit(source, target)
    float16(target, target)


def optimised(source, target):
    """The highest level whose result does not depend on the processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(onnx.load(source).SerializeToString(), options)


def fused(source, target):
    """The optimiser for transformers, which finds attention, embeddings and norms."""
    optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))


class _Calibration(quantization.CalibrationDataReader):
    """The first of the feeds that lie beside a model."""

    def __init__(self, model):
        self.feeds = iter([dict(np.load(model.with_name("feeds-0.npz")))])

    def get_next(self):
        return next(self.feeds, None)


def _static(source, target, **settings):
    quantization.quantize_static(source, target, _Calibration(source), **settings, **_WEIGHTS)


qdq = partial(_static, quant_format=QuantFormat.QDQ, activation_type=QuantType.QInt8)
qlinear = partial(_static, quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8)


def convert(conversion, source, target):
    """A file that onnxruntime cannot load has no oracle: the converter has failed."""
    conversion(source, target)
    onnxruntime.InferenceSession(target)
