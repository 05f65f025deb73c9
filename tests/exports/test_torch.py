"""Networks as torch's exporters, and onnxruntime's optimiser and quantiser, write them."""

import numpy as np
import pytest

from onnxide_bench.models.agreement import Correlation, Within
from tests.exports.catalogue import TORCH
from tests.exports.running import check_runs

pytestmark = [pytest.mark.models, pytest.mark.usefixtures("_exported")]


@pytest.mark.parametrize("export", TORCH, ids=str)
def test_export(gpu, export):
    if refusal := export.refusal():
        pytest.skip(f"the tools cannot make it: {refusal}")
    feed_sets = [dict(np.load(export.folder / f"feeds-{i}.npz")) for i in range(2)]
    quantised = export.variant.endswith(("qdq", "qlinear"))
    agreement = Correlation(0.99) if quantised else Within(of_peak=1e-4)
    # The oracle's optimiser changes what a QDQ graph computes: SAM's masks then correlate at 0.97.
    check_runs(gpu, export.path(), feed_sets, agreement, optimise=not quantised)
