"""Checkpoints of small decoders with random weights, each with every kind of layer that it has."""

import tempfile
from functools import cache
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models
from weights import with_random_weights

VOCABULARY = 208
"""No layer is this wide: the builder takes any that is for the last."""
_SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_SLIDING = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
_LFM2 = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
_QWEN35 = _SMALL | {
    "head_dim": 64,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
_QWEN35_EYES = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
_QWEN35_EYES |= {"out_hidden_size": 64, "num_position_embeddings": 4, "patch_size": 2}
_GEMMA4 = _SMALL | _SLIDING | {"head_dim": 16, "global_head_dim": 32}
_GEMMA4 |= {"num_global_key_value_heads": 1, "attention_k_eq_v": True}
_EXPERTS = {"num_experts": 4, "moe_intermediate_size": 64}

ARCHITECTURES = {
    "llama": ("LlamaForCausalLM", _SMALL),
    "qwen3": ("Qwen3ForCausalLM", _SMALL | {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3.5": (
        "Qwen3_5ForConditionalGeneration",
        {"text_config": _QWEN35, "vision_config": _QWEN35_EYES},
    ),
    "qwen3.5-moe": (
        "Qwen3_5MoeForConditionalGeneration",
        {
            "text_config": _QWEN35
            | _EXPERTS
            | {"num_experts_per_tok": 2, "shared_expert_intermediate_size": 64},
            "vision_config": _QWEN35_EYES,
        },
    ),
    "gemma3": (
        "Gemma3ForCausalLM",
        _SMALL
        | _SLIDING
        | {"head_dim": 32, "num_hidden_layers": 6, "query_pre_attn_scalar": 32}
        | {"layer_types": ["sliding_attention"] * 5 + ["full_attention"]},
    ),
    "gemma4": ("Gemma4UnifiedForConditionalGeneration", {"text_config": _GEMMA4}),
    "gemma4-moe": (
        "Gemma4ForConditionalGeneration",
        {
            "text_config": _GEMMA4
            | _EXPERTS
            | {"enable_moe_block": True, "top_k_experts": 2, "hidden_size_per_layer_input": 0}
        },
    ),
    # Phi-4-mini: part of each head turns, and by other angles once a sequence is long.
    "phi4": (
        "Phi3ForCausalLM",
        _SMALL
        | {"hidden_size": 256, "original_max_position_embeddings": 16}
        | {
            "rope_parameters": {
                "rope_type": "longrope",
                "type": "longrope",
                "rope_theta": 1e4,
                "partial_rotary_factor": 0.75,
                "short_factor": [1.0] * 24,
                "long_factor": [1.0 + i for i in range(24)],
            }
        },
    ),
    "lfm2": ("Lfm2ForCausalLM", _SMALL | _LFM2 | {"block_auto_adjust_ff_dim": False}),
    "lfm2-moe": (
        "Lfm2MoeForCausalLM",
        _SMALL | _LFM2 | _EXPERTS | {"num_experts_per_tok": 2, "num_dense_layers": 1},
    ),
    "gpt-oss": (
        "GptOssForCausalLM",
        _SMALL
        | _SLIDING
        | {"head_dim": 16, "intermediate_size": 64}
        | {"num_local_experts": 4, "num_experts_per_tok": 2},
    ),
}

_scratch = tempfile.TemporaryDirectory()


def _add_mxfp4_experts(file):
    """gpt-oss is published with 4-bit floats in blocks of 32, and tools look for those."""
    weights = load_file(file)
    for name in [name for name in weights if name.endswith(("experts.gate_up_proj", "down_proj"))]:
        experts, k, n = weights[name].shape
        weights[f"{name}_blocks"] = torch.randint(256, (experts, n, k // 32, 16), dtype=torch.uint8)
        weights[f"{name}_scales"] = torch.randint(
            121, 124, (experts, n, k // 32), dtype=torch.uint8
        )
    save_file(weights, file, {"format": "pt"})


@cache
def checkpoint(architecture):
    """What `save_pretrained` writes, with a tokenizer. It lasts until the process ends."""
    name, settings = ARCHITECTURES[architecture]
    kind = getattr(transformers, name)
    model = with_random_weights(kind, kind.config_class(**settings))
    folder = Path(_scratch.name) / architecture
    model.save_pretrained(folder)
    if architecture == "gpt-oss":
        _add_mxfp4_experts(folder / "model.safetensors")
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, unk_token="w3"))
    special = {"pad_token": "w0", "bos_token": "w1", "eos_token": "w2"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    return folder
