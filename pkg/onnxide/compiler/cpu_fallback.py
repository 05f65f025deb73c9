"""One node on the CPU, through `onnx.reference`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import load_op

from onnxide import dtypes
from onnxide.compiler import cpu_fallback_ml, cpu_fallback_text
from onnxide.dtypes import DType
from onnxide.errors import Error, LimitError, ModelError, UnsupportedError
from onnxide.onnx_io import limits, schemas, write
from onnxide.onnx_io.ir import Node, ValueInfo, WeightInfo


class _Prepared(NamedTuple):
    inputs: list[ValueInfo]
    evaluator: ReferenceEvaluator
    output_types: list[DType | None]


_prepared: WeakKeyDictionary[Node, _Prepared] = WeakKeyDictionary()
"""Setting an evaluator up can take far longer than running it, as for a forest of trees."""


def evaluate(node: Node, values: Sequence[Any]) -> list[Any]:
    """The node's outputs, from its inputs, then its captures, then the weights inside it."""
    names = [*node.inputs, *node.captures]
    feeds = {name: value for name, value in zip(names, values) if name}
    try:
        weights = {w.id: x for w, x in zip(write.weights_in(node), values[len(names) :])}
        with np.errstate(all="ignore"):
            own = _own_results(node, values[: len(node.inputs)], weights)
        if own is not None:
            return list(own if isinstance(own, tuple) else [own])[: len(node.outputs)]
        inputs = [_described(name, value) for name, value in feeds.items()]
        prepared = _prepared.get(node)
        if prepared is None or prepared.inputs != inputs:
            prepared = _prepared[node] = _prepare(node, inputs, weights)
        with np.errstate(all="ignore"):
            results = map(_typed, prepared.evaluator.run(None, feeds), prepared.output_types)
            return [next(results) if name else None for name in node.outputs]
    except Error:
        raise
    except MemoryError as error:
        raise LimitError("the CPU fallback ran out of memory") from error
    except (NotImplementedError, ImportError) as error:
        message = str(error).partition("\n")[0]  # The rest lists every operator that there is.
        raise UnsupportedError(f"the CPU fallback cannot run it either: {message}") from error
    except Exception as error:
        raise ModelError(f"the CPU fallback failed: {error.__cause__ or error}") from error


def _own_results(node: Node, inputs: Sequence[Any], weights: write.Downloaded) -> Any:
    """What the node gives, if the reference would give something else."""
    if node.domain == "ai.onnx.ml" and (function := cpu_fallback_ml.find(node.op, node.opset)):
        attributes = {
            name: weights[value.id] if isinstance(value, WeightInfo) else value
            for name, value in node.attributes.items()
        }
        return function(*inputs, **attributes)
    if on_text := cpu_fallback_text.OPERATORS.get((node.domain, node.op)):
        return on_text(*inputs, **node.attributes)
    if node.domain or node.op not in ("Cast", "CastLike"):
        return None
    source, *like = (dtypes.from_numpy(x.dtype) for x in inputs)
    result = like[0] if like else dtypes.from_onnx(node.attributes["to"])
    if source is dtypes.STRING and result.kind and result.native:
        return cpu_fallback_text.from_text(inputs[0], result)
    if result is dtypes.STRING and source.kind and not source.numpy.names:
        return cpu_fallback_text.to_text(inputs[0], source)
    return None


def _described(name: str, value: Any) -> ValueInfo:
    if isinstance(value, list):
        item = _described(name, value[0] if value else None)
        return ValueInfo(name, item.dtype, None, sequence=True)
    if isinstance(value, np.ndarray):
        return ValueInfo(name, dtypes.from_numpy(value.dtype), ("?",) * value.ndim)
    return ValueInfo(name, None, None)


def _prepare(node: Node, inputs: list[ValueInfo], weights: write.Downloaded) -> _Prepared:
    graph = helper.make_graph(
        [write.node_to_proto(node, weights)],
        "fallback",
        [helper.make_value_info(info.name, write.type_to_proto(info)) for info in inputs],
        [helper.make_empty_tensor_value_info(name) for name in node.outputs if name],
    )
    opsets = {"": limits.NEWEST_OPSETS[""], node.domain: node.opset}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    model = helper.make_model(graph, opset_imports=imports)
    with suppress(onnx.shape_inference.InferenceError):
        model = onnx.shape_inference.infer_shapes(model)
    codes = [info.type.tensor_type.elem_type for info in model.graph.output]
    output_types = [dtypes.from_onnx(code) if code else None for code in codes]
    for dtype in (*(info.dtype for info in inputs), *output_types):
        if dtype is not None and dtype.numpy.names:
            raise NotImplementedError(f"NumPy needs the real ml_dtypes to compute with {dtype}")
    if not node.domain and _is_outdated(node):
        # If the converter cannot do it, the newest implementation is still the best that there is.
        with suppress(RuntimeError, onnx.version_converter.ConvertError):
            model = onnx.version_converter.convert_version(model, limits.NEWEST_OPSETS[""])
    return _Prepared(inputs, ReferenceEvaluator(model), output_types)


def _is_outdated(node: Node) -> bool:
    """Whether the reference may only know a later version, which can mean something else."""
    schema = schemas.find(node)
    if schema is None or schema.since_version == onnx.defs.get_schema(node.op).since_version:
        return False
    try:
        implementation = load_op("", node.op, node.opset, evaluator_cls=ReferenceEvaluator)
    except (RuntimeError, TypeError, ValueError):
        return True
    # One that minds versions is named like Clip_11.
    return "_" not in getattr(implementation, "__name__", "")


def _typed(result: Any, dtype: DType | None) -> Any:
    """The reference lets NumPy promote types here and there; the graph's own must hold."""
    if isinstance(result, (list, dict)) and dtype is None:
        return result
    return None if result is None else np.asarray(result, dtype.numpy if dtype else None)
