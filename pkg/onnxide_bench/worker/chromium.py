"""A worker in headless Chromium. It answers each line of standard input with a marked line."""

import json
import os
import sys

from playwright.sync_api import Error, sync_playwright

from onnxide_build.browser import find_browser

_START = """async (places) => {
    const { commands } = await import("./commands.js");
    // A new browser may have no adapter at the first asking.
    await navigator.gpu?.requestAdapter();
    globalThis.worker = commands(places);
}"""

if __name__ == "__main__":
    places = json.loads(sys.argv[1])
    path = find_browser()
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=sys.argv[2:]) as browser,
    ):
        page = browser.new_page()
        page.on("console", lambda message: print(message.text, flush=True))
        page.goto(f"{places['server']}worker/page.html")
        page.evaluate(_START, places)
        for line in sys.stdin:
            try:
                if json.loads(line) == ["revisit"]:
                    page.reload()
                    page.evaluate(_START, places)
                    line = '["adapter"]'
                call = "async ([name, ...args]) => JSON.stringify(await worker[name](...args))"
                reply = {"value": json.loads(page.evaluate(call, json.loads(line)))}
            except Error as error:
                reply = {"error": error.message}
            # Playwright's driver shares this pipe and makes it non-blocking, which cuts long lines.
            os.set_blocking(sys.stdout.fileno(), True)
            print(f"\nreply {json.dumps(reply)}", flush=True)
