"""Credentials, through Python's `load`. test_networks.py has the loader's own side."""

import base64

import pytest

import onnxide
from onnxide.errors import LoadError
from tests.loading.host import Host
from tests.loading.samples import FEEDS, move_out, weighted
from tests.rig.models import assert_close


@pytest.mark.parametrize("way", ["header", "url"])
def test_credentials_reach_the_data_file_too(gpu, host, way):
    model, expected = weighted()
    host.put("weights.data", move_out(model))
    url, options = host.put("model.onnx", model), {}
    host.required = {"Authorization": f"Basic {base64.b64encode(b'me:secret').decode()}"}
    if way == "url":
        url = url.replace("//", "//me:secret@")
    else:
        options["headers"] = host.required
    assert_close(gpu.run(url, FEEDS, **options), expected)
    del host.files["/weights.data"]
    with pytest.raises(LoadError, match="weights.data was not found") as caught:
        gpu.run(url, FEEDS, **options)
    assert "secret" not in str(caught.value)


@pytest.mark.runtimes("node", "direct")
def test_outside_a_browser_any_header_stops_at_a_redirect(gpu, host):
    model, expected = weighted()
    with Host() as storage:
        host.required = {"X-Api-Key": "secret"}
        host.redirects = {"/old.onnx": "/new.onnx", "/new.onnx": storage.put("0123", model)}
        assert_close(gpu.run(f"{host.url}/old.onnx", FEEDS, headers=host.required), expected)
        assert not any("X-Api-Key" in seen for seen in storage.seen)


@pytest.mark.runtimes("chromium")
def test_support_and_the_cache(gpu, host):
    async def look(url):
        await onnxide.clear_cache()
        (await onnxide.load(url, cache=True)).close()
        files = [(file.url, file.bytes) for file in await onnxide.cached_files()]
        await onnxide.clear_cache(url)
        return (await onnxide.support()).ok, files, await onnxide.cached_files()

    url = host.put("model.onnx", weighted()[0])
    assert gpu.call(look, url) == (True, [(url, len(host.files["/model.onnx"]))], [])


@pytest.mark.parametrize("scheme", [" http", "s3"])
def test_no_form_of_url_shows_its_secret(gpu, host, scheme):
    url = host.url.replace("http://", f"{scheme}://me:secret@") + "/absent.onnx"
    with pytest.raises(onnxide.LoadError, match="absent.onnx|s3: URL") as caught:
        gpu.run(url, {})
    assert "secret" not in str(caught.value)
