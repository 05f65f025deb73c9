"""Work is kept: across reloads, tabs, mistakes, a full disk and releases."""

import json
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests.notebook.person import code, ipynb, markdown

STORE = """async (entries) => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = resolve));
    const opening = indexedDB.open("onnxide-notebooks");
    await done(opening);
    const store = opening.result.transaction("notebooks", "readwrite").objectStore("notebooks");
    for (const [id, entry] of Object.entries(entries)) store.put(entry, id);
    const all = store.getAll();
    await done(all);
    return all.result;
}"""


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text}


def stored(person, text):
    """Wait until the store holds `text`."""
    for _ in range(200):
        if text in json.dumps(person.page.evaluate(STORE, {})):
            return
        person.page.wait_for_timeout(50)
    raise AssertionError(f"{text} was never stored")


def deaf_tab(person):
    """A second tab that hears nothing of the first, as when the browser has frozen it."""
    other = person.second_tab()
    other.page.add_init_script("BroadcastChannel.prototype.addEventListener = () => {}")
    return other.visit()


def test_work_survives_a_reload_and_outputs_survive_a_second_tab(person):
    person.title.fill("My work")
    person.drop({"kept.txt": b"abc"})
    person.run("a = 1")
    stored(person, "a = 1")
    person.page.context.route("**/notebook/worker.js", lambda route: route.abort())
    live, deaf = person.second_tab().visit(), deaf_tab(person)

    person.run("print(6 * 7)")
    expect(live.cells.nth(1).locator(".outputs")).to_have_text("42")
    deaf.write(deaf.cells.first, "a = 2")
    expect(deaf.cells.nth(1).locator(".outputs")).to_have_text("42")
    expect(person.cells.first).to_contain_text("a = 2")
    person.write(person.cells.last, "half = 'typed'")
    stored(person, "typed")

    person.page.reload()
    expect(person.title).to_have_value("My work")
    expect(person.cells.nth(1).locator(".outputs")).to_have_text("42")
    assert person.sources() == ["a = 2", "print(6 * 7)", "half = 'typed'"]
    expect(person.page.get_by_role("navigation")).to_contain_text("kept.txt")
    expect(person.page.get_by_role("navigation")).not_to_contain_text("(copy)")


def test_edits_of_one_cell_in_two_tabs_are_both_kept(reader):
    reader.open_cells("Shared", "start = 0")
    stored(reader, "start = 0")
    other = deaf_tab(reader)
    reader.write(reader.cells.first, "first = 1")
    stored(reader, "first = 1")
    other.write(other.cells.first, "second = 2")
    expect(other.title).to_have_value("Shared (copy)")
    assert reader.sources() == ["first = 1"]
    reader.open("Shared (copy)")
    assert reader.sources() == ["second = 2"]


def test_an_edited_example_is_kept_until_it_is_reset(reader):
    reader.open("Chat")
    original = reader.source(reader.code_cells.first)
    reader.write(reader.code_cells.first, "mine = 1")
    stored(reader, "mine = 1")
    reader.page.reload()
    expect(reader.code_cells.first).to_contain_text("mine = 1")
    reader.from_menu("Reset example")
    expect(reader.code_cells.first).not_to_contain_text("mine = 1")
    assert reader.source(reader.code_cells.first) == original
    reader.click("Keep my version")
    expect(reader.code_cells.first).to_contain_text("mine = 1")


def test_a_deleted_notebook_can_be_brought_back_at_once_or_later(reader):
    reader.open_cells("Regret", code("precious = 1", printed("result")))
    link = reader.page.get_by_role("link", name="Regret")
    reader.from_menu("Delete notebook")
    expect(link).to_have_count(0)
    reader.click("Undo")
    expect(link).to_have_count(1)
    reader.from_menu("Delete notebook")
    expect(reader.title).to_have_value("A first model")
    reader.page.reload()
    reader.page.get_by_text("Deleted notebooks").click()
    reader.click("Restore Regret")
    expect(link).to_have_count(1)
    assert reader.sources() == ["precious = 1"]
    expect(reader.cells.locator(".outputs")).to_have_text("result")
    reader.from_menu("Delete notebook")
    reader.click("Delete Regret for good")
    expect(reader.toasts).to_contain_text("gone for good")
    assert "precious" not in json.dumps(reader.page.evaluate(STORE, {}))


def test_every_change_to_cells_is_undone_and_redone(reader):
    reader.open_cells("Undo", code("a", printed("A")), code("b", printed("B")), markdown("c"))

    def state():
        return reader.cells.evaluate_all(
            """(cells) => cells.map((cell) => [cell.ariaLabel,
                cell.querySelector(".cm-content, .prose").innerText.trim(),
                cell.querySelector(".outputs")?.innerText])"""
        )

    states = [state()]
    reader.cells.first.focus()
    for keys in (["Alt+ArrowDown"], ["m"], ["b"], ["j", "y"], ["d", "d"], None):
        reader.press(*keys) if keys else reader.from_menu("Clear outputs")
        assert state() not in states
        states.append(state())
    reader.cells.first.focus()
    for expected in states[-2::-1]:
        reader.press("z")
        assert state() == expected
    for expected in states[1:]:
        reader.from_menu("Redo")
        assert state() == expected


def test_a_cell_turned_into_text_gets_its_outputs_back_but_a_file_has_none(reader):
    reader.open_cells("Turned", code("a", printed("precious")))
    reader.cells.first.focus()
    reader.press("m")
    stored(reader, '"markdown"')
    reader.page.reload()
    expect(reader.title).to_have_value("Turned")
    assert "precious" not in json.dumps(reader.saved_file())
    reader.cells.first.focus()
    reader.press("y")
    expect(reader.cells.locator(".outputs")).to_have_text("precious")


def test_a_full_quota_shows_from_anywhere_and_saving_resumes(reader, site):
    page = reader.page
    devtools = page.context.new_cdp_session(page)
    origin = "/".join(site.split("/")[:3])
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": origin, "quotaSize": 1_000_000})
    page.evaluate("() => { navigator.storage.persist = async () => (window.asked = true) }")
    noise = np.random.default_rng(0).bytes(1_200_000).hex()
    reader.open_cells("Large", code("\n" * 90, printed(noise)), "last = 1")
    reader.write(reader.cells.last, "last = 2")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("storage is full")
    expect(alert).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") > 1000
    assert page.evaluate("window.asked")
    with page.expect_download() as download:
        reader.click("Save a copy")
    assert "last = 2" in download.value.path().read_text()
    reader.drop({"large.bin": noise.encode()})
    expect(reader.toasts).to_contain_text("could not keep large.bin")

    reader.from_menu("Clear outputs")
    expect(alert).to_have_count(0)
    page.reload()
    expect(reader.cells.last).to_contain_text("last = 2")


def test_the_first_releases_store_opens_whole_and_a_later_version_is_left_alone(reader):
    """The entries are what version 0.1.0 of the page wrote."""
    entries = json.loads(Path(__file__).with_name("store-version-1.json").read_text("utf-8"))
    later = {"version": 2, "updated": 2, "anything": "else", "ipynb": ipynb(title="Later")}
    reader.page.evaluate(STORE, entries | {"later": later})
    reader.page.reload()
    for entry in entries.values():
        reader.open(entry["ipynb"]["metadata"]["title"])
        assert reader.saved_file()["cells"] == entry["ipynb"]["cells"]
    reader.visit("#later")
    expect(reader.toasts).to_contain_text("a newer version of this page saved it")
    assert later in reader.page.evaluate(STORE, {})
