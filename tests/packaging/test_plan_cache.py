"""A second visit needs no Python. The site sends no validator with its models."""

import copy
import json
import re

import pytest
from onnx import numpy_helper

from onnxide import dtypes
from onnxide.onnx_io import external, limits, tensors
from onnxide_bench.models.feeds import next_step, pictures, sentences
from onnxide_build.node import program
from onnxide_build.shell import WEB, run
from tests.loading.plans import branching, branching_feeds, encoder, tokens
from tests.loading.samples import move_out
from tests.models import tiny
from tests.packaging import live
from tests.rig.models import assert_close, oracle

pytestmark = pytest.mark.runtimes("chromium")

FEEDS = tokens(2, 3)
STORED = """async () => {
    const store = await caches.open("onnxide-plans");
    const size = async (key) => (await (await store.match(key)).blob()).size;
    return Promise.all((await store.keys()).map(size));
}"""


def split(change=None):
    """`encoder` with a data file, and with one of its tensors doubled."""
    whole = encoder()
    for tensor in whole.graph.initializer:
        if tensor.name == change:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 2, change))
    model = copy.deepcopy(whole)
    return whole, model, move_out(model)


@pytest.fixture(scope="module")
def site(dist, tmp_path_factory):
    package = live.unpack(dist, tmp_path_factory.mktemp("npm"))
    with live.Site(package, tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture(scope="module")
def returning(site, browser):
    """A browser profile that has run three models."""
    _, model, data = split()
    files = {"split.onnx": model, "weights.data": data}
    for name, content in (files | {"encoder.onnx": encoder(), "if.onnx": branching()}).items():
        site.put(name, content)
    with browser.new_context() as context:
        with site.visit(context) as page:
            for name in ("encoder.onnx", "split.onnx"):
                page.load(name)
                page.run(FEEDS)
            page.load("if.onnx")
            for values in ([1, 0, 2], [-1, -3, 0]):
                page.run(branching_feeds(values, 3))
        assert site.served_python
        yield context


@pytest.fixture
def fresh(browser):
    with browser.new_context() as context:
        yield context


def check(page, model, feeds):
    assert_close(page.run(feeds), oracle(model, feeds), rtol=1e-3, atol=1e-4)


def test_a_second_visit_fetches_nothing_of_python(site, returning):
    with site.visit(returning) as page:
        page.load("encoder.onnx")
        check(page, encoder(), FEEDS)
        check(page, encoder(), tokens(3, 5))
        assert page.evaluate("session.operators")["MatMul"] == 1
        assert page.evaluate("session.placement().map(({op}) => op)")[0] == "Gather"
        assert "@compute" in page.evaluate("session.shaders()")[0]
        # Libraries fetch models themselves, and hand over the bytes.
        page.evaluate("""async () =>
            void (window.session = await load(await (await fetch("encoder.onnx")).bytes()))""")
        check(page, encoder(), FEEDS)
        page.load("if.onnx")
        for values in ([-4, 1, 0], [5, 0, 2]):
            check(page, branching(), branching_feeds(values, 4))
    assert not site.served_python


def test_new_weights_take_the_old_plan_and_are_not_stored(site, returning):
    whole, _, data = split("table")
    site.put("weights.data", data)
    with site.visit(returning) as page:
        page.load("split.onnx")
        check(page, whole, FEEDS)
        found = page.evaluate(
            """async (weight) => {
                const store = await caches.open("onnxide-plans");
                const entries = await Promise.all((await store.matchAll()).map((x) => x.bytes()));
                return entries.some((bytes) => bytes.join().includes(weight.join()));
            }""",
            list(encoder().graph.initializer[0].raw_data[:32]),
        )
    assert not found and not site.served_python


def test_python_starts_for_what_is_new_and_that_is_kept_too(site, returning):
    whole, _, data = split("bias")
    site.put("weights.data", data)
    other = encoder()
    other.graph.node[1].op_type = "Neg"
    site.put("other.onnx", other)
    for is_new in (True, False):
        with site.visit(returning) as page:
            page.load("encoder.onnx")
            check(page, encoder(), FEEDS)
            assert not site.served_python
            wanted = "async (x) => (await session.run({ids: x}, {outputs: ['logits']})).logits.dims"
            ids = {"type": "int64", "dims": [1, 1], "data": [4]}
            assert page.evaluate(wanted, ids) == [1, 1, 72]
            assert site.served_python == is_new
            check(page, encoder(), FEEDS)
            # The same URLs, with a small tensor or a node changed.
            page.load("split.onnx")
            check(page, whole, FEEDS)
            site.put("encoder.onnx", other)
            page.load("encoder.onnx")
            site.put("encoder.onnx", encoder())
            check(page, other, FEEDS)
        assert site.served_python == is_new


def test_cached_plans_go_on_when_python_cannot_start(site, returning):
    site.mounts["/onnxide/assets"] = site.folder / "absent"
    try:
        with site.visit(returning) as page:
            page.load("encoder.onnx")
            ids = {"type": "int64", "dims": [1, 1], "data": [4]}
            new = "(ids) => outcome(session.run({ids}, {outputs: ['product']}))"
            assert page.evaluate(new, ids)[0] == "load"
            check(page, encoder(), FEEDS)
            for options in ({"planCache": False}, {"splitK": "atomic"}):
                failure = page.evaluate("(x) => outcome(load('encoder.onnx', x))", options)
                assert "Python could not start" in failure[1]
    finally:
        del site.mounts["/onnxide/assets"]


def test_a_run_that_waits_for_python_can_be_cancelled(site, returning):
    with site.visit(returning) as page:
        page.page.route(re.compile(r"compiler\.mjs"), lambda route: None)
        page.load("encoder.onnx")
        script = """(ids) => outcome(
            session.run({ids}, {outputs: ["product"], signal: AbortSignal.timeout(100)}))"""
        ids = {"type": "int64", "dims": [1, 1], "data": [4]}
        assert page.evaluate(script, ids)[0] == "cancelled"
        check(page, encoder(), FEEDS)


def test_damage_and_a_full_quota_cost_only_time(site, returning):
    with site.visit(returning) as page:
        page.evaluate("""async () => {
            const store = await caches.open("onnxide-plans");
            for (const key of await store.keys()) {
                const entry = await store.match(key);
                const bytes = await entry.bytes();
                bytes[bytes.length >> 1] ^= 1;
                await store.put(key, new Response(bytes, { headers: entry.headers }));
            }
            Cache.prototype.put = async () => {
                throw new DOMException("full", "QuotaExceededError");
            };
        }""")
        page.load("encoder.onnx")
        check(page, encoder(), FEEDS)
    assert site.served_python


def test_the_store_is_bounded_and_evicts_the_oldest(site, fresh):
    site.mounts["/web"] = WEB
    kept = site.visit(fresh).evaluate("""async () => {
        const shelf = await (await import("./web/bridge/shelf.js")).Shelf.open();
        const store = await caches.open("onnxide-plans");
        const names = async () => (await store.keys()).map(({ url }) => url.at(-1)).join("");
        for (const name of "abcd") shelf.put(name, [new Uint8Array(20 << 20), name]);
        while ((await names()) !== "bcd") await new Promise((resolve) => setTimeout(resolve, 50));
        return [await shelf.get("a"), (await shelf.get("d"))[1]];
    }""")
    assert kept == [None, "d"]


@pytest.mark.slow
def test_off_means_that_nothing_is_stored(site, fresh):
    site.put("encoder.onnx", encoder())
    with site.visit(fresh) as page:
        page.load("encoder.onnx", planCache=False)
        check(page, encoder(), FEEDS)
    assert site.visit(fresh).evaluate(STORED) == []


@pytest.mark.slow
def test_two_tabs_extend_one_plan_each_in_its_own_way(site, fresh):
    site.put("if.onnx", branching())
    runs = [branching_feeds(values, 2) for values in ([1, 2], [-1, -2])]
    with site.visit(fresh) as first, site.visit(fresh) as second:
        for page in (first, second):
            page.load("if.onnx")
        for page, feeds in zip((first, second), runs):
            check(page, branching(), feeds)
    with site.visit(fresh) as page:
        page.load("if.onnx")
        for feeds in runs:
            check(page, branching(), feeds)


@pytest.mark.slow
def test_python_s_own_load_uses_the_cache(site, fresh):
    site.put("encoder.onnx", encoder())
    script = """
import numpy as np, onnxide
feeds = {"ids": np.int64([[1, 2, 3], [4, 5, 6]])}
session = await onnxide.load("encoder.onnx", plan_cache=%s)
await session.run(feeds)
assert session.placement()[0].op == "Gather"
from onnxide.runtime import service
traced = sum(each.traces for each in service._compilations.values())
assert (await onnxide.compare(session, feeds)).ok and await session.save()
traced"""
    for cached, traces in ((True, 1), (True, 0), (False, 1)):
        with site.visit(fresh) as page:
            run_python = "async (code) => (await python()).runPythonAsync(code)"
            assert page.evaluate(run_python, script % cached) == traces


def _decoding(first):
    feeds = first()
    return lambda model: [feeds, next_step(feeds, oracle(model, feeds), 11)]


RUNS = {
    "bert": lambda _: [sentences(*size, None, vocabulary=300) for size in ((2, 9), (1, 1))],
    "mobilenet": lambda _: [pictures(batch=n, height=32 + n, width=40) for n in (2, 1)],
    "llama": _decoding(tiny.llama_feeds),
    "switching_decoder": _decoding(tiny.switching_feeds),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_new_python_extends_an_architecture_s_plan(site, fresh, name):
    model = getattr(tiny, name)()
    site.put("model.onnx", model)
    runs = RUNS[name](model)
    for count in (1, 2, 2):
        with site.visit(fresh) as page:
            page.load("model.onnx")
            for feeds in runs[:count]:
                check(page, model, feeds)
            if count == 2 and site.served_python is False:
                # Saving has Python trace all of it again, and compare.
                assert page.evaluate("outcome(session.save({ portable: false }))") is None


def test_the_loader_strips_as_python_expects():
    source = (WEB / "loader" / "model.js").as_uri()
    script = f"import('{source}').then((x) => console.log(JSON.stringify(x.STRIPPING)))"
    assert json.loads(run(program("node"), "--eval", script)) == {
        "threshold": external.HOST_BYTES,
        "types": sorted(each.code for each in dtypes.BY_NAME.values() if tensors.streams(each)),
        "maxTensorBytes": limits.MAX_TENSOR_BYTES,
        "maxGraphBytes": limits.MAX_GRAPH_BYTES,
    }
