"""Headless Chromium as it comes, where a canvas with a WebGPU texture loses every device."""

import pytest

from onnxide_build.dependants import TRANSFORMERS_3, TRANSFORMERS_4, unpacked
from tests.ort.conftest import assert_same
from tests.ort.hub import WORDS
from tests.rig.chromium import launch

pytestmark = pytest.mark.runtimes("chromium")


@pytest.fixture(scope="module")
def browser():
    with launch() as browser:
        yield browser


def test_a_cache_can_be_read_and_otherwise_stays_on_the_gpu(open_app):
    ours, theirs = open_app("interface", alias=True), open_app("interface")
    for case in ("cache", "steps"):
        assert_same(ours(case), theirs(case))
    assert ours.page.evaluate("cacheLocation") == "gpu-buffer"


@pytest.mark.slow
@pytest.mark.parametrize("library", [TRANSFORMERS_4, TRANSFORMERS_3])
def test_transformers_reads_only_the_first_prompts_cache(open_app, library):
    app = open_app("transformers", unpacked(library), alias=True)
    app("generation", None)
    # As in test_drop_in.py, and four tokens' keys and values.
    assert app.meter()["read"] < 2 * 15 * 4 * WORDS + 12 * 20 * 12 + 1000 + 4 * 256
