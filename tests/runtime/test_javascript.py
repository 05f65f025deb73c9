"""What only the JavaScript interface has: signals and typed arrays."""

import json

import pytest

import onnxide
from tests.runtime.sabotage import javascript
from tests.runtime.samples import counting_loop, negation

pytestmark = pytest.mark.runtimes("chromium", "node")


async def run_script(source, model):
    """Call a JavaScript function on a session of `model`, and give what it returns."""
    from pyodide.ffi import to_js

    script = javascript(f"""async (bytes) => {{
      const session = await onnxide.load(bytes);
      const outcome = (run) => run.then(({{ y }}) => y.data[0], (error) => error.code);
      try {{
        return JSON.stringify(await ({source})(session, outcome));
      }} finally {{
        session.close();
      }}
    }}""")
    return json.loads(await script(to_js(model.SerializeToString())))


def test_a_queued_run_is_cancelled_without_waiting_its_turn(gpu):
    source = """async (session, outcome) => {
      const x = { type: "float32", dims: [3, 4], data: new Float32Array(12) };
      const start = (count, signal) =>
        outcome(session.run({ x, trips: { type: "int64", dims: [], data: [count] } }, { signal }));
      const [first, second] = [new AbortController(), new AbortController()];
      const endless = start(2 ** 50, first.signal);
      const [queued, last] = [start(1, second.signal), start(3)];
      second.abort();
      const early = await queued;
      first.abort();
      return [early, await endless, await last];
    }"""
    assert gpu.call(run_script, source, counting_loop()) == ["cancelled", "cancelled", 3]


def test_small_and_large_feeds_are_snapshots(gpu):
    source = """(session, outcome) => Promise.all([1, 4096].map((rows) => {
      const data = new Float32Array(4 * rows).fill(5);
      const pending = session.run({ x: { type: "float32", dims: [rows, 4], data } });
      data.fill(0);
      return outcome(pending);
    }))"""
    assert gpu.call(run_script, source, negation()) == [-5, -5]


def test_wrong_feeds_and_options(gpu):
    source = """(session, outcome) => {
      const x = { type: "float32", dims: [1, 4], data: [1, 2, 3, 4] };
      const calls = [
        [{ x: { ...x, data: [1e39, 0, 0, 0] } }],
        [{ x: { ...x, data: new Float64Array(4) } }],
        [{ x: { ...x, dims: [2, 4] } }],
        [{ x: [x, null] }],
        [{ x }, { output: ["y"] }],
        [{ x }, { signal: true }],
        [new Map([["x", x]])],
      ];
      return Promise.all(calls.map((call) => outcome(session.run(...call))));
    }"""
    assert gpu.call(run_script, source, negation()) == [onnxide.InputError.code] * 6 + [-1]


def test_unusual_feeds_work_or_are_refused(gpu):
    source = """async (session, outcome) => {
      const run = (data) => outcome(session.run({ x: { type: "float32", dims: [3, 4], data } }));
      const resizable = new Float32Array(new ArrayBuffer(48, { maxByteLength: 96 })).fill(2);
      const holes = Object.assign(Array(12), [1]);
      const results = [];
      for (const data of [resizable, resizable, holes, new Proxy(new Float32Array(12), {})])
        results.push(await run(data));
      return results;
    }"""
    assert gpu.call(run_script, source, negation()) == [-2, -2, "input", "input"]


def test_sessions_and_tensors_work_as_reactive_state(gpu):
    """As in Vue, every plain object or instance that is reached through a proxy gets one too."""
    source = """async (plain, outcome) => {
      const wraps = (x) => /Object]|t Array]/.test(Object.prototype.toString.call(x));
      const reactive = (x) =>
        wraps(x) && Object.isExtensible(x)
          ? new Proxy(x, { get: (...args) => reactive(Reflect.get(...args)) })
          : x;
      const session = reactive(plain);
      const x = { type: "float32", dims: [3, 4], data: new Float32Array(12).fill(3) };
      const { y } = reactive(await session.run(reactive({ x }), reactive({ keep: ["y"] })));
      const found = [(await y.getData())[0], await outcome(session.run({ x: y }))];
      y.close();
      found.push(await outcome(session.run({ x: y })), session.device.lost);
      return [...found, session.placement().length];
    }"""
    assert gpu.call(run_script, source, negation()) == [-3, 3, "closed", False, 1]


@pytest.mark.runtimes("chromium")
def test_a_session_does_not_hold_on_to_the_bytes_it_came_from(gpu):
    async def is_collected(model):
        from pyodide.ffi import to_js

        return await javascript("""async (given) => {
          const watched = new WeakRef(given.slice().buffer);
          const session = await onnxide.load(watched.deref());
          for (let i = 0; i < 5 && watched.deref(); i++) {
            await new Promise((resolve) => setTimeout(resolve, 10));
            await gc({ type: "major", execution: "async" });
          }
          const collected = !watched.deref();
          session.close();
          return collected;
        }""")(to_js(model))

    assert gpu.call(is_collected, negation().SerializeToString())
