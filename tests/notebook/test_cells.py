"""Writing and running cells."""

import io
import re
import wave

import numpy as np
from playwright.sync_api import expect

from onnxide.display import Image


def test_shift_enter_runs_a_cell_and_the_next_sees_its_variables(person):
    expect(person.run("import asyncio\nx = await asyncio.sleep(0, 6)")).to_be_empty()
    expect(person.cells.last.get_by_role("textbox")).to_be_focused()
    expect(person.run("x * 7")).to_have_text("42")
    expect(person.run("x;")).to_be_empty()


def test_each_notebook_has_its_own_variables(person):
    person.run("secret = 1")
    person.new_notebook()
    expect(person.run("secret")).to_contain_text("NameError")


def test_a_busy_loop_streams_leaves_the_page_alive_and_stops_with_variables_kept(person):
    cell = person.start("kept = 5\nprint('begun')\nwhile True: pass")
    expect(cell.locator(".outputs")).to_have_text("begun")
    person.write(person.cells.last, "kept")
    person.click("Stop")
    expect(cell.locator(".error")).to_contain_text("Stopped")
    expect(person.run("kept")).to_have_text("5")


def test_stop_ends_every_kind_of_wait_and_drops_the_queue(person):
    for wait in ("await asyncio.sleep(999)", "time.sleep(999)", "input()"):
        cell = person.start(f"import asyncio, time\nprint('begun')\n{wait}")
        queued = person.start("print('too late')")
        expect(cell.locator(".outputs")).to_have_text("begun")
        person.click("Stop")
        expect(cell.locator(".error")).to_contain_text("Stopped")
        expect(queued).to_have_attribute("data-state", "idle")
        expect(queued.locator(".outputs")).to_be_empty()


def test_a_flood_of_output_keeps_its_end(person):
    outputs = person.run("for i in range(10_000): print('line', i)\nprint('10%\\r100%')")
    text = outputs.inner_text()
    assert text.startswith("[Earlier output was dropped]")
    assert text.endswith("line 9999\n100%\n")
    assert len(text.splitlines()) <= 1001


def test_a_traceback_shows_the_users_lines_and_none_of_the_kernels(person):
    person.run("def half(n):\n    return n / 0")
    outputs = person.run("half(3)")
    expect(outputs.locator("p")).to_have_text("ZeroDivisionError division by zero")
    trace = outputs.locator("pre").inner_text()
    assert re.findall(r'File "<cell \d+>", line (\d)', trace) == ["1", "2"]
    assert trace.count("File") == 2
    assert "return n / 0" in trace
    expect(person.run("1 +* 2")).to_contain_text(re.compile(r"SyntaxError.*1 \+\* 2", re.S))
    expect(person.run("raise SystemExit(3)")).to_contain_text("SystemExit")
    expect(person.run("half")).to_contain_text("function half")


def test_rich_output_follows_jupyters_convention(person):
    outputs = person.run(
        "import numpy as np\n"
        "from onnxide.display import Progress\n"
        "class Bold:\n"
        "    def _repr_html_(self): return '<b>bold</b>'\n"
        "class Heading:\n"
        "    def _repr_markdown_(self): return '## heading'\n"
        "display(Bold(), Heading(), '<i>plain</i>')\n"
        "bar = Progress('Copying')\n"
        "bar(2_000_000, 8_000_000)\n"
        "np.arange(6).reshape(2, 3)"
    )
    expect(outputs.locator("b")).to_have_text("bold")
    expect(outputs.get_by_role("heading")).to_have_text("heading")
    expect(outputs).to_contain_text("'<i>plain</i>'")
    expect(outputs.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "25")
    assert person.table(outputs) == [["0", "1", "2"], ["3", "4", "5"]]
    person.run("bar(8_000_000, 8_000_000)")
    expect(outputs.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "100")


def test_dropped_images_and_sounds_arrive_as_arrays(person):
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 10
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.tile(np.int16([16384, 0]), 4000).tobytes())
    person.drop({"a.png": Image(pixels)._repr_png_(), "a.wav": sound.getvalue()})
    image = person.run(
        "import notebook\nprint((await notebook.read_image('files/a.png')).tolist())"
    )
    expect(image).to_have_text(str(pixels.tolist()))
    audio = person.run("a = await notebook.read_audio('files/a.wav')\nf'{a.size} {a[999]:.2f}'")
    expect(audio).to_have_text("'8000 0.25'")
    wrong = person.run("await notebook.read_image('files/a.wav')")
    expect(wrong).to_contain_text("LoadError files/a.wav is not an image")
    with person.page.expect_download() as download:
        person.run("await notebook.download('files/a.wav')")
    assert download.value.path().read_bytes() == sound.getvalue()
    person.click("Remove a.png")
    expect(person.toasts).to_contain_text("Removed")
    expect(person.run("import os\nos.listdir('files')")).to_have_text("['a.wav']")


def test_the_keyboard_alone_edits_a_notebook(person):
    type_text = person.page.keyboard.type
    type_text("value = 21")
    person.press("Control+Enter", "Escape", "a", "m", "Enter")
    type_text("# Notes")
    person.press("Shift+Enter")
    expect(person.page.get_by_role("heading", name="Notes")).to_be_visible()
    person.wait_until("Ready")
    person.press("b", "Enter")
    type_text("value.bit_l")
    person.press("Tab")
    expect(person.page.get_by_role("option")).to_have_text("bit_length")
    person.page.wait_for_timeout(150)  # CodeMirror ignores a key that races the list's opening.
    person.press("Tab")
    type_text("()")
    person.press("Control+Enter")
    expect(person.cells.last.locator(".outputs")).to_have_text("5")
    person.press("Escape", "Alt+ArrowUp")
    assert person.source(person.cells.nth(1)) == "value.bit_length()"
    person.press("d", "d")
    expect(person.cells).to_have_count(2)
    person.press("z")
    expect(person.cells.nth(1).locator(".outputs")).to_have_text("5")
    person.press("Tab", "Tab")
    expect(person.cells.nth(1).get_by_role("button", name="Add a cell below")).to_be_focused()
    person.press("?")
    expect(person.page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    person.press("Escape")


def test_restart_ends_a_cell_that_will_not_stop_and_keeps_the_files(person):
    person.drop({"note.txt": b"still here"})
    cell = person.start("gone = 1\nprint('begun')\nsum(iter(int, 1))")
    expect(cell.locator(".outputs")).to_have_text("begun")
    person.click("Restart")
    outputs = person.run("'gone' in dir(), open('files/note.txt').read()")
    expect(outputs).to_have_text("(False, 'still here')")
