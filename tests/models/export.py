"""Recipes that make a model file. Runs as a script in the export environment, which has torch.

Usage: export.py RECIPE FOLDER [SOURCE]. Each recipe writes FOLDER/model.onnx.
"""

import runpy
import sys
from pathlib import Path

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _export(module, forward, example, target, outputs, free=None, dynamo=True):
    """Export `forward(module, *inputs)`. `free` maps an input to its {axis: dimension name}."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = module

        def forward(self, *inputs):
            return forward(self.model, *inputs)

    free = free or {}
    if dynamo:
        shapes = {"dynamic_shapes": (tuple(free.get(name) for name in example),)} if free else {}
    else:
        shapes = {"dynamic_axes": free, "opset_version": 17}
    with torch.no_grad():
        torch.onnx.export(
            Wrapper().eval(),
            tuple(example.values()),
            str(target),
            input_names=list(example),
            output_names=outputs,
            dynamo=dynamo,
            **shapes,
        )


def _classifier(model, target, dynamo):
    import torch

    example = {"pixel_values": torch.randn(2, 3, 224, 224)}
    free = {"pixel_values": {0: "batch"}}
    _export(model, lambda m, x: m(x).logits, example, target, ["logits"], free, dynamo)


def resnet50(target, dynamo=True):
    from transformers import ResNetForImageClassification

    _classifier(ResNetForImageClassification.from_pretrained("microsoft/resnet-50"), target, dynamo)


def resnet50_legacy(target):
    resnet50(target, dynamo=False)


def _untrained(make, target):
    """Export random weights, with batch norms fitted so that activations stay alive."""
    import torch

    torch.manual_seed(0)
    model = make()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            # Below one, so that the random network damps rounding errors as a trained one does.
            torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
            torch.nn.init.uniform_(layer.bias, 0.0, 0.6)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    _classifier(model, target, dynamo=False)


def mobilenet(target):
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    config = MobileNetV2Config(num_labels=1000, tf_padding=False)
    _untrained(lambda: MobileNetV2ForImageClassification(config), target)


def mobilenet_v1(target):
    """With a Pad before each convolution, as TensorFlow's models have."""
    from transformers import MobileNetV1Config, MobileNetV1ForImageClassification

    config = MobileNetV1Config(num_labels=1000)
    _untrained(lambda: MobileNetV1ForImageClassification(config), target)


def efficientnet(target):
    """B0, whose blocks have a gate for each channel."""
    from transformers import EfficientNetConfig, EfficientNetForImageClassification

    sizes = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
    config = EfficientNetConfig(num_labels=1000, image_size=224, **sizes)
    _untrained(lambda: EfficientNetForImageClassification(config), target)


def dinov2(target):
    import torch
    from transformers import Dinov2Model

    _export(
        Dinov2Model.from_pretrained("facebook/dinov2-small"),
        lambda m, x: m(x).last_hidden_state,
        {"pixel_values": torch.randn(2, 3, 224, 224)},
        target,
        ["last_hidden_state"],
        {"pixel_values": {0: "batch", 2: "height", 3: "width"}},
    )


def whisper_encoder(target):
    import torch
    from transformers import WhisperModel

    _export(
        WhisperModel.from_pretrained("openai/whisper-tiny").encoder,
        lambda m, x: m(x).last_hidden_state,
        {"input_features": torch.randn(2, 80, 3000)},
        target,
        ["last_hidden_state"],
        {"input_features": {0: "batch"}},
    )


def smollm2(target):
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    config = model.config
    slots = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]

    def forward(model, ids, mask, positions, *past):
        cache = DynamicCache(config=config)
        for layer in range(config.num_hidden_layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(ids, mask, positions, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    example = {
        "input_ids": torch.ones(2, 3, dtype=torch.int64),
        "attention_mask": torch.ones(2, 8, dtype=torch.int64),
        "position_ids": torch.arange(5, 8).repeat(2, 1),
    }
    free = {name: {0: "batch", 1: "seq"} for name in example}
    free["attention_mask"] = {0: "batch", 1: "total"}
    for slot in slots:
        shape = (2, config.num_key_value_heads, 5, config.head_dim)
        example[f"past_key_values.{slot}"] = torch.randn(shape)
        free[f"past_key_values.{slot}"] = {0: "batch", 2: "past"}
    _export(model, forward, example, target, ["logits", *(f"present.{s}" for s in slots)], free)


def smollm2_4bit(target):
    sys.argv[1:] = ["-m", SMOLLM2, "-o", str(target.parent), "-p", "int4", "-e", "webgpu"]
    sys.argv += ["-c", str(target.parent / "download"), "--extra_options", "hf_token=false"]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def float16(target, source):
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, target)


def four_bit(target, source):
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def _quantise_statically(target, source, form, activations):
    from onnxruntime import quantization

    sys.path.insert(0, str(Path(__file__).parent))
    from feeds import picture

    class Pictures(quantization.CalibrationDataReader):
        remaining = iter(range(4))

        def get_next(self):
            return next(({"pixel_values": picture(seed=seed)} for seed in self.remaining), None)

    quantization.quantize_static(
        source,
        target,
        Pictures(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=True,
        # Seven-bit weights: the oracle's 8-bit kernels saturate on processors without VNNI.
        reduce_range=True,
    )


def qdq(target, source):
    _quantise_statically(target, source, "QDQ", "QInt8")


def qlinear(target, source):
    _quantise_statically(target, source, "QOperator", "QUInt8")


if __name__ == "__main__":
    recipe, folder, *sources = sys.argv[1:]
    globals()[recipe](Path(folder) / "model.onnx", *sources)
