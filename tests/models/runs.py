"""Functions that the model tests send to where onnxide runs."""

import onnxide
from onnxide_bench.models.feeds import next_step

# Counts are the device's. A test of how many pipelines are made takes a `fresh` one; the others
# share theirs, since compiling is most of what a tiny model costs on a software adapter.


def counts(session):
    return {**session.device._counters(), "traces": session._traces}


def since(before, after):
    return {name: after[name] - before[name] for name in after}


async def run_each(model, feed_sets, fresh=False):
    """Run one session on each set of feeds. Gives (outputs, what the run added to each count)."""
    device, runs = await onnxide.request_device() if fresh else None, []
    async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
        for feeds in feed_sets:
            before = counts(session)
            outputs = await session.run(feeds)
            runs.append((outputs, since(before, counts(session))))
    return runs


async def decode(model, feeds, steps, forced=None, fresh=False):
    """Decode with the cache on the GPU. Gives (last logits, added counts) for each step."""
    device, history = await onnxide.request_device() if fresh else None, []
    async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
        cache = [output.name for output in session.outputs if output.name != "logits"]
        for step in range(steps):
            before = counts(session)
            outputs = await session.run(feeds, keep=cache)
            logits = outputs["logits"][0, -1]
            history.append((logits, since(before, counts(session))))
            following = next_step(feeds, outputs, forced[step] if forced else logits.argmax())
            needed = {id(value) for value in following.values()}
            for value in [*feeds.values(), *outputs.values()]:
                if isinstance(value, onnxide.Tensor) and id(value) not in needed:
                    value.close()
            feeds = following
    return history
