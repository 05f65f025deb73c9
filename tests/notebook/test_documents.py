"""Keeping, opening and saving notebooks."""

import json

import pytest
from playwright.sync_api import expect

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


def ipynb(*cells, **metadata):
    return {"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": list(cells)}


def code(source, *outputs):
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1}
    return {**cell, "source": source, "outputs": list(outputs)}


def shown(mime_type, content):
    return {"output_type": "display_data", "metadata": {}, "data": {mime_type: content}}


def test_work_survives_a_reload(person):
    person.title.fill("My work")
    person.drop({"kept.txt": b"abc"})
    person.run("print('printed')")
    person.write(person.cells.last, "half = 'typed'")
    person.page.reload()
    expect(person.title).to_have_value("My work")
    expect(person.cells.first.locator(".outputs")).to_have_text("printed")
    assert person.source(person.cells.last) == "half = 'typed'"
    expect(person.page.get_by_role("navigation")).to_contain_text("kept.txt")


def test_an_edited_example_is_kept_until_it_is_reset(person):
    person.open("Chat")
    original = person.source(person.code_cells.first)
    person.write(person.code_cells.first, "mine = 1")
    person.page.reload()
    expect(person.code_cells.first).to_contain_text("mine = 1")
    person.from_menu("Reset example")
    expect(person.code_cells.first).not_to_contain_text("mine = 1")
    assert person.source(person.code_cells.first) == original


def test_a_deleted_notebook_can_be_brought_back(person):
    person.title.fill("Regret")
    person.write(person.cells.first, "precious = 1")
    person.from_menu("Delete notebook")
    expect(person.page.get_by_role("link", name="Regret")).to_have_count(0)
    person.click("Undo")
    expect(person.title).to_have_value("Regret")
    assert person.source(person.cells.first) == "precious = 1"


def test_a_second_tab_never_overwrites_the_first(person):
    person.title.fill("Shared")
    other = type(person)(person.page.context.new_page(), person.page.url).visit()
    other.write(other.cells.first, "second = 2")
    person.write(person.cells.first, "first = 1")
    expect(person.title).to_have_value("Shared (copy)")
    other.page.reload()
    expect(other.cells.first).to_contain_text("second = 2")
    other.open("Shared (copy)")
    assert other.source(other.cells.first) == "first = 1"
    other.page.close()


def test_storage_of_version_1_opens_and_a_later_version_is_left_alone(person):
    first = {"version": 1, "revision": 3, "updated": 1, "ipynb": ipynb(code("a = 1"), title="Old")}
    later = {"version": 2, "updated": 2, "anything": "else"}
    person.page.evaluate(STORE, {"old": first, "later": later})
    person.visit("#old")
    expect(person.title).to_have_value("Old")
    assert person.source(person.cells.first) == "a = 1"
    person.visit("#later")
    expect(person.toasts).to_contain_text("a newer version of this page saved it")
    assert later in person.page.evaluate(STORE, {})


def test_a_jupyter_file_opens_and_saves_with_nothing_lost(person, tmp_path):
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": "one\ntwo\n"},
        {"output_type": "error", "ename": "E", "evalue": "v", "traceback": ["\x1b[31mred\x1b[0m"]},
        shown("application/x-unknown+json", {"a": [1]}),
    ]
    original = ipynb(
        {"cell_type": "markdown", "metadata": {"tags": ["intro"]}, "source": ["# Héllo\n", "*x*"]},
        code(["a = 1\n", "a"], *outputs),
        {"cell_type": "raw", "metadata": {}, "source": ["raw"]},
        authors=[{"name": "kept"}],
    )
    path = tmp_path / "From Jupyter.ipynb"
    path.write_text(json.dumps(original))
    with person.choosing(path):
        person.from_menu("Open .ipynb")
    expect(person.title).to_have_value("From Jupyter")
    expect(person.page.get_by_role("heading", name="Héllo")).to_be_visible()
    expect(person.page.locator(".error pre")).to_have_text("red")
    expect(person.code_cells.first).to_have_attribute("data-state", "idle")

    saved = person.saved_file()
    assert (saved["nbformat"], saved["nbformat_minor"]) == (4, 5)
    assert saved["metadata"]["authors"] == [{"name": "kept"}]
    assert len({cell.pop("id") for cell in saved["cells"]}) == 3
    assert saved["cells"] == original["cells"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("{", "not valid JSON"),
        ("null", "not a Jupyter notebook"),
        ('{"nbformat": 3, "worksheets": []}', "notebook format 3"),
    ],
)
def test_a_file_that_is_no_notebook_says_why(person, content, reason):
    person.drop({"bad.ipynb": content.encode()})
    expect(person.toasts).to_contain_text(reason)


def test_fields_of_the_wrong_type_do_no_harm(person):
    odd = ipynb(None, code(7, None, {"output_type": "error"}, shown("image/png", {})), title="Odd")
    person.drop({"odd.ipynb": json.dumps(odd).encode()})
    expect(person.title).to_have_value("Odd")
    expect(person.cells).to_have_count(2)


def test_html_in_an_opened_notebook_is_sanitised(person, hub):
    script = "document.title = 'ran'"
    html = (
        f'<p>harmless</p><script>{script}</script><img src="{hub.url}/a" onerror="{script}">'
        f'<a href="javascript:{script}">link</a><iframe src="{hub.url}/b"></iframe>'
        f'<form action="{hub.url}/c"><input></form><svg onload="{script}"></svg>'
        f'<style>@import "{hub.url}/d"; #toolbar, body {{ display: none }}</style>'
        f'<div style="position: fixed; inset: 0; z-index: 99; background: url({hub.url}/e)"></div>'
    )
    title = f"<img src=x onerror={script}>"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg"><script>{script}</script></svg>'
    stream = {"output_type": "stream", "name": "stdout", "text": title}
    notebook = ipynb(
        {"cell_type": "markdown", "source": f"![remote]({hub.url}/f)\n\n{html}"},
        code("", shown("text/html", html), shown("image/svg+xml", svg), stream),
        title=title,
    )
    person.drop({"untrusted.ipynb": json.dumps(notebook).encode()})
    expect(person.page.get_by_text("harmless")).to_have_count(2)
    expect(person.page.locator(".stream")).to_have_text(title)
    active = "script, iframe, form, input, [onerror], [onload], [href^=javascript], [src^=http]"
    expect(person.cells.locator(active)).to_have_count(0)
    expect(person.page.get_by_role("link", name="remote")).to_be_visible()
    person.open(title)  # The click would miss if the output could cover the page.
    assert person.page.title() == f"{title} · onnxide"
    assert hub.requested == []
