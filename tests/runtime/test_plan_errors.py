"""A saved plan has no compiler to start over with, and must get over a WebGPU error by itself."""

import itertools

import numpy as np
import pytest

import onnxide
from tests.runtime.sabotage import fail_once, javascript, watched_device
from tests.runtime.samples import assert_near, layers, rows


@pytest.mark.runtimes("chromium")
@pytest.mark.parametrize("kind", ["allocation", "binding"])
def test_each_call_of_a_first_run_fails_in_turn(gpu, dist, kind):
    async def run(web, model, matrix, kind):
        from pyodide.ffi import to_js

        x = rows(2)
        async with await onnxide.load(model) as session:
            await session.run({"x": x})
            plan = to_js(await session.save())
        _owner, raw = await watched_device()
        open_plan = javascript("""async (web, plan, device, data) => {
          const session = await (await import(`${web}/plan.mjs`)).loadPlan(plan, { device });
          const x = { type: "float32", dims: [2, 8], data };
          const run = () => session.run({ x }).then(({ y }) => y.data, (error) => error.code);
          return [run, session.close];
        }""")
        for skip in itertools.count():
            attempt, close = await open_plan(web, plan, raw, to_js(x.ravel().tolist()))
            restore = fail_once(raw, kind, skip)
            first = await attempt()
            happened = restore()
            assert_near(np.asarray((await attempt()).to_py()).reshape(2, -1), x @ matrix)
            close()
            if not happened:
                return skip
            assert first == ("limit" if kind == "allocation" else "device"), f"call {skip}"

    assert gpu.call(run, gpu.url(dist), *layers(), kind) >= 3
    assert gpu.take_errors()
