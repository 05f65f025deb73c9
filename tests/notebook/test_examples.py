"""Every example, run from its first cell to its last, with onnxruntime as the oracle."""

import base64
import io
import re
import wave

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from onnxide.display import Image
from onnxide_bench.models.feeds import prompt
from onnxide_build.shell import WEB
from tests.generation.decoders import greedy
from tests.models import tiny
from tests.models.tiny.llama_4bit import HEAD_SIZE, KEY_HEADS
from tests.notebook import stand_ins
from tests.notebook.person import PATIENCE_MILLISECONDS
from tests.notebook.stand_ins import END, START, publish
from tests.ort.hub import listener
from tests.rig.models import oracle

real = pytest.mark.models


@pytest.fixture
def example(regular, request):
    """Opens an example as it came. With a `folder`, its model comes from there."""

    def open_example(title, folder=None):
        is_real = request.node.get_closest_marker("models")
        regular.patience = PATIENCE_MILLISECONDS * (15 if is_real else 1)
        regular.open(title)
        regular.from_menu("Reset example")
        regular.click("Dismiss", regular.page.locator(".toast", has_text=f"{title} was reset").last)
        if folder:
            point_at(regular, folder)
        return regular

    return open_example


def point_at(person, folder):
    cell = person.code_cells.filter(has_text=re.compile(r'FOLDER = "')).first
    person.replace_line(cell, "FOLDER =", f'FOLDER = "{folder}"')


def similarity(model, first, second):
    vectors = []
    for text in (first, second):
        ids = np.array([[START, *stand_ins.encode(text), END]])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = oracle(model, feeds)["last_hidden_state"][0].mean(axis=0)
        vectors.append(vector / np.linalg.norm(vector))
    return vectors[0] @ vectors[1]


def compare_sentences(person, folder):
    cell = person.code_cells.last
    person.replace_line(cell, "FOLDER =", f'FOLDER = "{folder}"')
    person.click("Download MiniLM (90 MB) and compare")
    person.succeeds()
    expect(cell.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "100")
    return person.bars(cell)


def test_the_first_page_paints_at_once_and_compares_sentences_on_request(regular, hub, tmp_path):
    regular.open("A first model")
    regular.succeeds()
    picture = regular.page.get_by_role("img", name="Image, 800 by 160 pixels")
    pixels = picture.evaluate(
        """async (image) => {
            await image.decode();
            const context = new OffscreenCanvas(800, 160).getContext("2d");
            context.drawImage(image, 0, 0);
            return new Uint8Array(context.getImageData(0, 0, 800, 160).data).toBase64();
        }"""
    )
    painted = np.frombuffer(base64.b64decode(pixels), np.uint8).reshape(160, 800, 4)[..., :3]
    random = np.random.default_rng(4)
    w1, w2 = (random.standard_normal(shape, np.float32) for shape in [(2, 8), (8, 1)])
    xy = np.dstack(np.mgrid[-1:1:160j, -5:5:800j])
    expected = 255 * np.sin(np.sin(xy @ w1) @ w2 + [0, 0.4, 0.8]) ** 2
    np.testing.assert_allclose(painted, expected, atol=0.6)
    insight = regular.code_cells.nth(2)
    assert [row[2] for row in regular.table(insight)] == ["gpu"] * 6
    expect(insight.locator(".wgsl").first).to_contain_text("@compute")
    expect(regular.code_cells.last).to_have_attribute("data-state", "idle")

    model = tiny.bert(stand_ins.VOCABULARY)
    scores = compare_sentences(regular, publish(hub, tmp_path, model)[0])
    assert len(scores) == 3
    for text, score in scores.items():
        assert abs(score - similarity(model, "A man is playing a guitar.", text)) < 1e-3


@real
def test_the_first_page_with_minilm(example, hub, tmp_path):
    person = example("A first model")
    person.succeeds()
    scores = compare_sentences(person, publish(hub, tmp_path, "minilm")[0])
    assert max(scores, key=scores.get) == "Someone performs a song."
    assert min(scores, key=scores.get) == "Markets fell today."


def test_search(example, hub, tmp_path):
    model = tiny.bert(stand_ins.VOCABULARY)
    person = example("Sentence search", publish(hub, tmp_path, model)[0])
    person.run_all()
    scores = person.bars(person.code_cells.last)
    assert len(scores) == 5
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    for text, score in scores.items():
        assert abs(score - similarity(model, "How do I make bread?", text)) < 1e-3


@pytest.mark.parametrize("missing", ["tokenizer.json", "onnx/model.onnx"])
def test_a_hub_that_lacks_a_file_leads_to_the_users_own_copy(example, hub, tmp_path, missing):
    folder, _ = publish(hub, tmp_path, tiny.bert(stand_ins.VOCABULARY))
    hub.mounts[f"/{tmp_path.name}/{missing}"] = tmp_path / "absent"
    person = example("Sentence search", folder)
    person.click("Run all")
    error = person.page.locator(".error")
    error.wait_for(timeout=person.patience)
    expect(error).to_contain_text(f"{folder}/{missing}")
    assert error.inner_text().count("add them with the button beside Files") == 1


@real
def test_search_with_minilm(example, hub, tmp_path):
    person = example("Sentence search", publish(hub, tmp_path, "minilm")[0])
    person.run_all()
    assert next(iter(person.bars(person.code_cells.last))).startswith("Knead the dough")


@pytest.mark.parametrize("name", ["tiny", pytest.param("resnet50", marks=real)])
def test_photo(example, hub, tmp_path, name):
    config = {"id2label": {i: f"class {i}" for i in range(1000)}}
    folder, path = publish(hub, tmp_path, tiny.resnet() if name == "tiny" else name, config=config)
    person = example("Classify a photo", folder)
    person.run_all(until="Waiting for you")
    wide = np.random.default_rng(0).integers(0, 256, (14, 20, 3), np.uint8)
    wide = wide.repeat(16, axis=0).repeat(16, axis=1)
    person.drop({"photo.png": Image(wide)._repr_png_()})
    person.succeeds()

    pixels = (wide[:, 48:-48] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    feeds = {"pixel_values": pixels.transpose(2, 0, 1)[None].astype(np.float32)}
    odds = np.exp(oracle(str(path), feeds)["logits"][0].astype(np.float64))
    expected = {f"class {i}": 100 * odds[i] / odds.sum() for i in np.argsort(-odds)[:5]}
    assert person.bars(person.code_cells.nth(2)) == pytest.approx(expected, abs=0.1)
    expect(person.code_cells.last).to_contain_text(re.compile(r"ms on the GPU\s*\d+ dispatches"))


def check_reply(model, history, stream):
    """Each streamed token must be the oracle's choice, or tie with it in float16."""
    reply = stand_ins.encode(re.search(r"(.*)\n\[4 tokens in", stream, re.S)[1])
    assert len(reply) == 4
    tokens = [*history, END, *reply[:-1]]
    feeds = prompt(tokens, 2, KEY_HEADS, HEAD_SIZE, np.float16, positions=False)
    logits = oracle(model, feeds)["logits"][0, -4:]
    np.testing.assert_allclose(logits[range(4), reply], logits.max(axis=1), atol=0.02)
    return reply


def say(person, text):
    person.page.get_by_label("You:").fill(text)
    person.press("Enter")


def test_chat_with_the_users_own_files(example, hub, tmp_path):
    model = tiny.llama_4bit(stand_ins.VOCABULARY)
    publish(hub, tmp_path, model)
    person = example("Chat")
    with person.choosing(*tmp_path.iterdir()):
        person.click("Add files")
    settings = 'FOLDER = "files"\nMODEL = "files/model.onnx"\nMOST_TOKENS = 4'
    person.write(person.code_cells.first, settings)
    person.run_all(until="Waiting for you")
    history = [START, *stand_ins.encode("What is the capital of France?")]
    first = check_reply(model, history, person.code_cells.nth(3).locator(".stream").text_content())

    say(person, "Hi")
    answer = person.code_cells.last.locator(".stream")
    expect(answer).to_contain_text("tokens in", timeout=person.patience)
    history += [START, *first, START, *stand_ins.encode("Hi")]
    check_reply(model, history, answer.text_content().removeprefix("You: Hi\n"))
    say(person, "")
    person.succeeds()


@real
def test_chat_with_smollm2(example, hub, tmp_path):
    folder, _ = publish(hub, tmp_path, "smollm2-4bit", file="model_q4f16.onnx")
    person = example("Chat", folder)
    person.replace_line(person.code_cells.first, "MOST_TOKENS =", "MOST_TOKENS = 8")
    person.run_all(until="Waiting for you")
    expect(person.code_cells.nth(3)).to_contain_text("The capital of France is Paris.")
    say(person, "")
    person.succeeds()


def test_speech(example, hub, tmp_path):
    decoder = tiny.switching_decoder(stand_ins.VOCABULARY, layers=1)
    folder, _ = publish(hub, tmp_path, decoder, file="decoder_model_merged.onnx")
    onnx.save(listener(), tmp_path / "encoder_model.onnx")
    person = example("Speech to text", folder)
    person.replace_line(person.code_cells.first, "MOST_TOKENS =", "MOST_TOKENS = 3")
    person.run_all(until="Waiting for you")
    samples = np.int16(9000 * np.sin(np.arange(8000) ** 1.2 / 20))
    with wave.open(recording := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    person.drop({"chirp.wav": recording.getvalue()})
    person.succeeds()

    names = {"np": np}
    page = (WEB / "notebook/examples/speech.md").read_text(encoding="utf-8")
    exec(re.search(r"RATE, PIECE =.*?(?=```)", page, re.S)[0], names)
    heard = oracle(listener(), {"input_features": names["features"](samples / 32768)})

    def written(prompt, count):
        feeds = tiny.switching_feeds(prompt, layers=1)
        return greedy(decoder, feeds | {"encoder_hidden_states": heard["last_hidden_state"]}, count)

    start, task = map(stand_ins.encode, ("<|startoftranscript|>", "<|transcribe|><|notimestamps|>"))
    expected = written(start + written(start, 1) + task, 3)
    text = person.code_cells.last.locator(".stream").text_content()
    assert stand_ins.encode(text.removesuffix("\n")) == expected


def test_spectrogram(example):
    person = example("Spectrogram")
    person.run_all()
    expect(person.page.locator("audio")).to_have_js_property("duration", 2)
    expect(person.page.get_by_role("img", name="Time across")).to_have_js_property(
        "naturalHeight", 257
    )
    check = person.code_cells.last
    assert float(check.locator(".stream").inner_text().split()[-1]) < 1e-4
    assert {row[2] for row in person.table(check)} == {"gpu"}


def test_tour(example):
    person = example("Bytes, float16, Split-K")
    person.run_all()
    adapter, expanded, padded, strict, split = person.code_cells.all()
    expect(adapter.locator(".outputs")).to_contain_text("maxStorageBuffersPerShaderStage")
    rows = [["1", "2", "3", "4"]] * 2 + [["7"] * 8, ["255"] * 8] + [["10", "20", "30"]] * 3
    assert person.table(expanded) == rows
    bits = [f"{half:016b}" for half in (0x2E66, 0xFBFF, 0x7C00, 0x0001)]
    assert [row[2] for row in person.table(padded)] == bits
    ((_, _, place, reason),) = person.table(strict)
    assert place == "cpu"
    assert "f16" in reason
    two_passes, atomic = person.table(split.locator("table").last)
    assert max(float(two_passes[1]), float(atomic[1])) < 5e-3
    assert two_passes[2] == "True"
