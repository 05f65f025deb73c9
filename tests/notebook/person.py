"""Someone at the notebook: all that they do goes through clicks, keys and drops."""

import base64
import json
import mimetypes
import re
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect

PATIENCE_MILLISECONDS = 300_000


def ipynb(*cells, **metadata):
    return {"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": list(cells)}


def code(source, *outputs):
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1}
    return {**cell, "source": source, "outputs": list(outputs)}


def markdown(source):
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def shown(mime_type, content):
    return {"output_type": "display_data", "metadata": {}, "data": {mime_type: content}}


class Person:
    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.patience = PATIENCE_MILLISECONDS
        self.cells = page.locator(".cell")
        self.code_cells = page.get_by_role("group", name="Code cell")
        self.status = page.get_by_role("status")
        self.title = page.get_by_label("Notebook title")
        self.toasts = page.locator("#toasts")

    def visit(self, fragment=""):
        self.page.goto(self.url + fragment)
        self.cells.first.wait_for()
        return self

    def click(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def from_menu(self, name):
        self.click("More")
        self.click(name)

    def open(self, title):
        self.page.get_by_role("navigation").get_by_role("link", name=title, exact=True).click()
        expect(self.title).to_have_value(title)

    def new_notebook(self):
        self.click("New notebook")
        expect(self.cells).to_have_count(1)

    def second_tab(self):
        return Person(self.page.context.new_page(), self.page.url)

    def open_cells(self, name, *cells):
        """Drop a notebook of these cells. A string is a code cell."""
        cells = [code(cell) if isinstance(cell, str) else cell for cell in cells]
        self.drop({f"{name}.ipynb": json.dumps(ipynb(*cells)).encode()})
        expect(self.title).to_have_value(name)
        return self.cells.all()

    def sources(self):
        return [self.source(cell) for cell in self.cells.all()]

    def source(self, cell):
        return "\n".join(cell.locator(".cm-line:not(:has(.cm-placeholder))").all_text_contents())

    def write(self, cell, text):
        cell.get_by_role("textbox").first.click()
        self.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def replace_line(self, cell, beginning, text):
        cell.scroll_into_view_if_needed()
        cell.locator(".cm-line", has_text=re.compile(f"^{re.escape(beginning)}")).click()
        self.press("End", "Shift+Home")
        self.page.keyboard.insert_text(text)

    def start(self, code):
        """Write in the last cell and press Shift+Enter. Gives that cell."""
        cell = self.cells.nth(self.cells.count() - 1)
        self.write(cell, code)
        self.press("Shift+Enter")
        expect(self.status).not_to_have_text("Starting Python", timeout=self.patience)
        return cell

    def run(self, code):
        """Run `code` to its end, and give its outputs."""
        cell = self.start(code)
        self.wait_until("Ready")
        return cell.locator(".outputs")

    def run_all(self, until="Ready"):
        self.click("Run all")
        self.succeeds(until)

    def wait_until(self, status):
        expect(self.status).to_have_text(status, timeout=self.patience)

    def succeeds(self, until="Ready"):
        self.wait_until(re.compile(f"{until}|Ready|Python stopped"))
        problems = self.page.locator(".error, .banner").all_inner_texts()
        assert not problems, "\n".join(problems)
        expect(self.status).to_have_text(until)

    def drop(self, files):
        """Drop `{name: bytes}` on the page."""
        listed = [
            [name, mimetypes.guess_type(name)[0] or "", base64.b64encode(content).decode()]
            for name, content in files.items()
        ]
        transfer = self.page.evaluate_handle(
            """(files) => {
                const transfer = new DataTransfer();
                for (const [name, type, text] of files) {
                    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
                    transfer.items.add(new File([bytes], name, { type }));
                }
                return transfer;
            }""",
            listed,
        )
        for event in ("dragenter", "dragover", "drop"):
            self.page.dispatch_event("main", event, {"dataTransfer": transfer})

    @contextmanager
    def choosing(self, *paths):
        """Answer the file dialog that the block opens."""
        with self.page.expect_file_chooser() as chooser:
            yield
        chooser.value.set_files(paths)

    def saved_file(self):
        with self.page.expect_download() as download:
            self.from_menu("Save as .ipynb")
        saved = download.value.path().read_text(encoding="utf-8")
        assert not list(nbformat.validator.iter_validate(json.loads(saved)))
        return json.loads(saved)

    def bars(self, cell):
        """A bar chart's numbers, by label."""
        labels = cell.locator(".bars .label").all_inner_texts()
        amounts = cell.locator(".bars .amount").all_inner_texts()
        return {label: float(amount.rstrip("%")) for label, amount in zip(labels, amounts)}

    def table(self, within):
        rows = within.locator("tbody tr").all()
        return [row.locator("td").all_inner_texts() for row in rows]
