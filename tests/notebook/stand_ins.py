"""Folders laid out like a model hub's, with tiny models or with the real ones."""

import json

import onnx

from onnxide_bench.models.catalogue import MODELS

# One token for each character. The letters past ASCII stand for whatever a random model says.
ALPHABET = [chr(code) for code in range(128)] + [chr(0x100 + code) for code in range(170)]
START, END = len(ALPHABET), len(ALPHABET) + 1
VOCABULARY = len(ALPHABET) + 2


def encode(text):
    return [ALPHABET.index(letter) for letter in text]


def tokenizer_files():
    special = {"<s>": START, "</s>": END}
    definition = {
        "added_tokens": [
            {"id": i, "content": text, "special": True} for text, i in special.items()
        ],
        "normalizer": None,
        "pre_tokenizer": None,
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", START], "sep": ["</s>", END]},
        "decoder": {"type": "Fuse"},
        "model": {
            "type": "BPE",
            "vocab": {letter: i for i, letter in enumerate(ALPHABET)} | special,
            "merges": [],
        },
    }
    config = {
        "eos_token": "</s>",
        "clean_up_tokenization_spaces": False,
        "chat_template": "{% for message in messages %}<s>{{ message.content }}{% endfor %}</s>",
    }
    return {"tokenizer.json": definition, "tokenizer_config.json": config}


def publish(hub, folder, model, *, config=None, file="model.onnx"):
    """Serve a ModelProto, or a real model by name. Gives the URL of its folder, and its path."""
    prefix = f"/{folder.name}"
    files = {"config.json": config or {}}
    if isinstance(model, str):
        path = MODELS[model].path()
        hub.mounts[prefix] = path.parent
    else:
        path = folder / "model.onnx"
        onnx.save(model, path)
        files |= tokenizer_files()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
        hub.mounts[f"{prefix}/{name}"] = folder / name
    hub.mounts[f"{prefix}/onnx"] = path.parent
    hub.mounts[f"{prefix}/onnx/{file}"] = path
    return hub.url + prefix, path
