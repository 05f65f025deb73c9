"""A case as files: job.json and feeds.bin for a worker, expected.npz for checking its result."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx
from onnx import helper

from onnxide_bench.cases import IN_PLACE, Case
from onnxide_bench.models.catalogue import MODELS, shelf
from onnxide_bench.models.feeds import Array, next_step
from onnxide_bench.models.oracle import Oracle
from onnxide_bench.models.sources import cached, pack_home
from onnxide_build.cache import cache_root, digest

SAMPLE_SIZE = 4096


def sample_indices(size: int) -> Array:
    """Scattered places in an output. They stand for it, so that a pack need not carry it whole."""
    if size <= SAMPLE_SIZE:
        return np.arange(size)
    return np.arange(SAMPLE_SIZE, dtype=np.int64) * 2654435761 % size


def prepare(case: Case, folder: Path) -> None:
    """Write all of a case's files. The oracle's result is slow to make, and so is kept."""
    model = write_job(case, folder)
    identity: list[str | Path] = [folder]
    if isinstance(case.model, str):
        identity.append(MODELS[case.model].hollow() if pack_home() else str(model.stat().st_mtime))

    def make(target: Path) -> None:
        write_expected(folder, model)
        shutil.copy(folder / "expected.npz", target)

    store = shelf() if pack_home() else cache_root()
    shutil.copy(cached(store / f"expected-{digest(identity)}", make) / "expected.npz", folder)


def write_job(case: Case, folder: Path) -> Path:
    """Gives the model's path. Paths in the job are relative to a worker's server."""
    folder.mkdir(parents=True, exist_ok=True)
    if callable(case.model):
        onnx.save(case.model(), folder / "model.onnx")
        path, url = folder / "model.onnx", f"jobs/{case.name}/model.onnx"
    else:
        path, url = MODELS[case.model].path(), f"models/{case.model}/model.onnx"
    graph = onnx.load(path, load_external_data=False).graph
    feed_sets = case.feeds()
    with open(folder / "feeds.bin", "wb") as file:
        described = [{n: _append(file, array) for n, array in s.items()} for s in feed_sets]
    outputs = [output.name for output in graph.output]
    words = feed_sets[0]["input_ids"][0].tolist() if case.steps else []
    job: dict[str, Any] = {
        "model": url,
        "nodes": _count_nodes(graph),
        "dataFiles": [file.name for file in path.parent.glob("*.data")],
        "feedFile": f"jobs/{case.name}/feeds.bin",
        "feeds": described,
        "freeDimensions": {
            dimension.dim_param: size
            for value in graph.input
            for dimension, size in zip(
                value.type.tensor_type.shape.dim, feed_sets[0][value.name].shape, strict=True
            )
            if dimension.dim_param
        },
        "result": outputs[0],
        # A decoder's logits come to the host, which picks the next token from them.
        "keep": [n for n in outputs if case.keep and (n.startswith("present") or not case.steps)],
        "inFlight": case.in_flight,
        # Every engine is fed these whatever it picks, so that a near tie cannot part them.
        "tokens": (words * case.steps)[: case.steps],
        "options": case.options,
        "exactOracle": any(a.name == "accuracy_level" for n in graph.node for a in n.attribute),
    }
    if case.app:
        job |= {"app": case.app, "generates": case.generates, "samples": case.samples}
    if IN_PLACE in case.peer_modes:
        job["copyModel"] = list(_copy_model(graph.output[0].type.tensor_type.elem_type))
    (folder / "job.json").write_text(json.dumps(job))
    return path


def _copy_model(element_type: int) -> bytes:
    x, y = (helper.make_tensor_value_info(name, element_type, None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "copy", [x], [y])
    opsets = [helper.make_opsetid("", 17)]
    return bytes(helper.make_model(graph, ir_version=9, opset_imports=opsets).SerializeToString())


def _count_nodes(graph: onnx.GraphProto) -> int:
    bodies = (item.g for node in graph.node for item in node.attribute if item.HasField("g"))
    return len(graph.node) + sum(map(_count_nodes, bodies))


def _append(file: IO[bytes], array: Array) -> dict[str, Any]:
    offset = file.tell()
    file.write(array.tobytes() + bytes(-array.nbytes % 8))
    return {"type": array.dtype.name, "dims": array.shape, "offset": offset, "size": array.size}


def read_job(folder: Path) -> Any:
    return json.loads((folder / "job.json").read_text())


def _without_rounding(path: Path) -> onnx.ModelProto:
    """The model without `accuracy_level`, which would let the oracle round activations."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return model


def write_expected(folder: Path, model_path: Path) -> None:
    """Run the job in the oracle: its last feeds, and its decoding steps if it has any."""
    job, data = read_job(folder), (folder / "feeds.bin").read_bytes()
    feeds = {
        name: np.frombuffer(data, feed["type"], feed["size"], feed["offset"]).reshape(feed["dims"])
        for name, feed in job["feeds"][-1].items()
    }
    oracle = Oracle(_without_rounding(model_path) if job["exactOracle"] else model_path)
    outputs = oracle.run(feeds)
    for token in job["tokens"]:
        feeds = next_step(feeds, outputs, token)
        outputs = oracle.run(feeds)
    result = outputs[job["result"]]
    result = result[0, -1] if job.get("generates") else result
    sample = result.reshape(-1)[sample_indices(result.size)].astype(np.float32)
    if not (np.isfinite(sample).all() and sample.std() > 0):
        raise ValueError(f"the oracle's result for {folder.name} is constant or not finite")
    np.savez(folder / "expected.npz", sample=sample, shape=result.shape)
