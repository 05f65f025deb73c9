"""The benchmark's own machinery: it must refuse wrong results, survive hangs and redraw alike."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnxide_bench import jobs, report
from onnxide_bench.cases import Case
from onnxide_bench.measure import Measurement
from onnxide_bench.models import weights
from onnxide_bench.workers import Failure, Worker
from onnxide_build.browser import FLAGS
from onnxide_build.bundle import development_build
from onnxide_build.node import node_modules
from tests.models import tiny


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("build", [tiny.bert, tiny.llama_4bit])
def test_redrawn_models_keep_their_graph_and_statistics(tmp_path, build, external):
    real, hollow, redrawn, again = (tmp_path / name for name in ("real", "hollow", "one", "two"))
    real.mkdir()
    hollow.mkdir()
    onnx.save(build(), real / "model.onnx", save_as_external_data=external, location="w.data")
    weights.hollow_model(real / "model.onnx", hollow)
    weights.refill_folder(hollow, redrawn)
    weights.refill_folder(hollow, again)

    def size(folder):
        return sum(path.stat().st_size for path in folder.iterdir())

    assert size(hollow) < 0.75 * size(real) == 0.75 * size(redrawn)
    before, after = (onnx.load(folder / "model.onnx") for folder in (real, redrawn))
    assert after == onnx.load(again / "model.onnx")
    assert after.graph.node == before.graph.node
    for pair in zip(before.graph.initializer, after.graph.initializer, strict=True):
        old, new = map(numpy_helper.to_array, pair)
        assert np.array_equal(old, new) != weights.worth_drawing(old)
        old, new = old.astype(float), new.astype(float)
        assert abs(new.mean() - old.mean()) <= 0.15 * old.std()
        assert abs(new.std() - old.std()) <= 0.15 * old.std()


@pytest.fixture
def worker(tmp_path):
    peer = node_modules() / "onnxruntime-web" / "dist"
    folders = {"/product": development_build(), "/peer": peer, "/jobs": tmp_path}
    with Worker("chromium", folders, time_limit=300, flags=FLAGS) as worker:
        yield worker


@pytest.mark.runtimes("chromium")
@pytest.mark.slow
def test_only_right_results_are_timed_and_a_hang_ends(tmp_path, worker):
    case = Case(
        "decoder",
        lambda: tiny.switching_decoder(layers=1),
        lambda: [tiny.switching_feeds(layers=1)],
        keep=True,
        steps=3,
        peer_modes=("free",),
    )
    folder = tmp_path / case.name
    jobs.write_expected(folder, jobs.write_job(case, folder))
    right, wrong = Measurement(case, folder, worker), Measurement(case, folder, worker)
    right.prepare(["python", "python: row_threads=8", "javascript", "peer"])
    right.time(0)
    assert not report.failures(right.result)
    assert "python: row_threads=8, ms" in report.speed_row(right.result)
    assert report.ratio(right.result) > 0
    assert right.engines["python"]["dispatches"] == right.engines["javascript"]["dispatches"] > 0
    assert right.engines["python"]["peak_bytes"] > 0 < right.engines["peer"]["peak_bytes"]

    wrong.expected[7] += 0.1
    wrong.prepare(["javascript"])
    wrong.time(0)
    assert "wrong result" in report.failures(wrong.result)
    assert report.speed_row(wrong.result)["JavaScript, ms"] == "failed"

    worker.time_limit = 0.5
    with pytest.raises(Failure, match="no answer"):
        worker.call("time", "peer", 1e9)
    assert not worker.alive
