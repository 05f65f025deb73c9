"""Writing and running cells."""

import io
import re
import wave

import matplotlib.image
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
        assert cell.locator(".outputs").inner_text().count("File ") == 1
        expect(cell.locator(".outputs > *")).to_have_count(2)
        expect(queued).to_have_attribute("data-state", "idle")
        expect(queued.locator(".outputs")).to_be_empty()


def test_the_text_on_screen_runs_when_a_queued_or_running_cell_is_edited(person):
    running, queued, last = person.open_cells(
        "Edited", "print('old')\nwhile True: pass", "print('old')", "print(x + 1)"
    )
    person.click("Run all")
    expect(running.locator(".outputs")).to_have_text("old", timeout=person.patience)
    for cell, text in [(queued, "x *= 2\nprint(x)"), (running, "x = 3\nprint(x)")]:
        person.write(cell, text)
        person.press("Control+Enter")
    expect(last.locator(".outputs")).to_have_text("7")
    expect(person.cells.locator(".outputs")).to_have_text(["3", "6", "7"])


def test_run_all_twice_keeps_the_order(person):
    first = "log = globals().get('log', '') + 'a'"
    cells = person.open_cells("Twice", first, "log += input()", "log += 'c'\nprint(log)")
    person.run_all(until="Waiting for you")
    person.click("Run all")
    for answer in "bB":
        cells[1].get_by_label("Input").fill(answer)
        person.press("Enter")
        expect(cells[2].locator(".outputs")).to_contain_text(f"a{answer}c")
    expect(cells[2].locator(".outputs")).to_have_text("abcaBc")


def test_run_all_shows_the_cell_that_failed(person):
    cells = person.open_cells("Failing", "pass" + "\n" * 90, "#\n" * 60 + "1 / 0", "print(1)")
    person.click("Run all")
    cells[1].locator(".error").wait_for(timeout=person.patience)
    expect(cells[1].locator(".error")).to_be_in_viewport()
    expect(cells[2]).to_have_attribute("data-state", "idle")


def test_output_questions_and_stop_stay_in_their_notebook(person):
    ticking, asking = person.open_cells(
        "One",
        "import asyncio, builtins, pickle\nbuiltins.go = asyncio.Event()\nclass Mine: pass\n"
        "async def later():\n    await go.wait()\n    print('from one')\n"
        "task = asyncio.ensure_future(later())",
        "input('Name?')\nprint(type(pickle.loads(pickle.dumps(Mine()))).__name__)",
    )
    person.run_all(until="Waiting for you")
    person.new_notebook()
    expect(person.page.get_by_role("button", name="Stop", exact=True)).to_be_disabled()
    cell = person.start(
        "import asyncio\ngo.set()\nawait asyncio.sleep(0.1)\nprint('two')\nwhile True: pass"
    )
    expect(cell.locator(".outputs")).to_have_text("two")
    person.click("Stop")
    expect(cell.locator(".error")).to_contain_text("Stopped")
    person.open("One")
    expect(ticking.locator(".outputs")).to_have_text("from one")
    asking.get_by_label("Name?").fill("Ada")
    person.press("Enter")
    expect(asking.locator(".outputs")).to_have_text("Name? Ada Mine")


def test_download_writes_what_the_name_says_or_refuses(person):
    person.run("import notebook, numpy as np")
    for call, expected in [
        ("'a.json', {'k': np.int64([1]), 'é': None}", '{"k": [1], "é": null}\n'.encode()),
        ("'a.bin', bytearray(b'ab')", b"ab"),
        ("'a.npy', np.uint8([7])", b"\n\x07"),
    ]:
        with person.page.expect_download() as download:
            person.run(f"await notebook.download({call})")
        assert download.value.path().read_bytes().endswith(expected)
    expect(person.run("await notebook.download('a.csv', [1])")).to_contain_text("InputError")


def test_charts_show_their_digits_and_a_single_peak(person):
    outputs = person.run(
        "import numpy as np\nfrom onnxide.display import *\n"
        "wide = np.zeros((3, 5000))\nwide[1, 4001] = 19999.99\n"
        "display(Table({'price': [19999.99]}), Bars('ab', [-1, 3]), Heatmap(wide))"
    )
    assert person.table(outputs) == [["19999.99"]]
    expect(outputs.locator(".legend")).to_have_text("0 19999.99")
    below, above = (bar.bounding_box() for bar in outputs.locator(".track i").all())
    assert abs(below["x"] + below["width"] - above["x"]) < 1
    assert abs(3 * below["width"] - above["width"]) < 2
    seen = matplotlib.image.imread(io.BytesIO(outputs.locator(".heatmap").screenshot()))
    assert seen[10:-10, 10:-10, 0].max() > 0.9


def test_a_file_that_changes_on_disk_stays_as_it_was_until_it_is_replaced(person, tmp_path):
    path = tmp_path / "data.txt"
    path.write_text("first")
    with person.choosing(path):
        person.click("Add files")
    expect(person.page.get_by_role("navigation")).to_contain_text("data.txt")
    path.write_text("the second")
    read = "print(open('files/data.txt').read())"
    expect(person.run(read)).to_have_text("first")
    expect(person.run("open('data.txt')")).to_contain_text('dropped is "files/data.txt"')
    for choice, expected in [("Keep both", "first"), ("Replace", "the second")]:
        with person.choosing(path):
            person.click("Add files")
        person.click(choice)
        expect(person.run(read)).to_have_text(expected)
    path.unlink()
    expect(person.run(read.replace("files", "files/2"))).to_have_text("the second")
    for name in ("data.txt", "2/data.txt"):
        person.click(f"Remove {name}")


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
    expect(person.toasts).to_contain_text("Removed files/a.png")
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
