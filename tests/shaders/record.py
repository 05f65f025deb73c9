"""Compiles the test models and the conformance cases with no GPU, and records what comes out."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from onnxide.compiler.compiler import Compiler
from onnxide.errors import Error
from onnxide.ir.context import Options
from onnxide.ir.target import Target
from onnxide.ir.tuning import TUNINGS
from onnxide.plan.dry_run import Example, Rehearsal, from_array
from onnxide.plan.export import read_file
from onnxide_bench.models.feeds import pictures, sentences
from tests.conformance import cases
from tests.conformance.lists import KNOWN_FAILURES, MAY_FALL_BACK
from tests.models import tiny


def rehearse(model, feeds, options, *, defer=False):
    """A dry run of `model`, which is bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model)
        read, _ = read_file(path)
    rehearsal = Rehearsal(Compiler(read, options, defer=defer))
    program = (tuple(feeds), tuple(info.name for info in read.graph.outputs), ())
    rehearsal.cover(Example(program, [from_array(np.asarray(x)) for x in feeds.values()]))
    return rehearsal


def plain_cases():
    """The name, model and feeds of each conformance case that needs no fallback."""
    skipped = {*KNOWN_FAILURES, *MAY_FALL_BACK}
    for name, plain in cases.index().items():
        if plain and name not in skipped:
            case = cases.load(name)
            yield name, case.model, case.runs[0][0]


def _models():
    image = pictures(height=56, width=56)
    yield "bert", tiny.bert(), sentences(2, 13, None, vocabulary=300)
    yield "resnet", tiny.resnet(dynamo=True), image
    yield "resnet-legacy", tiny.resnet(dynamo=False), image
    yield "mobilenet", tiny.mobilenet(), image
    yield "vit", tiny.vit(), image
    yield "switching", tiny.switching_decoder(), tiny.switching_feeds()
    for name, feeds in (("llama", tiny.llama_feeds), ("llama_4bit", tiny.llama_4bit_feeds)):
        yield name, getattr(tiny, name)(), feeds()


def _entry(model, feeds, tuning):
    options, started = Options(Target(tuning=TUNINGS[tuning])), time.process_time()
    try:
        segments = rehearse(model, feeds, options, defer=True).segments
    except Error as error:  # A rehearsal guesses the values that a run reads back.
        return {"dispatches": [type(error).__name__], "shaders": [], "seconds": 0}
    steps = [step for segment in segments for step in segment["main"]["steps"]]
    return {
        "dispatches": [step["label"] for step in steps if "shader" in step],
        "shaders": sorted(each["code"] for part in segments for each in part["shaders"].values()),
        "seconds": time.process_time() - started,
    }


def record():
    found = {name: _entry(model, feeds, "discrete") for name, model, feeds in plain_cases()}
    for name, model, feeds in _models():
        for tuning in ("discrete", "software"):
            found[f"{name} ({tuning})"] = _entry(model.SerializeToString(), feeds, tuning)
    return found


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(record()), encoding="utf-8")
