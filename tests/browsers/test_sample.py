"""What CI runs in Firefox, whose WebGPU and shader compiler share nothing with Chromium's."""

import pytest

from tests.conformance import cases, test_node_cases
from tests.conformance.lists import KNOWN_FAILURES
from tests.models import test_tiny, tiny

pytestmark = pytest.mark.runtimes("firefox")


@pytest.mark.parametrize("name", [n for n in list(cases.index())[::40] if n not in KNOWN_FAILURES])
def test_node_case(gpu, name):
    test_node_cases.test_onnx(gpu, name, record_property=lambda *_: None)


def test_encoder(gpu):
    test_tiny.test_bert_at_many_sizes_with_padding(gpu)


def test_convolutions(gpu):
    test_tiny.test_vision_models_at_two_sizes(gpu, tiny.mobilenet())


@pytest.mark.parametrize("name", ["llama", "llama_4bit"])
def test_decoder(gpu, name):
    test_tiny.test_decoder_with_its_cache_on_the_host(gpu, name)
