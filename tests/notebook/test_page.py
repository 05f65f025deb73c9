"""The page around the cells: narrow screens, themes, and things that are missing."""

import pytest
from playwright.sync_api import expect

INSECURE = """
    Object.defineProperty(window, "isSecureContext", { value: false });
    delete Navigator.prototype.gpu;
"""


def background(person):
    return person.page.evaluate("getComputedStyle(document.body).backgroundColor")


@pytest.mark.parametrize(
    ("script", "heading", "advice"),
    [
        ("delete Navigator.prototype.gpu", "This browser has no WebGPU", "Chrome, Edge"),
        ("GPU.prototype.requestAdapter = async () => null", "no graphics adapter", "acceleration"),
        (INSECURE, "needs a secure page", "HTTPS"),
    ],
)
def test_without_webgpu_it_says_why_and_what_to_do(newcomer, script, heading, advice):
    person = newcomer()
    person.page.add_init_script(script)
    alert = person.visit("#tour").page.get_by_role("alert")
    expect(alert).to_contain_text(heading)
    expect(alert).to_contain_text(advice)


def test_python_that_cannot_start_is_reported(newcomer):
    person = newcomer()
    person.page.context.route("**/numpy.tgz", lambda route: route.fulfill(status=404))
    alert = person.visit().page.get_by_role("alert")
    expect(alert).to_contain_text("numpy.tgz gave HTTP 404")
    expect(person.page.locator(".cell[aria-busy=true]")).to_have_count(0)


def test_storage_that_fails_is_reported_and_the_file_can_still_be_saved(newcomer):
    person = newcomer()
    person.page.add_init_script(
        "IDBObjectStore.prototype.put = () => { throw new DOMException('the disk is full') }"
    )
    person.visit("#tour").write(person.code_cells.first, "unsaved = 1")
    expect(person.page.get_by_role("alert")).to_contain_text("the disk is full")
    assert person.saved_file()["cells"][1]["source"] == ["unsaved = 1"]


def test_run_all_asks_before_a_large_download(reader):
    dialog, queued = reader.page.get_by_role("dialog"), reader.page.locator("[data-state=queued]")
    reader.open("A first model")
    reader.click("Stop")
    reader.click("Run all")
    expect(dialog).to_contain_text("Download 90 MB?")
    reader.click("Run without it")
    expect(queued).to_have_count(3)
    reader.open("Sentence search")
    for choice, count in [("Cancel", 0), ("Download and run", 4)]:
        reader.click("Run all")
        reader.click(choice)
        expect(dialog).to_have_count(0)
        expect(queued).to_have_count(count)


def test_on_a_phone_nothing_overflows_and_the_drawer_leads_everywhere(newcomer):
    person = newcomer(viewport={"width": 360, "height": 700}).visit("#tour")
    expect(person.page.get_by_role("navigation")).to_be_hidden()
    person.click("Notebooks and files")
    person.open("Chat")
    expect(person.page.get_by_role("navigation")).to_be_hidden()
    assert person.page.evaluate("document.documentElement.scrollWidth") == 360
    for name in ("Run all", "Restart", "More"):
        expect(person.page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)


def test_the_theme_follows_the_system_until_it_is_switched(newcomer):
    person = newcomer(color_scheme="dark").visit("#tour")
    dark = background(person)
    person.from_menu("Switch light and dark")
    person.page.reload()
    person.cells.first.wait_for()
    assert background(person) == "rgb(255, 255, 255)" != dark
    person.page.locator("#gpu").click()
    expect(person.page.get_by_role("dialog")).to_contain_text("Largest buffer")
