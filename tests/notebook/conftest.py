"""The built notebook under a sub-path, a stand-in for a model hub, and people to use them."""

import re
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from onnxide_build.server import Handler, Server
from tests.notebook.person import Person

expect.set_options(timeout=20_000)


class RecordingHandler(Handler):
    def do_GET(self):
        self.server.requested.append(self.path)
        super().do_GET()


@pytest.fixture(scope="module")
def site(dist):
    with Server({"/some/path": dist}) as server:
        yield f"{server.url}/some/path/"


@pytest.fixture(scope="module")
def hub():
    """Another origin. A test mounts folders on it, and can see what was `requested`."""
    with Server({}, headers={"Access-Control-Allow-Origin": "*"}, handler=RecordingHandler) as hub:
        hub.requested = []
        yield hub


@contextmanager
def _visitor(browser, site, **options):
    """A fresh browser profile. A script error or a request for another host fails the test."""
    problems = []

    def refuse(route):
        problems.append(f"a request for {route.request.url}")
        route.abort()

    with browser.new_context(reduced_motion="reduce", **options) as context:
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        context.on("weberror", lambda event: problems.append(event.error.stack or event.error))
        yield Person(context.new_page(), site)
    assert problems == []


@pytest.fixture
def newcomer(browser, site):
    """Makes a person who has not opened the page yet. Takes Playwright's context options."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(_visitor(browser, site, **options))


@pytest.fixture
def reader(newcomer):
    """A person for whom Python never starts, which spares the tests that run no cell."""
    person = newcomer()
    idle = {"content_type": "text/javascript", "body": ""}
    person.page.context.route("**/notebook/worker.js", lambda route: route.fulfill(**idle))
    return person.visit("#tour")


@pytest.fixture(scope="module")
def regular(browser, site):
    """One person for a whole module, because Python takes seconds to start."""
    with _visitor(browser, site) as person:
        yield person.visit("#tour")


@pytest.fixture
def person(regular):
    """That person, at a new notebook."""
    regular.new_notebook()
    yield regular
    # After a failure a cell may still be running. If none is, the button is disabled.
    regular.page.get_by_role("button", name="Stop", exact=True).click(force=True)
