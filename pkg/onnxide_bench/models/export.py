# mypy: disable-error-code="import-not-found, import-untyped"
"""Recipes that write a model file with torch. They run in the export environment."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxide_bench.models.feeds import picture

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write(
    module: Any,
    forward: Callable[..., Any],
    example: dict[str, Any],
    target: Path,
    outputs: list[str],
    free: dict[str, dict[int, str]] | None = None,
    dynamo: bool = True,
) -> None:
    """Export `forward(module, *inputs)`. `free` maps an input to its {axis: dimension name}."""
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *inputs: Any) -> Any:
            return forward(self.model, *inputs)

    free = free or {}
    shapes: dict[str, Any]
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


def _pretrained(kind: Any, name: str, config: Any, **options: Any) -> Any:
    """The published model, or with no network the same architecture with random weights."""
    if os.environ.get("HF_HUB_OFFLINE") == "1":
        return fitted(kind(config))
    return kind.from_pretrained(name, **options)


def _classifier(model: Any, target: Path, dynamo: bool) -> None:
    import torch

    example = {"pixel_values": torch.randn(2, 3, 224, 224)}
    free = {"pixel_values": {0: "batch"}}
    write(model, lambda m, x: m(x).logits, example, target, ["logits"], free, dynamo)


def resnet50(target: Path, dynamo: bool = True) -> None:
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(num_labels=1000)
    model = _pretrained(ResNetForImageClassification, "microsoft/resnet-50", config)
    _classifier(model, target, dynamo)


def resnet50_legacy(target: Path) -> None:
    resnet50(target, dynamo=False)


def fitted(model: Any, forward: Callable[..., Any] = lambda model, x: model(x)) -> Any:
    """`model` with its batch norms fitted to random pictures, so that activations stay alive."""
    import torch

    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for layer in layers:
        layer.momentum = 1.0
        # Below one, so that the random network damps rounding errors as a trained one does.
        torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
        torch.nn.init.uniform_(layer.bias, 0.0, 0.6)
    if layers:
        with torch.no_grad():
            forward(model.train(), torch.randn(4, 3, 224, 224))
    return model.eval()


def mobilenet(target: Path) -> None:
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    config = MobileNetV2Config(num_labels=1000, tf_padding=False)
    _classifier(fitted(MobileNetV2ForImageClassification(config)), target, dynamo=False)


def mobilenet_v1(target: Path) -> None:
    """With a Pad before each convolution, as TensorFlow's models have."""
    from transformers import MobileNetV1Config, MobileNetV1ForImageClassification

    config = MobileNetV1Config(num_labels=1000)
    _classifier(fitted(MobileNetV1ForImageClassification(config)), target, dynamo=False)


def efficientnet(target: Path) -> None:
    """B0, whose blocks have a gate for each channel."""
    from transformers import EfficientNetConfig, EfficientNetForImageClassification

    sizes = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
    config = EfficientNetConfig(num_labels=1000, image_size=224, **sizes)
    _classifier(fitted(EfficientNetForImageClassification(config)), target, dynamo=False)


def dinov2(target: Path) -> None:
    import torch
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    write(
        _pretrained(Dinov2Model, "facebook/dinov2-small", config),
        lambda m, x: m(x).last_hidden_state,
        {"pixel_values": torch.randn(2, 3, 224, 224)},
        target,
        ["last_hidden_state"],
        {"pixel_values": {0: "batch", 2: "height", 3: "width"}},
    )


def whisper_encoder(target: Path) -> None:
    import torch
    from transformers import WhisperConfig, WhisperModel

    write(
        _pretrained(WhisperModel, "openai/whisper-tiny", WhisperConfig()).encoder,
        lambda m, x: m(x).last_hidden_state,
        {"input_features": torch.randn(2, 80, 3000)},
        target,
        ["last_hidden_state"],
        {"input_features": {0: "batch"}},
    )


def smollm2(target: Path) -> None:
    import torch
    from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
    counts = {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
    config = LlamaConfig(**sizes, **counts, tie_word_embeddings=True)
    model = _pretrained(LlamaForCausalLM, SMOLLM2, config, dtype=torch.float32)
    config = model.config
    slots = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]

    def forward(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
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
    write(model, forward, example, target, ["logits", *(f"present.{s}" for s in slots)], free)


def smollm2_4bit(target: Path) -> None:
    sys.argv[1:] = ["-m", SMOLLM2, "-o", str(target.parent), "-p", "int4", "-e", "webgpu"]
    sys.argv += ["-c", str(target.parent / "download"), "--extra_options", "hf_token=false"]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def float16(target: Path, source: str) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, target)


def four_bit(target: Path, source: str) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def _quantise_statically(target: Path, source: str, form: str, activations: str) -> None:
    from onnxruntime import quantization

    class Pictures(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(range(4))

        def get_next(self) -> Any:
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


def qdq(target: Path, source: str) -> None:
    _quantise_statically(target, source, "QDQ", "QInt8")


def qlinear(target: Path, source: str) -> None:
    _quantise_statically(target, source, "QOperator", "QUInt8")


def without_nan_guards(target: Path, source: str | Path) -> None:
    """The peer runs IsNaN on the CPU. Unless a row is wholly masked, that node changes nothing."""
    import onnx

    model = onnx.load(source)
    nodes = list(model.graph.node)
    flags = {node.output[0] for node in nodes if node.op_type == "IsNaN"}
    for node in nodes:
        if node.op_type == "IsNaN":
            model.graph.node.remove(node)
        elif node.op_type == "Where" and node.input[0] in flags:
            node.op_type = "Identity"
            del node.input[:2]
    data = target.with_name(f"{target.name}.data")
    data.unlink(missing_ok=True)
    onnx.save(model, target, save_as_external_data=True, location=data.name)
