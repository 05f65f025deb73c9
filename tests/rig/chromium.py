"""The `chromium` runtime: one headless page, held open until it crashes or is stopped."""

import os
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from onnxide_build.browser import FLAGS, find_browser


@contextmanager
def launch(*flags):
    """A Playwright browser with WebGPU."""
    path = find_browser()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*FLAGS, *flags])
        try:
            yield browser
        finally:
            browser.close()


def serve(url):
    with launch("--js-flags=--expose-gc") as browser:
        page = browser.new_page()
        page.on("console", lambda message: print(message.text, flush=True))
        page.on("pageerror", lambda error: print(error.stack or error, flush=True))
        page.expose_function("recordError", _record)
        page.goto(f"{url}/rig/page.html")
        page.evaluate(
            """async (url) => {
                const { serve } = await import("./serve.js");
                const { watchErrors, requireAdapter } = await import("./watch.js");
                const reports = [];
                await requireAdapter();
                watchErrors((message) => reports.push(recordError(message)));
                const reported = () => Promise.all(reports.splice(0));
                await serve(url, `${url}/onnxide/onnxide.mjs`, reported);
            }""",
            url,
        )


def _record(message):
    with open(os.environ["ONNXIDE_WEBGPU_ERRORS"], "ab") as file:
        file.write(message.encode() + b"\0")


if __name__ == "__main__":
    serve(sys.argv[1])
