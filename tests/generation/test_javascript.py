"""`generate` from JavaScript, on a model and on its saved plans."""

import base64
from pathlib import Path

import onnx
import pytest

from onnxide.__main__ import main
from onnxide_build.server import Server
from tests.generation import decoders
from tests.generation.decoders import PROMPT, greedy
from tests.models import tiny

pytestmark = pytest.mark.runtimes("chromium")


@pytest.fixture
def call(browser, dist, tmp_path):
    """Runs a function of javascript.js in a new page, which is served `tmp_path`."""
    (tmp_path / "index.html").write_text('<!doctype html><link rel="icon" href="data:," />')
    mounts = {"/": tmp_path, "/onnxide": dist, "/tests": Path(__file__).parent}
    script = "async ([name, given]) => (await import('/tests/javascript.js'))[name](...given)"

    def call(name, *arguments):
        with Server(mounts) as server, browser.new_page() as page:
            page.goto(server.url)
            return page.evaluate(script, [name, arguments])

    return call


def from_a_plan(expected):
    return {"downloaded": [False, True], "whole": expected, "inTurns": expected}


@pytest.mark.slow
def test_a_model_and_what_it_saves(call, tmp_path):
    onnx.save(model := decoders.llama(), tmp_path / "model.onnx")
    expected = greedy(model, tiny.llama_feeds(PROMPT, layers=1), 5)
    result = call("fromModel", "model.onnx", PROMPT)
    (tmp_path / "model.plan").write_bytes(base64.b64decode(result.pop("plan")))
    assert result == {
        "early": False,
        "whole": expected,
        "errors": ["cancelled", "input", "input"],
        "tokens": PROMPT + expected,
        "leaked": 0,
        "recovered": expected[2:],
    }
    assert call("fromPlan", "model.plan", PROMPT, None) == from_a_plan(expected)


@pytest.mark.parametrize("kind", ["genai", pytest.param("merged", marks=pytest.mark.slow)])
def test_an_exported_plan(call, tmp_path, kind):
    model, feeds = tiny.llama_4bit(layers=1), tiny.llama_4bit_feeds(PROMPT, layers=1)
    encoded = None
    if kind == "merged":
        model, feeds = tiny.switching_decoder(layers=1), tiny.switching_feeds(PROMPT, 1, frames=6)
        states = feeds["encoder_hidden_states"]
        encoded = {"type": "float32", "dims": list(states.shape), "data": states.ravel().tolist()}
    onnx.save(model, tmp_path / "model.onnx")
    assert main(["export", str(tmp_path / "model.onnx")]) == 0
    assert call("fromPlan", "model.plan", PROMPT, encoded) == from_a_plan(greedy(model, feeds, 5))


@pytest.mark.slow
def test_an_exported_plan_goes_on_into_a_long_text(call, tmp_path):
    onnx.save(model := decoders.long_rope(9), tmp_path / "model.onnx")
    assert main(["export", str(tmp_path / "model.onnx")]) == 0
    expected = decoders.recomputed(model, PROMPT, 5)
    assert call("fromPlan", "model.plan", PROMPT, None) == from_a_plan(expected)
