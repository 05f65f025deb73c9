"""The packed npm tarball on a live page: video, missing WebGPU, compatibility mode, real hosts."""

import re
import tarfile

import numpy as np
import pytest
from playwright.sync_api import expect

from onnxide_build import ink
from onnxide_build.browser import CANVAS_FLAGS
from onnxide_build.server import Handler, Server
from tests.loading.host import Host
from tests.loading.plans import export
from tests.loading.samples import FEEDS, move_out, weighted
from tests.rig.chromium import launch
from tests.rig.models import make_model, node, oracle, random_array

pytestmark = pytest.mark.runtimes("chromium")

PAGE = """<!doctype html><link rel="icon" href="data:,"><canvas></canvas><script type="module">
window.full = await import("./package/onnxide.mjs");
window.plan = await import("./package/plan.mjs");
window.tensor = (dims, data) => ({ type: "float32", dims, data: Float32Array.from(data) });
window.pixels = (canvas) => {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  return [...copy.getImageData(0, 0, canvas.width, canvas.height).data];
};
</script>"""
INSECURE = "Object.defineProperty(window, 'isSecureContext', { value: false })"
CAMERA = ["--use-fake-device-for-media-stream=fps=1", "--use-fake-ui-for-media-stream"]


class NoHead(Handler):
    def do_HEAD(self):
        self.close_connection = True


@pytest.fixture(scope="module")
def browser():
    with launch(*CANVAS_FLAGS, *CAMERA) as browser:
        yield browser


@pytest.fixture(scope="module")
def site(dist, tmp_path_factory):
    """Its host hangs up on HEAD."""
    folder = tmp_path_factory.mktemp("site")
    with tarfile.open(next(dist.glob("onnxide-*.tgz"))) as package:
        package.extractall(folder, filter="data")
    (folder / "index.html").write_text(PAGE)
    feeds, one = {"x": random_array((1, 3, 6, 8))}, {"one": np.float32(1)}
    negative = make_model(node("Sub", "one x"), feeds, one)
    (folder / "negative.onnx").write_bytes(negative.SerializeToString())
    plan = export(tmp_path_factory.mktemp("plan"), negative, "--keep", "y")
    (folder / "negative.plan").write_bytes(plan)
    (folder / "ink.onnx").write_bytes(ink.model().SerializeToString())
    (folder / "ink.plan").write_bytes(export(tmp_path_factory.mktemp("plan"), ink.model()))
    with Server({"/": folder, "/dist": dist}, handler=NoHead) as server:
        yield server.url


@pytest.fixture
def visit(browser, site):
    with browser.new_context() as context:

        def open_page(before=""):
            page = context.new_page()
            page.add_init_script(before)
            page.goto(site)
            page.wait_for_function("Boolean(window.pixels)")
            return page

        yield open_page


VIDEO = """async () => {
    const counts = { made: 0, mapped: 0 };
    const spy = ({ prototype }, name, note) => {
        const original = prototype[name];
        prototype[name] = function (...args) {
            note(this, args);
            return original.apply(this, args);
        };
    };
    for (const kind of ["Buffer", "Texture", "BindGroup", "ShaderModule"])
        spy(GPUDevice, `create${kind}`, () => counts.made++);
    spy(GPUBuffer, "mapAsync", (buffer, [, , size]) => (counts.mapped += size ?? buffer.size));

    const scene = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
    const context = Object.assign(scene.getContext("2d"), { fillStyle: "#c83264" });
    const painter = setInterval(() => context.fillRect(0, 0, 64, 48), 200);
    const video = Object.assign(document.createElement("video"), { muted: true });
    video.srcObject = scene.captureStream();
    await video.play();
    clearInterval(painter); // Without a GPU, a moving picture takes a whole core.

    const [canvas, found] = [document.querySelector("canvas"), []];
    const sessions = [await full.load("negative.onnx"), await plan.loadPlan("negative.plan")];
    for (const session of sessions) {
        for (let frame = 0; frame < 15; frame++) {
            if (frame === 5) counts.made = counts.mapped = 0;
            const x = await session.device.fromImage(video, { width: 8 });
            const { y } = await session.run({ x }, { keep: ["y"] });
            await y.draw(canvas);
            x.close();
            y.close();
        }
        found.push({ ...counts, pixels: pixels(canvas) });
        const error = await session.device.fromImage(null).catch((error) => error);
        found.at(-1).named = [full, plan].some((entry) => error instanceof entry.OnnxideError);
    }
    return found;
}"""


def test_a_video_goes_through_a_model_and_stays_on_the_gpu(visit):
    for found in visit().evaluate(VIDEO):
        assert (found["made"], found["mapped"]) == (0, 0)
        assert found["named"]
        np.testing.assert_allclose(found["pixels"], [55, 205, 155, 255] * 48, atol=3)


def test_the_pages_own_buffers(visit):
    script = """async () => {
        const gpu = await (await navigator.gpu.requestAdapter()).requestDevice();
        const session = await plan.loadPlan("negative.plan", { device: gpu });
        const { STORAGE, COPY_DST, MAP_READ } = GPUBufferUsage;
        const [gpuBuffer, out] = [STORAGE, MAP_READ].map((usage) =>
            gpu.createBuffer({ size: 576, usage: usage | COPY_DST }));
        const given = tensor([1, 3, 6, 8], Array(144).keys());
        gpu.queue.writeBuffer(gpuBuffer, 0, given.data);
        const x = session.device.tensor({ type: "float32", dims: given.dims, gpuBuffer });
        await (await session.run({ x }, { keep: ["y"] })).y.copyTo(out);
        await out.mapAsync(GPUMapMode.READ);
        const { y } = await session.run({ x: session.device.tensor(given) }, { keep: ["y"] });
        gpuBuffer.destroy();
        const refusal = await x.copyTo(gpuBuffer).catch((error) => error.code);
        return [[...new Float32Array(out.getMappedRange())], [...(await y.getData())], refusal];
    }"""
    expected = [1 - value for value in range(144)]
    assert visit().evaluate(script) == [expected, expected, "input"]


@pytest.mark.parametrize(
    ("before", "words"),
    [
        ("delete Navigator.prototype.gpu", "has no WebGPU.*update it"),
        (f"delete Navigator.prototype.gpu; {INSECURE}", "https"),
        ("navigator.gpu.requestAdapter = async () => null", "hardware acceleration"),
    ],
)
def test_without_webgpu_nothing_is_downloaded(visit, before, words):
    page, requests = visit(before), []
    page.on("request", lambda request: requests.append(request.url))
    answer, *errors = page.evaluate(
        """() => Promise.all([full.support(), full.load("ink.onnx"), plan.loadPlan("negative.plan")]
            .map((call) => call.catch((error) => [error.code, error.message])))"""
    )
    assert (answer["ok"], answer["adapter"]) == (False, None)
    assert re.search(words, answer["reason"])
    assert errors == [["device", answer["reason"]]] * 2
    assert requests == []


ONLY_COMPATIBILITY = """
const request = navigator.gpu.requestAdapter.bind(navigator.gpu);
navigator.gpu.requestAdapter = async (options) => {
    if (options?.featureLevel !== "compatibility") return null;
    const adapter = await request(options);
    const features = new Set(adapter.features);
    features.delete("core-features-and-limits");
    // What the standard guarantees in this mode: the limits of a device that asks for nothing.
    const { limits } = await (await request(options)).requestDevice();
    const lessened = { features: { value: features }, limits: { value: limits } };
    return Object.defineProperties(adapter, lessened);
};
Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });"""


def test_compatibility_mode(visit):
    picture = np.random.default_rng(0).random((1, 3, 20, 24), np.float32)
    script = """async (data) => {
        const session = await full.load("ink.onnx", { cpuFallback: false });
        const picture = tensor([1, 3, 20, 24], data);
        const { drawing } = await session.run({ picture }, { keep: ["drawing"] });
        const canvas = new OffscreenCanvas(1, 1);
        await drawing.draw(canvas);
        const { features, limits } = session.device.gpuDevice;
        const threads = limits.maxComputeInvocationsPerWorkgroup;
        return {
            mode: [features.has("core-features-and-limits"), threads],
            ok: (await full.support()).ok,
            shown: [...(await (await session.device.fromImage(canvas)).getData())],
            saved: [...(await (await plan.loadPlan("ink.plan")).run({ picture })).drawing.data],
        };
    }"""
    found = visit(ONLY_COMPATIBILITY).evaluate(script, picture.ravel().tolist())
    assert (found["ok"], found["mode"]) == (True, [False, 128])
    expected = oracle(ink.model(), {"picture": picture})["drawing"].ravel()
    np.testing.assert_allclose(found["shown"], expected, atol=1 / 255)
    np.testing.assert_allclose(found["saved"], expected, atol=1e-4)


@pytest.mark.slow
def test_a_gated_model_over_a_bad_line(visit):
    model, expected = weighted()
    script = """async ([url, externalData, dims, data]) => {
        const headers = new Headers({ Authorization: "Bearer secret" });
        const session = await full.load(url, { headers, externalData, cache: true });
        return [...(await session.run({ x: tensor(dims, data) })).y.data];
    }"""
    page, feed = visit(), [list(FEEDS["x"].shape), FEEDS["x"].ravel().tolist()]
    with Host() as hub, Host() as other:
        data = move_out(model)
        hub.put("weights.data", data)
        url = hub.put("model.onnx", model)
        hub.required, hub.failures = {"Authorization": "Bearer secret"}, [(503, {})]
        hub.drop_after = 100_000
        for given in ({}, {"weights.data": other.put("weights.data", data)}):
            found = page.evaluate(script, [url, given, *feed])
            np.testing.assert_allclose(found, expected["y"].ravel(), rtol=1e-5, atol=1e-5)
        assert ("RANGE", "/weights.data") in hub.requests
        assert other.seen and not any("Authorization" in seen for seen in other.seen)
    assert len(page.evaluate("full.cachedFiles()")) == 3
    assert page.evaluate("full.clearCache().then(() => caches.keys())") == []


@pytest.mark.slow
def test_the_example_draws_the_camera(browser, site, tmp_path):
    with browser.new_page(viewport={"width": 900, "height": 620}) as page:
        page.goto(f"{site}/dist/examples/video.html")
        page.get_by_text("Use the camera").click(timeout=120_000)
        expect(page.locator("#status")).to_have_text(re.compile(r"Frame [2-9]"), timeout=120_000)
        assert page.evaluate("document.querySelector('canvas').width") in (320, 640)
        page.screenshot(path=tmp_path / "example.png")
