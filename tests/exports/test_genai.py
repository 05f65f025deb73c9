"""Decoders as onnxruntime-genai's builder writes them, with the fallback off."""

import json

import onnx
import pytest

from onnxide_bench.models import built
from onnxide_bench.models.agreement import Cosine, Within
from tests.exports.catalogue import GENAI
from tests.exports.decoding import SIZES, check_decoder

FLOAT32, FLOAT16 = Within(of_peak=1e-4), Cosine(0.999)


@pytest.mark.models
@pytest.mark.usefixtures("_exported")
@pytest.mark.parametrize("export", GENAI, ids=str)
def test_export(gpu, export):
    if refusal := export.refusal():
        pytest.skip(f"the builder cannot make it: {refusal}")
    model = onnx.load(export.path())
    settings = json.loads((export.folder / "genai_config.json").read_text(encoding="utf-8"))
    narrow = any(each.data_type == onnx.TensorProto.FLOAT16 for each in model.graph.initializer)
    url, head_size = (
        f"{gpu.url(export.folder)}/model.onnx",
        settings["model"]["decoder"]["head_size"],
    )
    check_decoder(gpu, model, url, head_size, FLOAT16 if narrow else FLOAT32)


def test_a_hybrid_of_experts_in_the_builders_spelling(gpu):
    """The part that needs no torch."""
    sizes = built.Decoder(2, 4, 2, head_size=16, inner=32, vocabulary=128, positions=64)
    model = built.decoder_4bit(sizes._replace(linear=built.Linear(2, 2, 16), experts=(4, 2)))
    check_decoder(gpu, model, model, sizes.head_size, FLOAT16, SIZES[:1])
