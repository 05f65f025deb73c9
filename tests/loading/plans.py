"""A page that runs saved plans, and the models to save."""

import json
import struct
from gzip import decompress

import numpy as np

import onnxide
from onnxide.__main__ import main
from tests.loading.samples import graph
from tests.rig.models import make_model, node, random_array

PAGE = """<!doctype html><script type="module">
import * as plan from "./plan.mjs";
const ARRAYS = { float32: Float32Array, int64: BigInt64Array, int32: Int32Array, bool: Uint8Array };
const revive = ({ type, dims, data }) =>
  ({ type, dims, data: ARRAYS[type].from(data, type === "int64" ? BigInt : Number) });
const each = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, convert(value)]));
Object.assign(window, plan, {
  toFeeds: (feeds) => each(feeds, revive),
  toPlain: (outputs) => each(outputs, (x) => ({ ...x, data: Array.from(x.data, Number) })),
});
</script>"""


class PlanPage:
    def __init__(self, page):
        self.page = page

    def evaluate(self, function, *arguments):
        """Call a JavaScript function. An OnnxideError becomes Python's error of the same code."""
        outcome = self.page.evaluate(
            f"""async (args) => {{
                try {{
                    return {{ value: await ({function})(...args) }};
                }} catch (error) {{
                    if (!(error instanceof OnnxideError)) throw error;
                    return {{ code: error.code, message: error.message }};
                }}
            }}""",
            list(arguments),
        )
        if "code" in outcome:
            raise onnxide.errors.from_code(outcome["code"], outcome["message"])
        return outcome.get("value")

    def run(self, url, *runs, **options):
        """Load a plan and give its outputs for each of `runs`."""
        results = self.evaluate(
            """async (url, runs, options) => {
                const session = await loadPlan(url);
                try {
                    const results = [];
                    for (const feeds of runs)
                        results.push(toPlain(await session.run(toFeeds(feeds), options)));
                    return results;
                } finally {
                    session.close();
                }
            }""",
            url,
            [plain(feeds) for feeds in runs],
            options,
        )
        return [arrays(outputs) for outputs in results]


def plain(feeds):
    return {
        name: {"type": x.dtype.name, "dims": list(x.shape), "data": x.ravel().tolist()}
        for name, x in feeds.items()
    }


def arrays(outputs):
    return {k: np.array(x["data"], x["type"]).reshape(x["dims"]) for k, x in outputs.items()}


def export(folder, model, *flags):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    assert main(["export", str(folder / "model.onnx"), *map(str, flags)]) == 0
    return (folder / "model.plan").read_bytes()


def unpack(plan):
    """A plan's description, and the data that follows it."""
    (length,) = struct.unpack_from("<I", plan, 12)
    return json.loads(decompress(plan[16 : 16 + length])), plan[16 + length :]


def shaders(compiled):
    """The text of every shader of the first segments of a description, or of its `software`."""
    segments = [segment for program in compiled["programs"] for segment in program["segments"]]
    return {shader["code"] for segment in segments for shader in segment["shaders"].values()}


def tokens(batch, length):
    return {"ids": np.arange(batch * length, dtype=np.int64).reshape(batch, length) * 7 % 100}


def encoder():
    """Large and small weights, and one that is derived from another."""
    constants = {
        "table": random_array((100, 64)),
        "weight": random_array((72, 64), seed=1) / 8,
        "bias": random_array(72, seed=2),
    }
    nodes = [
        node("Gather", "table ids", "embedded"),
        node("Abs", "weight", "positive"),
        node("Transpose", "positive", "turned"),
        node("MatMul", "embedded turned", "product"),
        node("Add", "product bias", "logits"),
        node("Softmax", "logits"),
    ]
    return make_model(nodes, tokens(1, 1), constants, free={"ids": ["batch", "length"]})


def branching_feeds(values, trips):
    return {"x": np.float32(values), "trips": np.array(trips, np.int64)}


def branching():
    """A size read from data, a condition computed from data, and a loop."""
    choice = {
        "then_branch": graph([node("Neg", "x", "negated")], "", "negated"),
        "else_branch": graph([node("Abs", "x", "absolute")], "", "absolute"),
    }
    step = [node("Add", "state x", "next"), node("Identity", "going", "still")]
    body = graph(step, "iteration going state", "still next")
    for info, code in zip((*body.input, *body.output), (7, 9, 1, 9, 1)):
        info.type.tensor_type.elem_type = code
    for info in body.input[:2]:
        info.type.tensor_type.shape.SetInParent()
    nodes = [
        node("NonZero", "x", "places"),
        node("ReduceSum", "x", "total", keepdims=0),
        node("Greater", "total zero", "positive"),
        node("If", "positive", "chosen", **choice),
        node("Loop", ["trips", "", "chosen"], "y", body=body),
    ]
    constants = {"zero": np.array(0, np.float32)}
    feeds = branching_feeds([1], 1)
    return make_model(nodes, feeds, constants, outputs=["places", "y"], free={"x": ["n"]})
