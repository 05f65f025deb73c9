"""On a page, the npm package compiles in a worker."""

import numpy as np
import pytest

from onnxide_build.server import Server
from tests.loading.plans import encoder, tokens
from tests.packaging import live
from tests.rig.models import assert_close, make_model, node, oracle, random_array

pytestmark = pytest.mark.runtimes("chromium")

COUNT_WASM = """() => {
    const { instantiateStreaming } = WebAssembly;
    window.started = 0;
    WebAssembly.instantiateStreaming = (...args) => (started++, instantiateStreaming(...args));
}"""


@pytest.fixture(scope="module")
def package(dist, tmp_path_factory):
    return live.unpack(dist, tmp_path_factory.mktemp("npm"))


@pytest.fixture
def site(package, tmp_path):
    with live.Site(package, tmp_path) as site:
        site.put("encoder.onnx", encoder())
        yield site


@pytest.fixture
def page(site, browser):
    with browser.new_context() as context:
        visit = site.visit(context)
        visit.evaluate(COUNT_WASM)
        yield visit


def check(page, batch, length):
    assert_close(page.run(tokens(batch, length)), oracle(encoder(), tokens(batch, length)))


@pytest.mark.slow
def test_it_does_all_the_compiling_and_can_be_started_again(site, page):
    page.load("encoder.onnx")
    check(page, 2, 3)
    assert page.evaluate("session.placement().map(({op}) => op)")[0] == "Gather"
    assert "@compute" in page.evaluate("session.shaders()")[0]

    # Ended in the middle of a request.
    page.evaluate("""() => {
        const [worker] = workers;
        worker.postMessage = () => worker.terminate();
    }""")
    ids = {"type": "int64", "dims": [1, 1], "data": [4]}
    new_plan = "(ids) => outcome(session.run({ ids }, { outputs: ['logits'] }))"
    code, message = page.evaluate(new_plan, ids)
    assert (code, "worker was ended" in message) == ("internal", True)
    assert page.evaluate(new_plan, ids) is None
    check(page, 2, 3)

    # Saving takes weights that only the page's GPU has, one of them repacked.
    page.evaluate("""async () => {
        const { loadPlan } = await import("./onnxide/plan.mjs");
        window.session = await loadPlan(await session.save({ portable: false }));
    }""")
    check(page, 2, 3)

    feeds = {"x": np.float32([1, 2])}
    on_cpu = [node("Cast", "x", "text", to=8), node("StringConcat", "text text", "twice")]
    nodes = [*on_cpu, node("Shape", "twice", "y")]
    site.put("cpu.onnx", make_model(nodes, feeds))
    page.load("cpu.onnx")
    assert page.run(feeds)["y"].tolist() == [2]
    assert page.evaluate("[workers.length, started]") == [2, 0]


@pytest.mark.parametrize("first", ["python()", pytest.param("null", marks=pytest.mark.slow)])
def test_python_in_the_page_needs_no_worker(page, first):
    page.evaluate(f"void {first}")
    page.load("encoder.onnx", **({"worker": False} if first == "null" else {}))
    check(page, 2, 3)
    assert page.evaluate("[workers.length, started]") == [0, 1]


def test_a_worker_that_does_not_load_is_an_error(site, page):
    site.mounts["/onnxide/assets/compiler.mjs"] = site.folder / "absent"
    code, message = page.evaluate("outcome(load('encoder.onnx'))")
    assert (code, "compiler.mjs, did not load" in message) == ("load", True)


def test_a_load_is_cancelled_while_python_starts(page):
    script = "outcome(load('encoder.onnx', { signal: AbortSignal.timeout(50) }))"
    assert page.evaluate(script)[0] == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("blobs", [True, False])
def test_the_package_may_be_on_another_origin(package, tmp_path, browser, blobs):
    headers = {} if blobs else {"Content-Security-Policy": "worker-src 'self'"}
    with (
        Server({"/": package}, headers={"Access-Control-Allow-Origin": "*"}) as cdn,
        live.Site(package, tmp_path, headers) as site,
        browser.new_context() as context,
    ):
        site.put("encoder.onnx", encoder())
        page = site.visit(context)
        page.evaluate(COUNT_WASM)
        page.evaluate(
            f"async () => Object.assign(window, await import('{cdn.url}/onnxide.mjs')) && 0"
        )
        page.load("encoder.onnx")
        check(page, 2, 3)
        assert page.evaluate("started") == (0 if blobs else 1)


# Each of these calls takes a millisecond by the page's clock, which otherwise stands still.
COUNT_CALLS = """() => {
    let [now, inTask] = [0, 0];
    performance.now = () => now;
    window.calls = { all: 0, mostInTask: 0 };
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => (inTask = 0);
    for (const name of ["createBuffer", "createBindGroup", "createShaderModule"]) {
        const original = GPUDevice.prototype[name];
        GPUDevice.prototype[name] = function (...args) {
            if (!inTask++) port2.postMessage(0);
            now++;
            calls = { all: calls.all + 1, mostInTask: Math.max(calls.mostInTask, inTask) };
            return original.apply(this, args);
        };
    }
}"""


def test_the_work_that_stays_on_the_page_comes_in_short_tasks(site, browser):
    layers, feeds = 500, {"v0": random_array((2, 8))}
    nodes = [node("MatMul", f"v{i} w{i}", f"v{i + 1}") for i in range(layers)]
    turns = {f"w{i}": np.linalg.qr(random_array((8, 8), seed=i))[0] for i in range(layers)}
    model = make_model(nodes, feeds, turns)
    site.put("deep.onnx", model)
    with browser.new_context() as context:
        for _ in ("compiled", "cached"):
            with site.visit(context) as page:
                page.evaluate(COUNT_CALLS)
                page.load("deep.onnx")
                assert_close(page.run(feeds), oracle(model, feeds), atol=1e-3)
                calls = page.evaluate("calls")
            assert calls["all"] > 2 * layers
            assert calls["mostInTask"] < layers * 0.6, calls
