"""One sample of a job through the Python API, run under Pyodide. workload.js is its twin."""

from __future__ import annotations

import json
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import onnxide
from onnxide.ir import tuning


class Workload:
    def __init__(
        self, job: str, feed_bytes: Any, idle: Callable[[], Any], dispatch_count: Callable[[], int]
    ) -> None:
        self.job = json.loads(job)
        self.idle, self.dispatch_count = idle, dispatch_count
        data = feed_bytes.to_bytes()
        self.feeds = [{n: _array(data, **f) for n, f in s.items()} for s in self.job["feeds"]]
        self.outputs: dict[str, Any] = {}
        self.pasts = {n: n.replace("present", "past_key_values") for n in self.job["keep"]}

    async def load(self, url: str) -> None:
        # The developer's own `--tuning` argument, which may name `Tile`.
        debug = {"tuning": eval(f"dict({self.job['tuning']})", dict(vars(tuning)))}
        self.session = await onnxide.load(
            url, cpu_fallback=False, _debug=debug, **self.job["options"]
        )

    async def first(self) -> str:
        if self.job["inFlight"]:
            resident = {name: await _upload(array) for name, array in self.feeds[0].items()}
            self.feeds = [resident] * self.job["inFlight"]
        start = perf_counter()
        await self._run(self.feeds[0])
        await self.idle()
        first = perf_counter() - start
        return json.dumps({"first_ms": first * 1e3, "trace_ms": self.session.trace_seconds * 1e3})

    async def sample(self) -> str:
        dispatches: list[int] = []
        spent = await self._sample(lambda: dispatches.append(self.dispatch_count()))
        runs = len(self.job["tokens"] or self.feeds)
        return json.dumps([spent, (self.dispatch_count() - dispatches[0]) / runs])

    async def samples(self, milliseconds: float) -> str:
        """The loop is here, as a user's would be: a GPU that idles between calls slows down."""
        samples: list[float] = []
        start, spent = perf_counter(), 0.0
        while spent < milliseconds or not samples:
            sample = await self._sample()
            spent = (perf_counter() - start) * 1e3
            if spent >= milliseconds / 3:
                samples.append(sample)
        return json.dumps(samples)

    async def _sample(self, on_start: Callable[[], object] | None = None) -> float:
        tokens = self.job["tokens"]
        if tokens:
            await self._run(self.feeds[0])
        if on_start:
            on_start()
        start = perf_counter()
        if tokens:
            await self._decode()
        elif self.job["inFlight"]:
            await self._run_together()
        else:
            for feeds in self.feeds:
                await self._run(feeds)
        return (perf_counter() - start) * 1e3 / len(tokens or self.feeds)

    async def result(self, indices: str) -> str:
        output = self.outputs[self.job["result"]]
        array = await output.numpy() if isinstance(output, onnxide.Tensor) else output
        sample = array.reshape(-1)[json.loads(indices)].tolist()
        finite = [value if np.isfinite(value) else None for value in sample]
        return json.dumps({"shape": array.shape, "sample": finite})

    async def profile(self) -> str:
        feeds = self.feeds[-1]
        if self.job["tokens"]:
            await self._run(feeds)
            feeds = dict(feeds)
            self._advance(feeds, step=0)
        # The first profiled run sets up its queries, and an idle GPU's clocks are slow to rise.
        await self.session.profile(feeds, keep=self.job["keep"])
        end = perf_counter() + 0.15
        while perf_counter() < end:
            _close(await self.session.run(feeds, keep=self.job["keep"]))
        dispatches = (await self.session.profile(feeds, keep=self.job["keep"])).dispatches
        return json.dumps([[d.kernel, list(d.nodes), d.milliseconds] for d in dispatches])

    async def _run_together(self) -> None:
        for run in [self.session.run(feeds, keep=self.job["keep"]) for feeds in self.feeds]:
            _close(self.outputs)
            self.outputs = await run

    async def _run(self, feeds: dict[str, Any]) -> None:
        _close(self.outputs)
        self.outputs = await self.session.run(feeds, keep=self.job["keep"])

    async def _decode(self) -> None:
        feeds = dict(self.feeds[0])
        for step in range(len(self.job["tokens"])):
            self._advance(feeds, step)
            self.outputs = await self.session.run(feeds, keep=self.job["keep"])
        for past in self.pasts.values():
            feeds[past].close()

    def _advance(self, feeds: dict[str, Any], step: int) -> None:
        for name, past in self.pasts.items():
            # The encoder's keys and values come from the prompt; later steps return dummies.
            if step and ".encoder." in name:
                self.outputs[name].close()
                continue
            if step:
                feeds[past].close()
            feeds[past] = self.outputs[name]
        length = self.feeds[0]["input_ids"].shape[1] + step
        following = {
            "input_ids": np.array([[self.job["tokens"][step]]], np.int64),
            "position_ids": np.array([[length]], np.int64),
            "attention_mask": np.ones((1, length + 1), np.int64),
            "use_cache_branch": np.array([True]),
        }
        feeds.update({name: array for name, array in following.items() if name in feeds})


def _close(outputs: dict[str, Any]) -> None:
    for output in outputs.values():
        if isinstance(output, onnxide.Tensor):
            output.close()


def _array(data: bytes, type: str, dims: list[int], offset: int, size: int) -> Any:
    return np.frombuffer(data, type, size, offset).reshape(dims)


def identity(dtype: str, shape_json: str) -> Any:
    """A model's bytes. Running it with `keep` is how an array gets onto the GPU."""
    from onnx import helper

    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (helper.make_tensor_value_info(name, code, json.loads(shape_json)) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "upload", [x], [y])
    return helper.make_model(graph).SerializeToString()


async def _upload(array: Any) -> Any:
    async with await onnxide.load(identity(array.dtype, json.dumps(array.shape))) as session:
        return (await session.run({"x": array}, keep=["y"]))["y"]
