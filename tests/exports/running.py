"""A model without a cache, run at several sizes in one session, against the oracle."""

import onnx

import onnxide
from onnxide_bench.models.oracle import Oracle


async def run_each(model, feed_sets):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return [await session.run(feeds) for feeds in feed_sets]


def url_of(gpu, path):
    return f"{gpu.url(path.parent)}/{path.name}"


def check_runs(gpu, path, feed_sets, agreement, **settings):
    """Gives the outputs of the oracle, which takes the `settings`."""
    oracle = Oracle(onnx.load(path), **settings)
    expected = [oracle.run(feeds) for feeds in feed_sets]
    for actual, wanted in zip(gpu.call(run_each, url_of(gpu, path), feed_sets), expected):
        agreement.check(actual, wanted)
    return expected
