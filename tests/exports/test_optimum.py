"""Models as optimum exports them, and as transformers.js then converts them."""

import onnx
import pytest

from onnxide_bench.models.agreement import Cosine, Within
from tests.exports.catalogue import OPTIMUM, PUBLISHED
from tests.exports.decoding import check_decoder
from tests.exports.inputs import SIZES, encoder_feeds, heard
from tests.exports.running import check_runs, url_of
from tests.exports.seq2seq import check_merged_decoder

pytestmark = [pytest.mark.models, pytest.mark.usefixtures("_exported")]

AGREEMENTS = dict.fromkeys(("fp32", "q4", "bnb4"), Within(of_peak=1e-4))
AGREEMENTS |= {"fp16": Cosine(0.999), "q4f16": Cosine(0.999), "q8": Cosine(0.99)}


def check(gpu, export, sizes, agreement):
    if refusal := export.refusal():
        pytest.skip(f"the tools cannot make it: {refusal}")
    path, encoder = export.path(), export.folder / "encoder.onnx"
    model = onnx.load(path)
    if encoder.exists():
        feed_sets = [encoder_feeds(onnx.load(encoder), *size) for size in sizes]
        outputs = check_runs(gpu, encoder, feed_sets, agreement)
        heard_sets = [heard(model, *pair) for pair in zip(feed_sets, outputs)]
        check_merged_decoder(gpu, path, heard_sets, agreement)
    elif any(value.name.startswith("past") for value in model.graph.input):
        check_decoder(gpu, model, url_of(gpu, path), 0, agreement)
    else:
        check_runs(gpu, path, [encoder_feeds(model, *size) for size in sizes], agreement)


@pytest.mark.parametrize("export", OPTIMUM, ids=str)
def test_export(gpu, export):
    check(gpu, export, SIZES, AGREEMENTS[export.variant.removeprefix("fused-")])


@pytest.mark.parametrize("export", PUBLISHED, ids=str)
def test_published_weights(gpu, export):
    check(gpu, export, [(1, 7, (224, 320)), (2, 21, (199, 160))], Within(of_peak=1e-3))
