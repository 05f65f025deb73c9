"""What the tests of this folder share."""

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

from tests.rig.models import oracle, reference

NEWEST_IN_ORACLE = 26


def i64(*values):
    return np.array(values, np.int64)


def expected(model, feeds):
    """What onnxruntime gives, or `onnx.reference` where onnxruntime has no kernel."""
    if model.opset_import[0].version > NEWEST_IN_ORACLE:
        return reference(model, feeds)
    try:
        return oracle(model, feeds)
    except (onnxruntime_errors.NotImplemented, onnxruntime_errors.InvalidGraph):
        return reference(model, feeds)


async def observe(jobs, features=None):
    """Run each model on each of its feeds, on one new device, and report on every run."""
    import onnxide

    device = await onnxide.request_device(features=features)
    reports = []
    for model, all_feeds in jobs:
        async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
            for feeds in all_feeds:
                before = device._counters() | {"traces": session._traces}
                outputs = await session.run(feeds)
                after = device._counters() | {"traces": session._traces}
                counts = {name: after[name] - before[name] for name in after}
                places = {row.op: row.place for row in session.placement()}
                reports.append(counts | {"outputs": outputs, "places": places})
    device.destroy()
    return reports
