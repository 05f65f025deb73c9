"""A model that the user drops on the page or names by its URL."""

import io
import re
import wave

import numpy as np
import onnx
from playwright.sync_api import expect

from onnxide.display import Image
from tests.rig.models import make_model, node

MARKUP = "<b>bold</b>"
WEIGHT = np.arange(1200, dtype=np.float32).reshape(300, 4) / 1000


def save_with_data_file(folder, weight=WEIGHT):
    nodes = [node("MatMul", [MARKUP, "w"], "p", name=MARKUP), node("Relu", "p", "y", name="relu")]
    feeds = {MARKUP: np.zeros((1, 300), np.float32)}
    model = make_model(nodes, feeds, {"w": weight}, free={MARKUP: ["batch", 300]})
    (folder / "in").mkdir(parents=True)
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="in/net.data")
    return (folder / "net.onnx").read_bytes(), (folder / "in/net.data").read_bytes()


def check_report(person, weight=WEIGHT):
    person.succeeds()
    summary, run, placement, profile, shader, *_ = person.code_cells.all()
    assert person.table(summary)[0] == [MARKUP, "float32", "batch × 300"]
    expect(summary).to_contain_text("MatMul 1")
    expected = np.random.default_rng(0).random((1, 300), np.float32) @ weight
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
    expect(person.page.locator(".error p")).to_contain_text(re.compile("net.data.*Drop it", re.S))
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


def open_model(person, name, nodes, feeds, **options):
    model = nodes if isinstance(nodes, onnx.ModelProto) else make_model(nodes, feeds, **options)
    person.drop({name: model.SerializeToString()})
    expect(person.title).to_have_value(name)
    person.wait_until("Ready")


def feed(person, name, content):
    """Give the model's page a file, and get the outputs of that cell."""
    person.click("Choose a picture, a sound or an .npz")
    person.wait_until("Waiting for you")
    person.drop({name: content})
    person.wait_until("Ready")
    return person.code_cells.nth(5).locator(".outputs")


def test_two_models_of_one_name_each_keep_their_own_weights(person, tmp_path):
    first, second = (save_with_data_file(tmp_path / str(k), WEIGHT * k) for k in (3, 5))
    for name in person.page.locator("#files .name").all_inner_texts():
        person.click(f"Remove {name}")
    for (graph, data), title, k in [(first, "same.onnx", 3), (second, "2/same.onnx", 5)]:
        person.drop({"same.onnx": graph, "net.data": data})
        expect(person.title).to_have_value(title)
        check_report(person, WEIGHT * k)
    person.open("same.onnx")
    person.click("Run all")
    check_report(person, WEIGHT * 3)

    person.click("Remove same.onnx")
    person.click("Run all")
    error = person.page.locator(".error p")
    expect(error).to_contain_text("files/same.onnx is not among your files")
    expect(error).not_to_contain_text("HTTP")


def test_a_dropped_folder_keeps_its_layout(person, tmp_path):
    save_with_data_file(tmp_path / "export")
    devtools = person.page.context.new_cdp_session(person.page)
    data = {"items": [], "files": [str(tmp_path / "export")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data})
    expect(person.title).to_have_value("export/net.onnx")
    check_report(person)


def test_a_model_that_cannot_run_gets_its_cause_and_a_next_step(person):
    feeds = {"x": np.zeros(3, np.float32)}
    custom, newer = (make_model(node("Neg", "x", "y"), feeds) for _ in range(2))
    custom.graph.node[0].op_type, custom.graph.node[0].domain = "Magic", "com.example"
    custom.opset_import.add(domain="com.example", version=1)
    newer.opset_import[0].version = 99
    guessed = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[?, 7] y)'
        "<int64[2] s = {-1, 7}> { y = Reshape(x, s) }"
    )
    error = person.page.locator(".error p")
    for name, model, expected in [
        ("custom.onnx", custom, r"com.example.Magic.*Export the model again without"),
        ("newer.onnx", newer, r"99.*Export the model again with an opset"),
        ("guessed.onnx", guessed, r"Reshape.*These inputs were guessed"),
    ]:
        open_model(person, name, model, feeds)
        expect(error).to_contain_text(re.compile(expected, re.S))
        expect(error).to_be_in_viewport()
    person.drop({"weights.pt": b"PK"})
    expect(person.toasts).to_contain_text("torch.onnx.export")


def test_the_profile_shows_nodes_on_the_cpu(person):
    nodes = [node("Cast", "x", "text", to=8), node("Cast", "text", "y", to=1)]
    open_model(person, "text.onnx", nodes, {"x": np.zeros(3, np.float32)})
    person.succeeds()
    expect(person.code_cells.nth(3)).to_contain_text("ms on the CPU, 2 nodes")


def test_a_picture_and_arrays_are_fed_and_the_saved_plan_runs_as_shown(person, site, tmp_path):
    pool = node("GlobalAveragePool", "x", "y")
    open_model(person, "pool.onnx", pool, {"x": np.zeros((1, 3, 4, 6), np.float32)})
    picture = Image(np.broadcast_to(np.uint8([255, 51, 0]), (20, 20, 3)))._repr_png_()
    assert person.table(feed(person, "colour.png", picture)) == [["1", "0.2", "0"]]
    right, wrong = io.BytesIO(), io.BytesIO()
    np.savez(right, x=np.full((1, 3, 4, 6), 2.0))
    np.savez(wrong, z=np.zeros(1))
    expect(feed(person, "wrong.npz", wrong.getvalue())).to_contain_text("inputs are ['x']")
    assert person.table(feed(person, "right.npz", right.getvalue())) == [["2", "2", "2"]]

    with person.page.expect_download(timeout=person.patience) as download:
        person.click("Save a plan")
    person.succeeds()
    lines = person.code_cells.last.locator(".stream").inner_text()
    script = (
        lines.replace('"onnxide/plan"', f'"{site}plan.mjs"') + "document.title = outputs.y.dims"
    )
    with person.page.context.new_page() as page:
        page.route("**/own/model.plan", lambda route: route.fulfill(path=download.value.path()))
        html = f'<script type="module">{script}</script>'
        page.route("**/own/", lambda route: route.fulfill(content_type="text/html", body=html))
        page.goto(f"{site}own/")
        expect(page).to_have_title("1,3,1,1")


def test_a_sound_is_fed_at_the_models_rate(person):
    nodes = [node("ReduceMean", "x", "mean"), node("Size", "x", "samples")]
    feeds = {"x": np.zeros((1, 9), np.float32)}
    options = {"free": {"x": ["batch", "samples"]}, "outputs": ["mean", "samples"]}
    open_model(person, "sound.onnx", nodes, feeds, **options)
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.full(4000, -16384, np.int16).tobytes())
    (mean,), (samples,) = person.table(feed(person, "hum.wav", sound.getvalue()))
    assert (round(float(mean), 2), samples) == (-0.5, "8000")
    picture = Image([[0]])._repr_png_()
    expect(feed(person, "dot.png", picture)).to_contain_text("no input takes a picture")
