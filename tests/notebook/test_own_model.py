"""A model that the user drops on the page or names by its URL."""

import numpy as np
import onnx
from playwright.sync_api import expect

from tests.rig.models import make_model, node

MARKUP = "<b>bold</b>"
WEIGHT = np.arange(1200, dtype=np.float32).reshape(300, 4) / 1000


def save_with_data_file(folder):
    nodes = [node("MatMul", [MARKUP, "w"], "p", name=MARKUP), node("Relu", "p", "y", name="relu")]
    feeds = {MARKUP: np.zeros((1, 300), np.float32)}
    model = make_model(nodes, feeds, {"w": WEIGHT}, free={MARKUP: ["batch", 300]})
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data")
    return (folder / "net.onnx").read_bytes(), (folder / "net.data").read_bytes()


def check_report(person):
    person.succeeds()
    summary, run, placement, profile, shader = person.code_cells.all()
    assert person.table(summary)[0] == [MARKUP, "float32", "batch × 300"]
    expect(summary).to_contain_text("MatMul 1")
    expected = np.random.default_rng(0).random((1, 300), np.float32) @ WEIGHT
    np.testing.assert_allclose(np.array(person.table(run), float), expected, rtol=1e-3)
    rows = [row[:3] for row in person.table(placement)]
    assert rows == [[MARKUP, "MatMul", "gpu"], ["relu", "Relu", "gpu"]]
    expect(profile).to_contain_text("ms on the GPU")
    expect(shader.locator(".wgsl").first).to_contain_text("@compute")
    expect(person.cells.locator("b", has_text="bold")).to_have_count(0)


def test_a_dropped_model_names_its_missing_data_file_and_runs_once_it_has_it(person, tmp_path):
    graph, data = save_with_data_file(tmp_path)
    name = 'it\'s "$&" #1.onnx'
    person.drop({name: graph})
    expect(person.title).to_have_value(name)
    person.wait_until("Ready")
    expect(person.page.locator(".error p")).to_contain_text("net.data")
    person.drop({"net.data": data})
    person.click("Run all")
    check_report(person)


def test_a_model_at_a_url_finds_its_data_file(person, hub, tmp_path):
    save_with_data_file(tmp_path)
    hub.mounts["/own"] = tmp_path
    person.click("Open a model")
    person.page.get_by_label("Or give its URL").fill(f"{hub.url}/own/net.onnx")
    person.press("Enter")
    expect(person.title).to_have_value("net.onnx")
    check_report(person)


def test_a_model_still_works_after_its_loop_was_stopped(person):
    cell = person.start(
        "import numpy as np, onnx, onnxide\n"
        "text = '<ir_version: 10, opset_import: [\"\": 21]> g (float[n] x) => (float[n] y)'\n"
        "session = await onnxide.load(onnx.parser.parse_model(text + '{ y = Neg(x) }'))\n"
        "while True:\n"
        "    print((await session.run({'x': np.float32([1])}))['y'])"
    )
    expect(cell.locator(".stream")).to_contain_text("[-1.]", timeout=person.patience)
    person.click("Stop")
    outputs = person.run("print((await session.run({'x': np.float32([2, 3])}))['y'])")
    expect(outputs).to_have_text("[-2. -3.]")


def test_a_file_that_is_no_model_gets_a_short_clear_error(person):
    person.drop({"page.onnx": b"<!doctype html><html><body>Sign in</body></html>"})
    expect(person.title).to_have_value("page.onnx")
    person.wait_until("Ready")
    expect(person.page.locator(".error p")).to_contain_text("HTML")
    assert person.page.locator(".error pre").inner_text().count("File ") == 1
