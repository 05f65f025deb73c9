"""onnx's node cases. Making them takes half a minute, so they are kept in the user's cache."""

import json
import pickle
import warnings
from dataclasses import dataclass
from functools import cache

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from onnxide_build.cache import cached

_FORMAT = "1"
"""Raise it when `_generate` changes what it writes."""

PLAIN_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BOOL} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}


@dataclass
class Case:
    model: bytes
    runs: list
    """Pairs of feeds and expected outputs, both by name."""
    rtol: float
    atol: float


@cache
def index():
    """Each case's name, and whether it is plain: the default domain on ordinary tensors."""
    return json.loads((_folder() / "index.json").read_text())


def load(name):
    return Case(**pickle.loads((_folder() / f"{name}.pickle").read_bytes()))


@cache
def _folder():
    versions = [package.__version__ for package in (onnx, np, ml_dtypes)]
    return cached("node-cases", [*versions, _FORMAT], _generate)


def _generate(folder):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    plain = {}
    for case in cases:
        name, graph = case.name.removeprefix("test_"), case.model.graph
        runs = [
            (_by_name(graph.input, inputs), _by_name(graph.output, outputs))
            for inputs, outputs in case.data_sets
        ]
        model = case.model.SerializeToString()
        fields = {"model": model, "runs": runs, "rtol": case.rtol, "atol": case.atol}
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(fields))
        plain[name] = _is_plain(graph)
    (folder / "index.json").write_text(json.dumps(plain, sort_keys=True))


def _by_name(declared, values):
    return {info.name: _as_arrays(value) for info, value in zip(declared, values)}


def _as_arrays(value):
    if value is None:
        return None
    if isinstance(value, list):
        return [_as_arrays(item) for item in value]
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _is_plain(graph):
    types = {info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)}
    return types <= PLAIN_TYPES and all(node.domain in ("", "ai.onnx") for node in graph.node)
