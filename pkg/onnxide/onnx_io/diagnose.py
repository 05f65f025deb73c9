"""Say what a file is when it is not the model or the data that was expected."""

from __future__ import annotations

import re

from onnxide.errors import LoadError
from onnxide.onnx_io import messages, protobuf

HEAD_BYTES = 256

_EXPORT = "export the model to ONNX first"
_UNPACK = "unpack it first"

# These can stand in for any download, a data file too.
_IMPOSTORS = [
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype\s|html|head|body|!--|meta\s|title|script)",
        "an HTML page",
        "use the address of the raw file (on Hugging Face, /resolve/ in place of /blob/)",
    ),
    (
        rb"version https://(git-lfs|hawser)\.github\.com/spec/",
        "a Git LFS pointer",
        "run `git lfs pull`, or download the file itself",
    ),
]
_OTHER_FORMATS = [
    (rb"....ORTM", "an .ort file (onnxruntime's own format)", "use the .onnx it was made from"),
    (rb'....\0\0\0\0\{\s*["}]', "a safetensors file (weights without a graph)", _EXPORT),
    (rb"....TFL3", "a TensorFlow Lite file", _EXPORT),
    (rb"GGUF", "a GGUF file", _EXPORT),
    (rb"\x89HDF", "an HDF5 file", _EXPORT),
    (rb"\x80[\x02-\x05][\x80-\x95}\](c]", "a Python pickle, perhaps a checkpoint", _EXPORT),
    (rb"PK\x03\x04", "a zip archive, perhaps a PyTorch checkpoint", f"{_UNPACK}, or {_EXPORT}"),
    (rb"\x1f\x8b", "compressed with gzip", _UNPACK),
    (rb"ONNXIDE\0", "a saved plan", "run it with loadPlan from onnxide/plan"),
    (rb"<\?xml", "an XML document", "it may be a server's error message"),
    (rb'\s*(\{\s*"|\[\s*[{"])', "JSON", "it may be a configuration or a server's error message"),
    (rb"[\t\n\r -~]+\Z", "plain text", "the binary .onnx file is needed"),
]


def check_model_head(name: str, head: bytes) -> None:
    """Refuse a file whose first bytes show that it is something else."""
    if not head:
        raise LoadError(f"{name} is empty (0 bytes), so it is not an ONNX model")
    _refuse(name, head, _IMPOSTORS + _OTHER_FORMATS, "an ONNX model")


def check_data_head(name: str, head: bytes) -> None:
    """Tensor data can begin with nearly anything, and may rightly lie in a safetensors file."""
    _refuse(name, head, _IMPOSTORS, "the model's weights")


def decode_model(name: str, data: bytes) -> messages.Model:
    try:
        model = protobuf.decode(messages.Model, data)
    except protobuf.TruncatedError as error:
        raise LoadError(f"{name} is truncated, or is not an ONNX model: {error}") from None
    except protobuf.MalformedError as error:
        raise LoadError(f"{name} is not an ONNX model, or is damaged: {error}") from None
    if model.graph is None:
        raise LoadError(f"{name} is truncated, or is not an ONNX model: it holds no graph")
    return model


def _refuse(name: str, head: bytes, kinds: list[tuple[bytes, str, str]], expected: str) -> None:
    for pattern, kind, advice in kinds:
        if re.match(pattern, head[:HEAD_BYTES], re.DOTALL):
            raise LoadError(f"{name} is {kind}, not {expected}: {advice}")
