"""`generate` from Python: what it makes of a model, what it costs, and how it ends."""

import asyncio
import re

import numpy as np
import pytest

import onnxide
from onnxide.runtime import bridge
from onnxide_build.shell import ROOT
from tests.generation import decoders
from tests.generation.decoders import PROMPT, greedy, recomputed
from tests.models import tiny
from tests.rig import models
from tests.rig.remote import raises


async def listed(session, prompt, count, **options):
    return [token async for token in onnxide.generate(session, prompt, max_tokens=count, **options)]


def counters(session):
    return bridge.ask("deviceState", device=session.device.handle)["counters"]


async def whole_and_chunked(model, prompt, count, feeds):
    async with await onnxide.load(model, cpu_fallback=False, precision="float32") as session:
        whole = await listed(session, prompt, count, feeds=feeds)
        traces = session._traces
        return whole, await listed(session, prompt, count, feeds=feeds, chunk_size=3), traces


@pytest.fixture(scope="module")
def llama():
    model = decoders.llama()
    return model, lambda prompt, count: greedy(model, tiny.llama_feeds(prompt, layers=1), count)


@pytest.mark.parametrize("spelling", ["torch", "anonymous", "genai", "merged", "recurrent", "none"])
def test_greedy_tokens_are_the_oracles(gpu, llama, spelling):
    feeds = {}
    if spelling in ("torch", "anonymous"):
        model = llama[0] if spelling == "torch" else decoders.anonymous_llama()
        expected = llama[1](PROMPT, 8)
    elif spelling == "genai":
        model = tiny.llama_4bit(layers=1)
        expected = greedy(model, tiny.llama_4bit_feeds(PROMPT, layers=1), 8)
    elif spelling == "merged":
        model, first = tiny.switching_decoder(layers=1), tiny.switching_feeds(PROMPT, layers=1)
        expected, feeds = greedy(model, first, 8), {k: first[k] for k in ["encoder_hidden_states"]}
    else:
        model = decoders.recurrent(stateful=spelling == "recurrent")
        expected = recomputed(decoders.recurrent(stateful=False), PROMPT, 8)
    whole, chunked, traces = gpu.call(whole_and_chunked, model, PROMPT, 8, feeds)
    assert whole == chunked == expected
    if spelling in ("torch", "genai"):
        assert traces == 2, "one trace of the model serves the prompt and the steps"


@pytest.mark.parametrize("short", [4, 7, 10])
def test_a_long_text_has_all_its_positions_rotated_as_long(gpu, short):
    async def ways(model, prompt):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            state = onnxide.GenerationState()
            await listed(session, prompt[:3], 0, state=state)
            turns = await listed(session, prompt[3:], 3, state=state)
            turns += await listed(session, [], 5, state=state)
            return [turns, *[await listed(session, prompt, 8, chunk_size=n) for n in (None, 2)]]

    model = decoders.long_rope(short)
    assert gpu.call(ways, model, PROMPT) == [recomputed(model, PROMPT, 8)] * 3


@pytest.mark.parametrize(("masks", "runs"), [(True, [3, 3, 1]), (False, [3, 1, 1, 1, 1])])
def test_a_merged_decoder_takes_as_many_tokens_as_its_mask_allows(gpu, masks, runs):
    async def read(model, prompt, heard):
        fed, logits = [], []
        feeds = {"encoder_hidden_states": lambda ids, _: fed.append(len(ids)) or heard}
        async with await onnxide.load(model) as session:
            options = {"feeds": feeds, "chunk_size": 3, "on_logits": lambda x, _: logits.append(x)}
            await listed(session, prompt, 1, **options)
        return fed, logits[0]

    model, whole = tiny.switching_decoder(always_masks=masks), tiny.switching_feeds(PROMPT)
    fed, logits = gpu.call(read, model, PROMPT, whole["encoder_hidden_states"])
    assert fed == runs
    np.testing.assert_allclose(logits, models.oracle(model, whole)["logits"][0, -1], atol=1e-4)


@pytest.mark.slow
def test_a_decoder_of_embeddings_takes_a_session_or_a_function(gpu, llama):
    async def both_ways(embedding, model, prompt):
        async with await onnxide.load(embedding) as embedder, await onnxide.load(model) as session:
            starts = []

            async def embed(ids, start):
                starts.append(start)
                outputs = await embedder.run({"input_ids": [ids]}, keep=["inputs_embeds"])
                return outputs["inputs_embeds"]

            with raises(onnxide.InputError, "'inputs_embeds' takes each token's .* in feeds"):
                await listed(session, prompt, 1)
            ways = [{"inputs_embeds": way} for way in (embedder, embed)]
            return [await listed(session, prompt, 4, feeds=way) for way in ways], starts

    parts = decoders.split_at_embedding(decoders.llama())
    assert gpu.call(both_ways, *parts, PROMPT) == ([llama[1](PROMPT, 4)] * 2, [0, 7, 8, 9])


def test_a_conversation_goes_on_however_a_turn_ended(gpu, llama):
    async def converse(model, prompt, stop):
        async with await onnxide.load(model) as session:
            state = onnxide.GenerationState()
            await listed(session, prompt[:4], 0, state=state)
            turns = [await listed(session, prompt[4:], 20, stop=stop, state=state)]
            fork = state.clone()
            async for token in onnxide.generate(session, [stop, 8], state=state):
                turns.append([token])
                break
            with raises(onnxide.InputError, "holds the token 300, but the model has 300"):
                await listed(session, [300], 1, state=state)
            fed = []

            def positions(ids, start):
                fed.append(len(ids))
                return [list(range(start, start + len(ids)))]

            turns.append(await listed(session, [], 3, state=state))
            turns.append(
                await listed(session, [9], 2, state=fork, feeds={"position_ids": positions})
            )
            return turns, state.tokens, fed

    model, oracle = llama
    free = oracle(PROMPT, 8)
    stop = next(token for token in free[2:] if token not in free[:2])
    first = free[: free.index(stop)]
    second = oracle([*PROMPT, *first, stop, 8], 4)
    turns, tokens, fed = gpu.call(converse, model, PROMPT, stop)
    assert turns == [first, second[:1], second[1:], oracle([*PROMPT, *first, 9], 2)]
    assert tokens == [*PROMPT, *first, stop, 8, *second]
    assert fed == [1, 1], "earlier turns were run again"


def test_on_logits_constrains_the_text(gpu, llama):
    async def only_even(model, prompt):
        seen = []

        def constrain(logits, tokens):
            seen.append((logits.copy(), tokens))
            logits[1::2] = -np.inf

        async with await onnxide.load(model) as session:
            with raises(onnxide.InputError, "no token to choose"):
                await listed(session, prompt, 2, on_logits=lambda logits, _: logits * np.nan)
            with raises(ZeroDivisionError):
                await listed(session, prompt, 2, on_logits=lambda *_: 1 / 0)
            return await listed(session, prompt, 4, on_logits=constrain), seen

    tokens, seen = gpu.call(only_even, llama[0], PROMPT)
    assert tokens == [2 * int(logits[::2].argmax()) for logits, _ in seen]
    assert [before for _, before in seen] == [PROMPT + tokens[:i] for i in range(4)]
    assert seen[3][0].argmax() == llama[1](PROMPT + tokens[:3], 1)[0]


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_only_tokens_come_back_and_only_the_cache_grows(gpu, llama, count):
    async def measure(model, prompt, count):
        async with await onnxide.load(model) as session:
            await listed(session, prompt, 3)
            before, used = counters(session), []
            async for _ in onnxide.generate(session, prompt, max_tokens=count):
                memory = session.device.memory()
                used.append(memory.live - memory.idle)
            return {name: n - before[name] for name, n in counters(session).items()}, used

    counts, used = gpu.call(measure, llama[0], PROMPT, count)
    assert counts["readback_bytes"] <= 32 * count
    # Up to 32 staging buffers of 64 kB, and a cache of 256 bytes a token that moves as it grows.
    assert max(used) - min(used) <= (32 << 16) + 4 * 256 * count + (4 << 16)


def test_every_ending_gives_the_memory_back(gpu, llama):
    async def endings(model, prompt, stop):
        async with await onnxide.load(model) as session:
            await listed(session, prompt, 24)
            levels = [session.device.memory().live]

            async def broken():
                async for _ in (tokens := onnxide.generate(session, prompt)):
                    break
                await tokens.aclose()

            async def dropped():
                async for _ in onnxide.generate(session, prompt):
                    break
                for _ in range(3000):
                    await asyncio.sleep(0.01)
                    if session.device.memory().live == levels[0]:
                        break

            async def cancelled():
                tokens = onnxide.generate(session, prompt)
                await anext(tokens)
                task = asyncio.ensure_future(anext(tokens))
                await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
                await tokens.aclose()

            async def with_state():
                state = onnxide.GenerationState()
                await listed(session, prompt, 3, state=state)
                assert session.device.memory().live > levels[0]
                state.close()

            async def stopped():
                await listed(session, prompt, 20, stop=[stop])

            for ending in (broken, dropped, cancelled, with_state, stopped):
                await ending()
                levels.append(session.device.memory().live)
            return levels

    levels = gpu.call(endings, llama[0], PROMPT, llama[1](PROMPT, 3)[-1])
    assert levels == [levels[0]] * 6


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (lambda g, places: places, "reached 11 tokens, and the model's context holds 10"),
        (lambda g, places: g.Abs(places), "fails past 10 tokens.*out of range"),
        (lambda g, places: g.Add(places, 2), "reached 9 tokens, and the model's context holds 8"),
    ],
)
def test_the_context_limit_is_a_clear_error(gpu, index, message):
    async def overflow(model, prompt, message):
        tokens = []
        async with await onnxide.load(model) as session:
            with raises(onnxide.LimitError, message):
                async for token in onnxide.generate(session, prompt):
                    tokens.append(token)
            # The steps that were queued past the limit do not matter to a text that ends before.
            return tokens, await listed(session, prompt, 50, stop=tokens[-1])

    tokens, stopped = gpu.call(overflow, decoders.recurrent(positions=(10, index)), PROMPT, message)
    assert len(tokens) == (2 if "holds 8" in message else 4)
    assert stopped == tokens[: tokens.index(tokens[-1])]


def test_what_is_wrong_is_named(gpu):
    async def refusals(merged, bert):
        async with await onnxide.load(merged) as session:
            for prompt, options, message in [
                ([1], {}, "work out the input 'encoder_hidden_states': give it in feeds"),
                ("hello", {}, "flat list of token ids"),
                ([[1, 2]], {}, "flat list of token ids"),
                ([1], {"top_p": 2}, "top_p must be from 0 to 1"),
                ([1], {"temperature": -1}, "temperature must be"),
                ([], {"feeds": {"encoder_hidden_states": np.zeros((1, 2, 32), "f4")}}, "is empty"),
            ]:
                with raises(onnxide.InputError, message):
                    await listed(session, prompt, 1, **options)
        async with await onnxide.load(bert) as session:
            with raises(onnxide.UnsupportedError, "cannot generate"):
                await listed(session, [1], 1)

    gpu.call(refusals, tiny.switching_decoder(layers=1), tiny.bert(layers=1))


def test_the_documented_example(gpu, llama):
    async def perform(source, model, prompt, stop):
        shown = []
        names = {"onnxide": onnxide, "url": model, "prompt_ids": prompt, "show": shown.append}
        exec("async def main(end_of_text):\n" + re.sub("(?m)^", " ", source), names)
        await names["main"](stop)
        return shown

    expected = llama[1](PROMPT, 4)
    page = (ROOT / "docs/generation.md").read_text(encoding="utf-8")
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    shown = gpu.call(perform, source, llama[0], PROMPT, expected[-1])
    assert shown == expected[: expected.index(expected[-1])]
