"""Pipelines that are compiled before the first run, for a guess at it."""

import asyncio
import copy
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

import onnxide
from onnxide.compiler import cpu_fallback
from onnxide.runtime import service, sources
from tests.generation import decoders
from tests.loading.samples import move_out
from tests.models import tiny
from tests.rig.models import assert_close, make_model, node, oracle, random_array
from tests.rig.remote import raises

ON, OFF = ({"tuning": {"guess_bytes": least}} for least in (0, None))
FEEDS = {"x": random_array((1, 5, 256))}


def layers(free=None, more=()):
    """Two large weights, and small ones that a trace would merge if their stand-ins were equal."""
    constants = {name: random_array((256, 256), seed=i) / 16 for i, name in enumerate("vw")}
    constants |= {name: random_array(256, seed=i) for i, name in enumerate("abc")}
    nodes = [
        node("MatMul", "x v", "first"),
        node("LayerNormalization", "first a b", "normal"),
        node("MatMul", "normal w", "second"),
        node("Add", "second c"),
        *more,
    ]
    return make_model(nodes, FEEDS, constants, free=free and {"x": free})


def pipelines(device):
    return device._counters()["pipelines"]


async def until(condition):
    for _ in range(6000):
        if condition():
            return
        await asyncio.sleep(0.01)
    raise AssertionError("it never happened")


def watching():
    """A context that gives the compiler's replies to `guess`, as they come."""

    @contextmanager
    def watch():
        replies, real = [], service.serve

        def serve(id, message, blobs):
            is_guess = message["method"] == "guess"
            answer = real(id, message, blobs)
            replies.extend(answer[:1] if is_guess else ())
            return answer

        service.serve = serve
        try:
            yield replies
        finally:
            service.serve = real

    return watch()


async def started(guesses, device):
    """How many pipelines the guess has brought to a new device."""
    await until(lambda: any(guesses))
    count = len(guesses[-1]["shaders"])
    await until(lambda: pipelines(device) == count)
    return count


async def first_run(model, feeds, debug=ON, outputs=None, **options):
    """Its outputs, the pipelines made before and in it, and all that the session then reports."""
    device = await onnxide.request_device()
    with watching() as guesses:
        session = await onnxide.load(model, device=device, _debug=debug, **options)
        early = await started(guesses, device)
    before = session.placement(), session.shaders(), device._state()["bytes"]
    results = await session.run(feeds, outputs=outputs)
    late = pipelines(device) - early
    after = session.placement(), session.shaders(), await session.save()
    session.close()
    device.destroy()
    return results, (early, late), [[*x] if isinstance(x, list) else x for x in (*before, *after)]


def split(model, small_first=False):
    model = copy.deepcopy(model)
    model.graph.initializer.sort(key=lambda x: small_first and len(x.raw_data))
    data = move_out(model)
    return model, data


@pytest.mark.parametrize("external", [False, True])
def test_a_model_of_fixed_sizes_has_its_pipelines_and_is_otherwise_the_same(gpu, external):
    model, data = split(layers()) if external else (layers(), None)
    options = {"external_data": data and {"weights.data": data}}
    results, (early, late), reports = gpu.call(first_run, model, FEEDS, **options)
    unguessed, counts, plain_reports = gpu.call(first_run, model, FEEDS, OFF, **options)
    assert late == 0 and counts == (0, early)
    assert reports == plain_reports and np.array_equal(results["y"], unguessed["y"])
    assert_close(results, oracle(layers(), FEEDS), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("external", [False, True])
def test_the_first_run_takes_over_the_trace_of_a_right_guess(gpu, external):
    async def traced(model, data, feeds):
        found = []
        for outputs in (None, ["second"]):
            async with await onnxide.load(model, external_data=data, _debug=ON) as session:
                await until(lambda: session._compilation._guess)
                guessed = session._compilation._guess._compiler.placements
                compiler = session._compiler  # `compare` and `save` may hold it meanwhile.
                results = await session.run(feeds, outputs=outputs)
                found.append(compiler.placements is guessed)
                results |= await session.run(feeds, outputs=["y", "picked"])
        return found, results["y"]

    # Only the CPU has this node, so the compiler that is taken over must allow the fallback.
    model = layers(more=[node("Cast", "second", "picked", to=8)])
    del model.graph.output[1:]
    given, data = split(model, small_first=True) if external else (model, None)
    found, y = gpu.call(traced, given, data and {"weights.data": data}, FEEDS)
    assert found == [True, False]
    assert_close(y, oracle(model, FEEDS)["y"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("free", "small_first"), [(None, False), (None, True), (["batch", 5, 256], False)]
)
def test_pipelines_compile_while_a_data_file_downloads(gpu, host, free, small_first):
    async def interrupted(url, whole, feeds):
        device = await onnxide.request_device()
        with watching() as guesses:
            loading = asyncio.ensure_future(onnxide.load(url, device=device, _debug=ON))
            early = await started(guesses, device)
        assert loading.cancel()
        with raises(asyncio.CancelledError):
            await loading
        await until(lambda: not device._state()["bytes"])
        async with await onnxide.load(whole, device=device, _debug=OFF) as session:
            await session.run(feeds)
        late = pipelines(device) - early
        device.destroy()
        return early, late

    model, data = split(layers(free), small_first)
    host.put("weights.data", data)
    url = host.put("model.onnx", model)
    host.after_request = lambda: setattr(host, "stall_after", len(host.requests) > 1 and 4096)
    early, late = gpu.call(interrupted, url, layers(free), FEEDS)
    assert early > 0 and late == 0


def test_a_file_that_can_seek_has_its_guess_before_its_weights_are_read(gpu):
    async def last_chunk(model):
        real, guessed = sources.Files.serve, []

        def serve(self, message):
            if message.get("end", 0) - message.get("start", 0) >= 1 << 20:
                guessed.append(any(guesses))
            return real(self, message)

        sources.Files.serve = serve
        try:
            with watching() as guesses:
                (await onnxide.load(model, _debug=ON)).close()
        finally:
            sources.Files.serve = real
        return guessed

    weights = {name: np.zeros(3 << 20, np.float32) for name in "abc"}
    model = make_model(node("Sum", "x a b c"), {"x": np.float32([1])}, weights)
    guessed = gpu.call(last_chunk, model.SerializeToString())
    assert not guessed[0] and guessed[-1]


@pytest.mark.parametrize(
    ("free", "shape", "sizes", "all_found"),
    [
        (["batch", 5, 256], (1, 5, 256), {}, True),
        (["batch", "length", 256], (3, 70, 256), {}, False),
        (["batch", "length", 256], (3, 70, 256), {"batch": 3, "length": 70}, True),
    ],
)
def test_variants_are_compiled_only_for_likely_sizes(gpu, free, shape, sizes, all_found):
    model, feeds = layers(free), {"x": random_array(shape)}
    expected = {"sizes": sizes, "decoding": "host"}
    results, (early, late), reports = gpu.call(first_run, model, feeds, _expected=expected)
    _, (_, needed), plain_reports = gpu.call(first_run, model, feeds, OFF)
    assert early > 0 and early + late == needed and (late == 0) == all_found
    assert reports == plain_reports
    assert_close(results, oracle(model, feeds), rtol=1e-3, atol=1e-4)


def test_a_picture_whose_every_size_is_free_is_guessed_as_optimum_means_it(gpu):
    feeds = {"x": random_array((1, 3, 224, 224))}
    constants = {"w": random_array((8, 3, 16, 16)), "places": random_array((8, 14, 14))}
    nodes = [node("Conv", "x w", "patches", strides=[16, 16]), node("Add", "patches places")]
    free = {"x": ["batch_size", "num_channels", "height", "width"]}
    _, (early, _), _ = gpu.call(first_run, make_model(nodes, feeds, constants, free=free), feeds)
    assert early > 0


def test_a_run_that_comes_at_once_meets_no_bet(gpu):
    async def replies(model, feeds):
        with watching() as guesses:
            async with await onnxide.load(model, _debug=ON) as session:
                await session.run(feeds)
                before = len(guesses)
                await asyncio.sleep(0.5)
        return guesses[before:]

    assert gpu.call(replies, layers(["batch", "length", 256]), FEEDS) == []


@pytest.mark.parametrize("end", ["close", "loss"])
def test_a_bet_ends_with_its_session_or_its_device(gpu, end):
    async def compiled(model, end):
        device = await onnxide.request_device()
        session = await onnxide.load(model, device=device, _debug=ON)
        (session.close if end == "close" else device.destroy)()
        before = pipelines(device)
        await asyncio.sleep(0.5)
        session.close()
        return pipelines(device) - before

    assert gpu.call(compiled, layers(["batch", 5, 256]), end) == 0


async def generated(model, debug, feeds=None):
    device = await onnxide.request_device()
    with watching() as guesses:
        session = await onnxide.load(model, device=device, _debug=debug)
        early = await started(guesses, device)
    tokens = [x async for x in onnxide.generate(session, [7], max_tokens=3, feeds=feeds)]
    late = pipelines(device) - early
    session.close()
    device.destroy()
    return tokens, early, late


def test_a_decoder_is_ready_for_the_steps_of_generate(gpu):
    model = decoders.llama()
    tokens, early, late = gpu.call(generated, model, ON)
    assert tokens == decoders.greedy(model, tiny.llama_feeds([7], layers=1), 3)
    assert early > 0 and late == 0


def test_a_merged_decoder_is_guessed_with_its_cache(gpu):
    model, first = tiny.switching_decoder(layers=1), tiny.switching_feeds([7], layers=1)
    feeds = {"encoder_hidden_states": first["encoder_hidden_states"]}
    tokens, early, late = gpu.call(generated, model, ON, feeds)
    assert tokens == decoders.greedy(model, first, 3)
    assert early > late


@pytest.mark.parametrize("decoding", ["kept", "host"])
def test_a_decoder_is_ready_for_steps_that_its_caller_runs(gpu, decoding):
    async def stepped(model, feeds, decoding):
        device, expected = await onnxide.request_device(), {"sizes": {}, "decoding": decoding}
        with watching() as guesses:
            session = await onnxide.load(model, device=device, _debug=ON, _expected=expected)
            await started(guesses, device)
        presents = [x.name for x in session.outputs if x.name.startswith("present")]
        keep = presents if decoding == "kept" else []
        outputs = await session.run(feeds, keep=keep)
        feeds |= {x.replace("present", "past_key_values"): outputs[x] for x in presents}
        feeds |= {"input_ids": np.int64([[3]]), "attention_mask": np.ones((1, 6), np.int64)}
        before = pipelines(device)
        await session.run(feeds, keep=keep)
        late = pipelines(device) - before
        session.close()
        device.destroy()
        return late

    assert (
        gpu.call(stepped, tiny.llama_4bit(layers=1), tiny.llama_4bit_feeds(layers=1), decoding) == 0
    )


@pytest.mark.parametrize("kind", ["size", "fallback", "undeclared"])
def test_a_guess_that_fails_shows_nowhere(gpu, kind):
    async def quietly(model, feeds):
        evaluated, real = [], cpu_fallback.evaluate
        cpu_fallback.evaluate = lambda *args: (evaluated.append(args), real(*args))[1]
        try:
            with warnings.catch_warnings(action="error"), watching() as guesses:
                async with await onnxide.load(model, _debug=ON) as session:
                    await until(lambda: any(guesses))
                    assert not guesses[-1]["shaders"] and not evaluated
                    return await session.run(feeds)
        finally:
            cpu_fallback.evaluate = real

    feeds = {"x": random_array((1, 7))}
    if kind == "fallback":
        nodes = [node("Cast", "text", "number", to=1), node("Add", "x number")]
        model = make_model(nodes, feeds, {"text": np.array(["1.5"], object)})
    else:
        model = make_model(node("Add", "x row"), feeds, {"row": random_array(7)}, free=True)
    if kind == "undeclared":
        model.graph.input[0].type.tensor_type.ClearField("shape")
    assert_close(gpu.call(quietly, model, feeds), oracle(model, feeds))
