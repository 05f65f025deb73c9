"""The loop in docs/generation.md, as it stands there."""

import re

import onnxide
from onnxide_build.shell import ROOT
from tests.models import tiny
from tests.models.oracle import Oracle


async def stream(source, model, prompt, stop):
    namespace = {}
    exec(source, namespace)
    generate = namespace["generate"]
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return [
            [token async for token in generate(session, prompt, 8, end)] for end in (None, stop)
        ]


def test_it_gives_the_oracles_greedy_tokens(gpu):
    page = (ROOT / "docs/generation.md").read_text(encoding="utf-8")
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    model, prompt = tiny.llama(layers=1), [5, 17, 250]
    history = Oracle(model).decode(tiny.llama_feeds(prompt, layers=1), 8)
    expected = [int(logits.argmax()) for logits in history]
    whole, stopped = gpu.call(stream, source, model, prompt, expected[-1])
    assert whole == expected
    assert stopped == expected[: expected.index(expected[-1])]
