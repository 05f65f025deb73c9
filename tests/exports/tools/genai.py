"""onnxruntime-genai's model builder. A variant is PROVIDER-PRECISION."""

import tempfile

import onnx
from decoders import checkpoint
from onnxruntime_genai.models import builder
from serving import serve


def _as_published(config):
    """Give back the keys of Gemma's config.json that transformers renames and the builder reads."""
    if config.model_type == "gemma3_text":
        config.rope_local_base_freq = config.rope_parameters["sliding_attention"]["rope_theta"]
        config.rope_parameters = dict(config.rope_parameters["full_attention"])
    elif config.model_type.startswith("gemma4"):
        text = config.text_config
        wide = text.per_layer_config[text.layer_types.index("full_attention")]
        config.global_head_dim = wide.head_dim
        config.num_global_key_value_heads = wide.num_key_value_heads
        for part in (config, text):
            part.allow_global_per_layer_attribute_access = True


def export(architecture, variant, folder):
    provider, precision = variant.split("-")
    with tempfile.TemporaryDirectory() as cache:
        arguments = (None, str(checkpoint(architecture)), str(folder), precision, provider, cache)
        options = builder.parse_extra_options(*arguments, ["hf_token=false"])
        _as_published(options["hf_details"]["hf_config"])
        builder.create_model(*arguments, **options)
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    defined = {"", *(each.name for each in (*graph.input, *graph.initializer))}
    defined.update(name for node in graph.node for name in node.output)
    if missing := {name for node in graph.node for name in node.input} - defined:
        raise ValueError(f"the builder's graph reads {min(missing)}, which it never defines")


serve(export)
