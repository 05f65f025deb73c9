"""The options that change or write a model. Only these need the `onnx` package."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from onnxide.compat.options import SessionOptions
from onnxide.errors import LoadError
from onnxide.onnx_io import external


def prepared(source: Any, options: SessionOptions) -> tuple[Any, dict[str, Any], dict[str, int]]:
    """The model to load, its data files, and the free dimensions that are fixed."""
    files: dict[str, Any] = dict(options.data_files)
    sizes = dict(options.sizes_by_name)
    if not (
        options.initializers or options.sizes_by_denotation or options.optimized_model_filepath
    ):
        return source, files, sizes

    import onnx
    from google.protobuf.message import DecodeError
    from onnx.external_data_helper import _get_all_tensors

    path = Path(source) if isinstance(source, (str, os.PathLike)) else None
    try:
        content = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
        model = onnx.load_from_string(path.read_bytes() if path else bytes(content))
    except (OSError, DecodeError) as error:
        raise LoadError(f"could not read {path or 'the model'}: {error}") from None

    for tensor in model.graph.initializer:
        if value := options.initializers.get(tensor.name):
            tensor.CopyFrom(onnx.numpy_helper.from_array(value.numpy(), tensor.name))
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            size = options.sizes_by_denotation.get(dim.denotation.upper())
            if size is not None and not dim.HasField("dim_value"):
                sizes[dim.dim_param], dim.dim_value = size, size
    for tensor in _get_all_tensors(model) if path else ():
        for entry in tensor.external_data:
            if path and entry.key == "location":
                files.setdefault(entry.value, external.beside(path, entry.value))
    content = model.SerializeToString()
    if options.optimized_model_filepath:
        # Apps go on to load this file. onnxide optimises at load, so it is the model as it stands.
        if path:
            onnx.load_external_data_for_model(model, str(path.parent))
        onnx.save(model, options.optimized_model_filepath)
    return content, files, sizes
