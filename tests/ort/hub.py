"""Tiny models with random weights, laid out as the hub's repositories for transformers.js are."""

import json

import numpy as np
from onnx import TensorProto, compose, save_model

from onnxide_bench.models.builder import Builder
from tests.generation import decoders
from tests.models import tiny

WORDS = 300
_SPECIAL = ["[PAD]", "[UNK]", "<|startoftranscript|>", "<|endoftext|>", "<|notimestamps|>"]
_LLAMA = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
_WHISPER = {
    "is_encoder_decoder": True,
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "max_source_positions": 1500,
}
_SOUND = {
    "feature_extractor_type": "WhisperFeatureExtractor",
    "processor_class": "WhisperProcessor",
    "feature_size": 80,
    "chunk_length": 30,
    "hop_length": 160,
    "n_fft": 400,
    "n_samples": 480_000,
    "nb_max_frames": 3000,
    "sampling_rate": 16_000,
}
_PICTURES = {
    "image_processor_type": "ViTImageProcessor",
    "do_resize": True,
    "size": {"height": 32, "width": 32},
    "resample": 2,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
}


def write(folder):
    def labels(count):
        return {"id2label": {str(number): f"label {number}" for number in range(count)}}

    def repository(name, config, models, tokenizer="PreTrainedTokenizer", **files):
        (folder / name / "onnx").mkdir(parents=True)
        files |= {"config": config, "tokenizer": _tokenizer()}
        files["tokenizer_config"] = {"tokenizer_class": tokenizer, "pad_token": "[PAD]"}
        files["tokenizer_config"]["model_max_length"] = 64
        for stem, content in files.items():
            (folder / name / f"{stem}.json").write_text(json.dumps(content))
        external = config.get("transformers.js_config", {}).get("use_external_data_format")
        for stem, model in models.items():
            path = folder / name / "onnx" / f"{stem}.onnx"
            model.ir_version = 8  # The latest that transformers.js 2's onnxruntime-web reads.
            save_model(model, path, save_as_external_data=external, location=f"{path.name}_data")

    repository("bert", {"model_type": "bert"}, {"model": tiny.bert(layers=1)}, "BertTokenizer")
    repository("judge", {"model_type": "bert"} | labels(3), {"model": _judge()}, "BertTokenizer")
    llama = {"model_type": "llama", "hidden_size": 64, **_LLAMA}
    llama["transformers.js_config"] = {"use_external_data_format": True}
    repository("llama", llama, {"model": _writer()}, generation_config={})
    repository(
        "whisper",
        {"model_type": "whisper", **_WHISPER},
        {"encoder_model": listener(), "decoder_model_merged": tiny.switching_decoder(layers=1)},
        "WhisperTokenizer",
        preprocessor_config=_SOUND,
        generation_config={
            "decoder_start_token_id": WORDS - 3,
            "eos_token_id": WORDS - 2,
            "no_timestamps_token_id": WORDS - 1,
            "is_multilingual": False,
        },
    )
    resnet = {"model_type": "resnet"} | labels(10)
    repository("resnet", resnet, {"model": tiny.resnet()}, preprocessor_config=_PICTURES)
    repository("kokoro", {"model_type": "style_text_to_speech_2"}, {"model": _speaker()})


def _tokenizer():
    words = [*_SPECIAL[:2], *(f"w{n}" for n in range(2, WORDS - 3)), *_SPECIAL[2:]]
    numbers = {word: number for number, word in enumerate(words)}
    return {
        "added_tokens": [{"id": numbers[w], "content": w, "special": True} for w in _SPECIAL],
        "normalizer": None,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": None,
        "decoder": {"type": "WordPiece", "prefix": "##"},
        "model": {
            "type": "WordPiece",
            "vocab": numbers,
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
        },
    }


def _writer():
    """transformers.js knows a cache's batch by its name."""
    model = decoders.llama()
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "batch_size"
    return model


def _judge():
    """BERT with a head that sorts a text into three classes."""
    g = Builder(opset=11)
    states = g.input("states", np.float32, "batch_size", "sequence_length", 32)
    logits = g.MatMul(g.Gather(states, 0, axis=1), g.matrix(32, 3))
    g.output(logits, "logits", np.float32, "batch_size", 3)
    return compose.merge_models(
        compose.add_prefix(tiny.bert(layers=1), "bert.", rename_inputs=False),
        g.model("head"),
        [("bert.last_hidden_state", "states")],
    )


def listener():
    g = Builder(opset=17)
    features = g.input("input_features", np.float32, "batch_size", 80, 3000)
    x = g.Conv(features, g.weight(32, 80, 3), strides=[100])
    g.output(g.Transpose(x, perm=[0, 2, 1]), "last_hidden_state", np.float32, "batch_size", 30, 32)
    return g.model("listener")


def _speaker():
    """Kokoro's interface: eight samples for each phoneme, from its id, the voice and the speed."""
    g = Builder(opset=17)
    ids = g.Cast(g.input("input_ids", np.int64, 1, "sequence_length"), to=TensorProto.FLOAT)
    voice = g.MatMul(g.input("style", np.float32, 1, 256), g.matrix(256, 8))
    phase = g.Div(g.Add(g.Unsqueeze(ids, [2]), voice), g.input("speed", np.float32, 1))
    g.output(g.Reshape(g.Sin(phase), [1, -1]), "waveform", np.float32, 1, "num_samples")
    return g.model("speaker")
