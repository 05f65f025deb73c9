"""Opening and saving Jupyter's files, and how their text and stored outputs look."""

import base64
import io
import json

import matplotlib.image
import numpy as np
from playwright.sync_api import expect

from onnxide.display import Image
from tests.notebook.person import code, ipynb, markdown, shown


def test_a_jupyter_file_opens_and_saves_with_nothing_lost(reader, tmp_path):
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
    with reader.choosing(path):
        reader.from_menu("Open .ipynb")
    expect(reader.title).to_have_value("From Jupyter")
    expect(reader.page.get_by_role("heading", name="Héllo")).to_be_visible()
    expect(reader.page.locator(".error pre")).to_have_text("red")
    expect(reader.code_cells.first).to_have_attribute("data-state", "idle")

    saved = reader.saved_file()
    assert (saved["nbformat"], saved["nbformat_minor"]) == (4, 5)
    assert saved["metadata"]["authors"] == [{"name": "kept"}]
    assert len({cell.pop("id") for cell in saved["cells"]}) == 3
    assert saved["cells"] == original["cells"]


def test_a_file_that_is_no_notebook_says_why(reader):
    for content, reason in [
        (b"{", "not valid JSON"),
        (json.dumps(ipynb({"cell_type": "Code"})).encode(), 'a cell has the type "Code"'),
        (b"null", "not a Jupyter notebook"),
        (b'{"nbformat": 3, "worksheets": []}', "notebook format 3"),
        (json.dumps(ipynb(code("'é'")), ensure_ascii=False).encode("cp1252"), "not UTF-8"),
    ]:
        reader.drop({"bad.ipynb": content})
        expect(reader.toasts).to_contain_text(reason)


def test_fields_of_the_wrong_type_do_no_harm(reader):
    odd = ipynb(None, code(7, None, {"output_type": "error"}, shown("image/png", {})), title=7)
    reader.drop({"odd.ipynb": json.dumps(odd).encode()})
    expect(reader.title).to_have_value("odd")
    assert len(reader.saved_file()["cells"]) == 2


def test_html_in_an_opened_notebook_is_sanitised(reader, hub):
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
    )
    reader.drop({f"{title}.ipynb": json.dumps(notebook).encode()})
    expect(reader.page.get_by_text("harmless")).to_have_count(2)
    expect(reader.page.locator(".stream")).to_have_text(title)
    active = "script, iframe, form, input, [onerror], [onload], [href^=javascript], [src^=http]"
    expect(reader.cells.locator(active)).to_have_count(0)
    expect(reader.page.get_by_role("link", name="remote")).to_be_visible()
    reader.open(title)  # The click would miss if the output could cover the page.
    assert reader.page.title() == f"{title} · onnxide"
    assert hub.requested == []


def test_a_renamed_file_shows_its_new_name_and_keeps_its_authors_title(reader):
    original = ipynb(code("a = 1\r\nb = 2"), title="On Numbers", kernelspec={"name": "mine"})
    windows = json.dumps(original, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    reader.drop({"Renamed.ipynb": windows})
    expect(reader.title).to_have_value("Renamed")
    assert reader.sources() == ["a = 1\nb = 2"]
    reader.page.reload()
    expect(reader.title).to_have_value("Renamed")
    assert reader.saved_file()["metadata"]["title"] == "On Numbers"


def test_formulas_become_mathml_and_other_dollars_stay(reader):
    formulas, dollars, output = reader.open_cells(
        "Formulas",
        markdown(
            "Let $a_1 * b_1$ be $ c_2 * d $.\n$$\nx\n=\n\\frac{1}{2}\n$$\n"
            "\\begin{align} p &= q \\\\ r &< s \\end{align}\n\n$\\nonsense$"
        ),
        markdown(
            "$5 or $10, \\$x\\$, `$a$` and [b](http://b.test/$a$)\n\n    $c$\n\n```\n$d$\n```"
        ),
        code("", shown("text/latex", "$\\sqrt{2}$")),
    )
    expect(formulas.locator("math")).to_have_count(4)
    expect(formulas.locator("math[display=block]")).to_have_count(2)
    expect(formulas.locator("msub")).to_have_text(["a1", "b1", "c2"])
    expect(formulas.locator("mfrac")).to_have_text("12")
    expect(formulas.locator("mtr")).to_have_text(["p=q", "r<s"])
    expect(formulas.locator("em, h1")).to_have_count(0)
    expect(formulas.locator(".unread")).to_have_text("$\\nonsense$")
    expect(dollars.locator(".prose")).to_have_text("$5 or $10, $x$, $a$ and b $c$ $d$")
    expect(dollars.get_by_role("link")).to_have_attribute("href", "http://b.test/$a$")
    expect(output.locator("msqrt")).to_have_text("2")


def test_links_lead_to_headings_and_anchors(reader):
    links = "[1](#2.-Größe-(cm)) [2](#2-größe-cm) [3](#mark) [4](#absent) [5](#chat)"
    gap = code("\n" * 80)
    target = markdown('## 2. Größe (cm)\n<a name="mark"></a>')
    reader.open_cells("Contents", markdown(links), gap, target, gap)
    address, heading = reader.page.url, reader.page.get_by_role("heading", name="Größe")
    for name in "123":
        reader.page.get_by_role("link", name=name, exact=True).click()
        expect(reader.cells.nth(2)).to_be_in_viewport()
        assert heading.bounding_box()["y"] < 200
    reader.page.get_by_role("link", name="4", exact=True).click()
    expect(reader.toasts).to_have_text('This notebook has no heading "absent".')
    assert reader.page.url == address
    reader.page.get_by_role("link", name="5", exact=True).click()
    expect(reader.title).to_have_value("Chat")


def test_stored_pictures_and_tables_are_legible_in_the_dark_and_tiny_ones_grow(reader):
    ink = np.zeros((8, 8, 4), np.uint8)
    ink[3:5, :, 3] = 255  # A black line on nothing, as matplotlib's axes are.
    cells = reader.open_cells(
        "Dark",
        code("", shown("image/png", base64.b64encode(Image(ink)._repr_png_()).decode())),
        code("", shown("text/html", '<table class="dataframe"><tr><td>█████</table>')),
        code("", shown("text/html", "<style>td {background-color: #ffe}</style><table><td>█████")),
        code("", shown("text/html", '<table><tr><td style="color: black">█████</table>')),
    )
    reader.page.emulate_media(color_scheme="dark")
    for cell in cells:
        picture = matplotlib.image.imread(
            io.BytesIO(cell.locator(".outputs").locator("img, td").screenshot())
        )
        assert np.ptp(picture[2:-2, 2:-2, :3].mean(axis=2)) > 0.7
    assert cells[0].locator(".outputs img").bounding_box()["width"] == 128
