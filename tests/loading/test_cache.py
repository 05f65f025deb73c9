"""The optional cache of downloads, in the browser's Cache Storage."""

import uuid
from pathlib import Path

import pytest

from onnxide.errors import LoadError
from onnxide_build.server import Server
from tests.loading.samples import FEEDS, move_out, weighted
from tests.rig.models import assert_close

pytestmark = pytest.mark.runtimes("chromium")


@pytest.fixture
def name():
    """A file name that no earlier test has cached, even if the port comes round again."""
    return uuid.uuid4().hex


def test_model_and_data_download_once_and_work_offline(gpu, host, name):
    model, expected = weighted()
    host.put(f"{name}.data", move_out(model, f"{name}.data") + bytes(300_000))
    url = host.put(name, model)
    for downloads in ([f"/{name}", f"/{name}.data"], []):
        assert_close(gpu.run(url, FEEDS, cache=True), expected)
        assert host.downloads() == downloads
    host.offline = True
    assert_close(gpu.run(url, FEEDS, cache=True), expected)
    with pytest.raises(LoadError):
        gpu.run(url, FEEDS)


@pytest.mark.parametrize("server", ["etag", "date", "no validator", "no HEAD"])
def test_a_changed_file_is_noticed(gpu, host, name, server):
    host.etags, host.heads = server in ("etag", "no HEAD"), server != "no HEAD"
    for seed in (1, 1, 2, 2):
        host.modified = f"Mon, 0{seed} Jan 2024 00:00:00 GMT" if server == "date" else None
        model, expected = weighted(seed)
        assert_close(gpu.run(host.put(name, model), FEEDS, cache=True), expected)
    assert len(host.downloads()) == (2 if server in ("etag", "date") else 4)


def test_a_broken_download_is_not_kept(gpu, host, name):
    model, expected = weighted()
    url = host.put(name, model)
    host.drop_after, host.ranges = 200_000, False
    with pytest.raises(LoadError, match="truncated"):
        gpu.run(url, FEEDS, cache=True)
    host.drop_after = None
    assert_close(gpu.run(url, FEEDS, cache=True), expected)


READ_THROUGH_CACHE = """async (address) => {
    const { openUrl } = await import("/web/loader/cache.js");
    const file = await openUrl(new URL(address), "the file", { cache: true });
    let sum = 0;
    for (let chunk; (chunk = await file.next(0)); ) sum = chunk.reduce((a, b) => a + b, sum);
    await file.close(true);
    return { sum, kept: Boolean(await caches.match(address)) };
}"""


def test_a_full_quota_only_costs_the_next_download(browser, host, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>")
    with Server({"/": tmp_path, "/web": Path(__file__).parents[2] / "web"}) as site:
        page = browser.new_page()
        page.goto(site.url)
        quota = {"origin": site.url, "quotaSize": 32 << 20}
        page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
        for size, kept in [(1000, True), (48 << 20, False), (2000, True)]:
            url = host.put("model.onnx", b"\1" * size)
            assert page.evaluate(READ_THROUGH_CACHE, url) == {"sum": size, "kept": kept}
