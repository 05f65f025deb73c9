"""Functions that the model tests send to where onnxide runs."""

import onnxide
from tests.models.feeds import next_step

# Counts are the device's, so each function takes one of its own, with no pipeline made yet.


def counts(device, session):
    return {**device._counters(), "traces": session._traces}


def since(before, after):
    return {name: after[name] - before[name] for name in after}


async def run_each(model, feed_sets):
    """Run one session on each set of feeds. Gives (outputs, what the run added to each count)."""
    device, runs = await onnxide.request_device(), []
    async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
        for feeds in feed_sets:
            before = counts(device, session)
            outputs = await session.run(feeds)
            runs.append((outputs, since(before, counts(device, session))))
    return runs


async def decode(model, feeds, steps, forced=None):
    """Decode with the cache on the GPU. Gives (last logits, added counts) for each step."""
    device, history = await onnxide.request_device(), []
    async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
        cache = [output.name for output in session.outputs if output.name != "logits"]
        for step in range(steps):
            before = counts(device, session)
            outputs = await session.run(feeds, keep=cache)
            logits = outputs["logits"][0, -1]
            history.append((logits, since(before, counts(device, session))))
            following = next_step(feeds, outputs, forced[step] if forced else logits.argmax())
            needed = {id(value) for value in following.values()}
            for value in [*feeds.values(), *outputs.values()]:
                if isinstance(value, onnxide.Tensor) and id(value) not in needed:
                    value.close()
            feeds = following
    return history
