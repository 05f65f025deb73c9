"""optimum's exporter, then the conversions that transformers.js publishes, by their names there.

A variant with `fused-` in front has been through onnxruntime's optimiser for transformers first.
A model with an encoder has that in `encoder.onnx`, and its merged decoder in `model.onnx`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import conversions
from serving import serve, source_of

# optimum would import it, and it does not work beside the older libraries that optimum needs.
sys.modules["diffusers"] = None

CONVERSIONS = {
    "fp16": conversions.float16,
    "q8": conversions.eight_bit,
    "q4": conversions.four_bit,
    "q4f16": conversions.four_bit_float16,
    "bnb4": conversions.bnb4,
}

_WORDS = {"vocab_size": 208, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_LAYERS = {"hidden_size": 64, "intermediate_size": 128}
_LAYERS |= {"num_hidden_layers": 2, "num_attention_heads": 4}
_TEXT = _WORDS | _LAYERS | {"max_position_embeddings": 64}
_EYES = _LAYERS | {"image_size": 32, "patch_size": 8}
_BOTH = _WORDS | {"d_model": 64, "decoder_start_token_id": 1}
_HALVES = _BOTH | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 128}.items()
}
_GPT2 = _WORDS | {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 64}
_GPT2 |= {"model_type": "gpt2", "add_cross_attention": True, "is_decoder": True}
_TRANSLATE, _LISTEN = "text2text-generation-with-past", "automatic-speech-recognition-with-past"

ARCHITECTURES = {
    "bert": ("BertForMaskedLM", "fill-mask", _TEXT),
    "modernbert": (
        "ModernBertForSequenceClassification",
        "text-classification",
        _TEXT
        | {"local_attention": 8, "classifier_pooling": "mean", "num_labels": 16}
        | {"reference_compile": False},
    ),
    "t5": (
        "T5ForConditionalGeneration",
        _TRANSLATE,
        _BOTH
        | {"d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
        | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    ),
    "bart": ("BartForConditionalGeneration", _TRANSLATE, _HALVES | {"max_position_embeddings": 64}),
    "whisper": (
        "WhisperForConditionalGeneration",
        _LISTEN,
        _HALVES
        | {"num_mel_bins": 16, "max_source_positions": 30, "max_target_positions": 64}
        | {"begin_suppress_tokens": None},
    ),
    "qwen3": (
        "Qwen3ForCausalLM",
        "text-generation-with-past",
        _TEXT | {"num_key_value_heads": 2, "head_dim": 32, "tie_word_embeddings": True},
    ),
    "clip": (
        "CLIPModel",
        "zero-shot-image-classification",
        {"text_config": _TEXT, "vision_config": _EYES, "projection_dim": 32},
    ),
    "vit-gpt2": (
        "VisionEncoderDecoderModel",
        "image-to-text-with-past",
        {"encoder": _EYES | {"model_type": "vit"}, "decoder": _GPT2},
    ),
    "smolvlm": (
        "Idefics3ForConditionalGeneration",
        "image-text-to-text",
        {"text_config": _TEXT, "vision_config": _EYES, "pad_token_id": 0},
    ),
    # These have their published weights.
    "t5-small": ("T5ForConditionalGeneration", _TRANSLATE, "google-t5/t5-small"),
    "whisper-base": ("WhisperForConditionalGeneration", _LISTEN, "openai/whisper-base"),
    "detr-resnet-50": ("DetrForObjectDetection", "object-detection", "facebook/detr-resnet-50"),
}
_PARTS = {"model": "model", "decoder_model_merged": "model", "encoder_model": "encoder"}


def _export(architecture, folder):
    import transformers
    from optimum.exporters.onnx import onnx_export_from_model
    from weights import with_random_weights

    name, task, settings = ARCHITECTURES[architecture]
    kind, shapes = getattr(transformers, name), {}
    if isinstance(settings, str):
        model = kind.from_pretrained(settings)
    else:
        model = with_random_weights(kind, kind.config_class(**settings))
    if task == _LISTEN:
        shapes = {"nb_max_frames": 2 * model.config.max_source_positions}
    with tempfile.TemporaryDirectory() as scratch:
        onnx_export_from_model(model, scratch, task=task, do_validation=False, **shapes)
        for file in Path(scratch).glob("*.onnx"):
            if file.stem in _PARTS:
                shutil.move(file, folder / f"{_PARTS[file.stem]}.onnx")


def export(architecture, variant, folder):
    if variant == "fp32":
        return _export(architecture, folder)
    fused, dash, precision = variant.rpartition("-")
    if precision == "fp32":
        source, conversion = "fp32", conversions.fused
    else:
        source, conversion = f"{fused}{dash}fp32", CONVERSIONS[precision]
    for file in source_of(export, architecture, source).glob("*.onnx"):
        conversions.convert(conversion, file, folder / file.name)


serve(export)
