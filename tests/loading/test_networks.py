"""The npm tarball's loader against servers that refuse, redirect, stall and drop connections."""

import base64
import random
import time
from email.utils import formatdate
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from onnxide_build.server import Server
from tests.loading.host import Host
from tests.loading.plans import export
from tests.packaging.live import unpack
from tests.rig.models import make_model, node

pytestmark = pytest.mark.runtimes("chromium")

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"
WORDS = {"usual": 175_000, "other": 175_000, "large": 700_000}

PAGE = """<!doctype html><script type="module">
import * as onnxide from "/onnxide/plan.mjs";
Object.assign(window, onnxide);
window.read = async (url, { cancelAfter, ...options }) => {
  try {
    const signal = cancelAfter && AbortSignal.timeout(cancelAfter);
    const session = await loadPlan(url, { ...options, signal });
    const { y } = await session.run({ x: { type: "int32", dims: [], data: [0] } });
    session.close();
    return [...new Uint8Array(await crypto.subtle.digest("SHA-256", y.data))];
  } catch (error) {
    return `${error.code}: ${error.message}`;
  }
};
</script>"""


def weights(name):
    return np.frombuffer(random.Random(name).randbytes(4 * WORDS[name]), np.int32)


@cache
def plan(name="usual"):
    """A saved plan that gives back its weights."""
    model = make_model(node("Add", "x w"), {"x": np.array(0, np.int32)}, {"w": weights(name)})
    with TemporaryDirectory() as folder:
        return export(Path(folder), model)


class Failed(Exception):
    pass


class Visitor:
    def __init__(self, page):
        self.page = page

    def gets(self, url, name="usual", **options):
        outcome = self.page.evaluate("(args) => read(...args)", [url, options])
        if isinstance(outcome, str):
            raise Failed(outcome)
        assert bytes(outcome) == sha256(weights(name)).digest()

    def error(self, url, words, **options):
        with pytest.raises(Failed, match=words) as caught:
            self.gets(url, **options)
        assert "secret" not in str(caught.value)

    def kept(self):
        return [(file["url"], file["bytes"]) for file in self.page.evaluate("cachedFiles()")]


@pytest.fixture(scope="module")
def page(browser, dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text(PAGE)
    with (
        Server({"/": folder, "/onnxide": unpack(dist, folder)}) as site,
        browser.new_page() as page,
    ):
        page.goto(site.url)
        yield page


@pytest.fixture
def visitor(page):
    page.evaluate("clearCache()")
    return Visitor(page)


@pytest.fixture
def elsewhere():
    with Host() as server:
        yield server


def test_a_gated_file_needs_its_header(visitor, host):
    url, host.required = host.put("m.plan", plan()), {"Authorization": "Bearer secret"}
    visitor.error(url, "load: .*HTTP 401.*option headers.*mistyped name")
    visitor.error(url, "401.*may be wrong", headers={"Authorization": "Bearer secret2"})
    assert len(host.downloads()) == 2  # Neither was tried again.
    for _ in range(2):
        visitor.gets(url, headers=host.required, cache=True)
    assert len(host.downloads()) == 1
    visitor.error(url, "401", cache=True)  # A copy is no way round a refusal.


@pytest.mark.parametrize(
    "headers", [{"a": "secret\nb"}, {"secret token": "a"}, {"a": None}, "secret"]
)
def test_bad_headers_are_not_quoted(visitor, host, headers):
    visitor.error(host.put("m.plan", plan()), "input: headers must", headers=headers)


@pytest.mark.parametrize("name", ["Authorization", "X-Api-Key"])
def test_a_redirect_takes_no_header_to_another_origin(visitor, host, elsewhere, name):
    host.redirects["/m.plan"] = elsewhere.put("0123", plan())
    headers, url = {name: "secret"}, f"{host.url}/m.plan"
    visitor.gets(url, headers=headers)
    host.required = headers
    if name == "Authorization":
        visitor.gets(url, headers=headers)
    else:
        visitor.error(url, "redirects.*x-api-key.*final address", headers=headers)
    assert not any(name in seen for seen in elsewhere.seen)


def test_a_user_and_password_in_the_url(visitor, host):
    host.put("m.plan", plan())
    host.required = {"Authorization": "Basic " + base64.b64encode("me:secret/é".encode()).decode()}
    url = host.url.replace("//", "//me:secret%2Fé@")
    visitor.gets(f"{url}/m.plan?code=secret", cache=True)
    keys = "caches.open('onnxide-models').then(async (c) => (await c.keys()).map((k) => k.url))"
    (key,) = visitor.page.evaluate(keys)
    assert "secret" not in key
    visitor.error(f"{url}/gone.plan?a=secret#secret", "gone.plan was not found")
    visitor.error("http://me:secret/#@[bad/m.plan?a=secret", r"\[bad/m.plan .*valid URL")
    host.offline = True
    visitor.error(f"{url}/m.plan?a=secret", "unreachable")


@pytest.mark.parametrize("server", ["etag", "date", "no preflight", "gzip", "again and again"])
def test_a_broken_download_resumes(visitor, host, server):
    url, host.drop_after, host.pause = host.put("m.plan", plan()), 100_000, 0.03
    host.etags, host.modified = server != "date", DATE
    host.preflights, host.compress = server != "no preflight", server == "gzip"
    host.drop_parts = server == "again and again"
    visitor.gets(url, cache=True)
    assert len(host.downloads()) == 1
    assert host.seen[-1]["Range"] != "bytes=0-"
    host.offline = True
    visitor.gets(url, cache=True)


def test_without_ranges_it_starts_again_and_skips_what_it_has(visitor, host):
    url, host.drop_after, host.ranges, host.pause = host.put("m.plan", plan()), 100_000, False, 0.03
    host.after_request = lambda: len(host.requests) > 1 and setattr(host, "drop_after", None)
    visitor.gets(url)


@pytest.mark.parametrize("validator", ["etag", "date", "none"])
def test_two_versions_are_never_joined(visitor, host, validator):
    def change():
        host.put("m.plan", plan("other"))
        host.modified = host.modified and DATE.replace("00 GMT", "01 GMT")

    url, host.drop_after, host.after_request = host.put("m.plan", plan()), 100_000, change
    host.etags, host.modified = validator == "etag", DATE if validator == "date" else None
    visitor.error(url, "broke off" + ("" if validator == "none" else ".*changed"), cache=True)
    assert visitor.kept() == []


@pytest.mark.slow
def test_a_silent_connection_is_replaced(visitor, host):
    host.stall_after = 100_000
    visitor.gets(host.put("m.plan", plan()))


def test_passing_failures_are_tried_again(visitor, host):
    url, host.failures = (
        host.put("m.plan", plan()),
        [(0, {}), (503, {}), (429, {"Retry-After": "2"})],
    )
    times = []
    host.after_request = lambda: times.append(time.monotonic())
    visitor.gets(url)
    assert times[-1] - times[-2] >= 2


def test_a_wait_can_be_cancelled_and_a_long_one_is_refused(visitor, host):
    url, host.failures = host.put("m.plan", plan()), [(503, {"Retry-After": "50"})]
    visitor.error(url, "^cancelled", cancelAfter=1000)
    host.failures = [(429, {"Retry-After": formatdate(time.time() + 3600, usegmt=True)})]
    visitor.error(url, r"HTTP 429, and asks for a wait of 3\d\d\d s")


def test_a_copy_serves_while_the_server_fails(visitor, host):
    url = host.put("m.plan", plan())
    visitor.gets(url, cache=True)
    host.downloads()
    host.statuses["/m.plan"] = 502
    visitor.gets(url, cache=True)
    assert len(host.downloads()) == 5
    host.statuses["/m.plan"] = 404
    visitor.error(url, "not found", cache=True)


@pytest.mark.parametrize(
    "query", ["X-Amz-Date={0}&X-Amz-Signature={0}", "sv=1&se={0}&sig={0}", "token={0}", "s={0}"]
)
def test_signed_urls_share_one_copy(visitor, host, query):
    url = host.put("m.plan", plan())
    for signature in range(3):
        visitor.gets(f"{url}?{query.format(signature)}", cache=True)
    assert visitor.kept() == [(url, len(plan()))]
    assert len(host.downloads()) == (3 if query == "s={0}" else 1)


@pytest.mark.parametrize("address", ["m.plan?variant", "download?token"])
def test_a_query_may_choose_the_file(visitor, host, address):
    host.etags, host.modified = False, DATE  # So the two cannot be told apart by their headers.
    for choice, content in enumerate(["usual", "other"]):
        host.put(address.partition("?")[0], plan(content))
        visitor.gets(f"{host.url}/{address}={choice}", content, cache=True)


def test_an_unchanged_etag_keeps_the_copy(visitor, host):
    for day in "12":
        host.modified = DATE.replace("01", f"0{day}")
        visitor.gets(host.put("m.plan", plan()), cache=True)
    assert len(host.downloads()) == 1


def test_the_least_recently_used_files_make_room(visitor, host):
    page = visitor.page
    page.evaluate("navigator.storage.estimate = async () => ({ quota: 4_500_000 }); 0")
    try:
        for name in "abcad":
            visitor.gets(host.put(name, plan()), cache=True)
        for host.lengths in (True, False):
            visitor.gets(host.put("large", plan("large")), "large", cache=True)
    finally:
        page.evaluate("delete navigator.storage.estimate")
    assert visitor.kept() == [(f"{host.url}/{name}", len(plan())) for name in "dac"]
    page.evaluate("(url) => clearCache(url)", f"{host.url}/a")
    assert [url[-1] for url, _ in visitor.kept()] == ["d", "c"]
    page.evaluate("clearCache()")
    assert visitor.kept() == []


def test_a_copy_without_a_note_is_used_and_a_damaged_one_is_not(visitor, host):
    url = host.put("m.plan", plan())
    visitor.gets(url, cache=True)
    visitor.page.evaluate("caches.delete('onnxide-model-notes')")
    assert visitor.kept() == [(url, len(plan()))]
    visitor.gets(url, cache=True)
    assert len(host.downloads()) == 1
    shorten = """async (url) => {
        const files = await caches.open("onnxide-models");
        await files.put(url, new Response("short", await files.match(url)));
    }"""
    visitor.page.evaluate(shorten, url)
    visitor.gets(url, cache=True)
