"""A page's first visit compiles before its first run, and its second still needs no Python."""

import numpy as np
import pytest

from tests.loading.samples import move_out
from tests.packaging import live
from tests.rig.models import make_model, node

pytestmark = pytest.mark.runtimes("chromium")

# A software adapter makes no guess, so this one passes for a GPU.
WATCH = """
Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { get: () => false });
const { createComputePipelineAsync } = GPUDevice.prototype;
window.pipelines = 0;
GPUDevice.prototype.createComputePipelineAsync = function (descriptor) {
  pipelines++;
  return createComputePipelineAsync.call(this, descriptor);
};
"""
FEEDS = {"ids": np.int64([[3, 1000]])}
TABLE = np.arange(1 << 19, dtype=np.float32).reshape(-1, 256)


@pytest.fixture(scope="module")
def site(dist, tmp_path_factory):
    package = live.unpack(dist, tmp_path_factory.mktemp("npm"))
    with live.Site(package, tmp_path_factory.mktemp("site")) as site:
        yield site


def test_both_visits_compile_before_the_data_file_has_come(site, browser):
    model = make_model(node("Gather", "table ids"), FEEDS, {"table": TABLE})
    site.put("weights.data", move_out(model))
    site.put("model.onnx", model)
    # Its first bytes come, and the rest only once there is a pipeline.
    hold = """const { fetch: real } = window;
    window.fetch = async (url, ...rest) => {
      const response = await real(url, ...rest);
      if (!`${url}`.endsWith(".data")) return response;
      const bytes = await response.bytes();
      return new Response(new ReadableStream({ async start(stream) {
        stream.enqueue(bytes.slice(0, 4096));
        while (!pipelines) await new Promise((resolve) => setTimeout(resolve, 10));
        stream.enqueue(bytes.slice(4096));
        stream.close();
      } }));
    };"""
    with browser.new_context() as context:
        context.add_init_script(WATCH + hold)
        for is_first in (True, False):
            with site.visit(context) as page:
                page.evaluate("""async () => void (window.session =
                    await load("model.onnx", { signal: AbortSignal.timeout(120_000) }))""")
                early = page.evaluate("pipelines")
                assert np.array_equal(page.run(FEEDS)["y"], TABLE[FEEDS["ids"]])
                assert page.evaluate("pipelines") == early
            assert site.served_python == is_first
