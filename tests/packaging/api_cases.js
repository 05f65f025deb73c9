// The JavaScript interface. test_api.py runs each export in the warm runtime, with the URL of a
// folder of models and the values that model.onnx should give for `feeds()`.

const { OnnxideError, load, python, requestDevice } = globalThis.onnxide;

const feeds = () => ({
  x: { type: "float32", dims: [2, 3], data: new Float32Array([1, 2, 3, -4, 5, -6]) },
});

function equal(actual, expected) {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  if (got !== wanted) throw new Error(`expected ${wanted}, got ${got}`);
}

async function fails(action, code, part = "") {
  const error = await (async () => action())().then(
    () => new Error("nothing was thrown"),
    (thrown) => thrown,
  );
  if (!(error instanceof OnnxideError && error.code === code && error.message.includes(part))) {
    throw new Error(`expected ${code} with "${part}", got ${error.code}: ${error.message}`);
  }
}

export async function describesAndRuns(folder, expected) {
  const session = await load(`${folder}/model.onnx`, { cpuFallback: false });
  equal(session.inputs, [
    { name: "x", type: "float32", dims: ["batch", 3], sequence: false, optional: false },
  ]);
  equal([session.metadata.producerName, session.metadata.props], ["tests", { task_name: "none" }]);
  equal(session.operators, { MatMul: 1, Add: 1, Relu: 1 });
  const { y } = await session.run(feeds());
  equal([y.type, y.dims, [...y.data]], ["float32", [2, 4], expected]);
  equal(
    session.placement().map(({ node, place }) => `${node} ${place}`),
    ["dense gpu", "bias gpu", "relu gpu"],
  );
  equal(session.shaders("dense")[0].includes("@compute"), true);
  const profile = await session.profile(feeds());
  equal(JSON.parse(profile.chromeTrace()).traceEvents.length, profile.dispatches.length);
  session.close();
  session.close();
  await fails(() => session.run(feeds()), "closed");
  await fails(() => session.placement(), "closed");
}

export async function takesEveryKindOfSource(folder, expected) {
  const url = new URL(`${folder}/model.onnx`);
  const buffer = await (await fetch(url)).arrayBuffer();
  const padded = new Uint8Array([0, ...new Uint8Array(buffer), 0]).subarray(1, -1);
  const weights = await (await fetch(`${folder}/weights.bin`)).blob();
  const split = await (await fetch(`${folder}/split.onnx`)).blob();
  for (const [source, options] of [
    [url],
    [buffer],
    [padded],
    [new DataView(buffer)],
    [new (class Buffer extends Uint8Array {})(buffer)],
    [new Blob([buffer])],
    [`${folder}/split.onnx`],
    [split, { externalData: { "weights.bin": weights } }],
    [split, { externalData: new Map([["weights.bin", `${folder}/weights.bin`]]) }],
  ]) {
    const session = await load(source, options);
    equal([...(await session.run(feeds())).y.data], expected);
    session.close();
  }
}

export async function warmRunsLeavePythonAlone(folder, expected) {
  const session = await load(`${folder}/model.onnx`);
  await session.run(feeds());
  const pyodide = await python();
  const scope = pyodide.toPy({});
  pyodide.runPython(
    `import sys
called = []
sys.setprofile(lambda frame, event, _: called.append(frame.f_globals.get("__name__", "")))`,
    { globals: scope },
  );
  const { y } = await session.run(feeds());
  const calls = pyodide.runPython(
    "sys.setprofile(None); sum(name.startswith('onnxide') for name in called)",
    { globals: scope },
  );
  equal([calls, [...y.data]], [0, expected]);
  scope.destroy();
  session.close();
}

export async function keepsOutputsOnTheGpu(folder, expected) {
  const session = await load(`${folder}/model.onnx`);
  const { y } = await session.run(feeds(), { keep: ["y"] });
  session.close();
  equal([y.dims, [...(await y.getData())]], [[2, 4], expected]);
  y.close();
  await fails(() => y.getData(), "closed");
}

export async function sharesThePagesDevice(folder, expected) {
  const gpu = await (await navigator.gpu.requestAdapter()).requestDevice();
  const session = await load(`${folder}/model.onnx`, { device: gpu });
  equal([...(await session.run(feeds())).y.data], expected);
  equal([session.device.gpuDevice === gpu, session.device.memory().live > 0], [true, true]);
  session.close();
  equal(session.device.lost, false);
  gpu.destroy();
}

export async function requestsADevice(folder, expected) {
  const limits = { maxStorageBuffersPerShaderStage: 4 };
  const device = await requestDevice({ limits, features: [] });
  equal([device.limits.maxStorageBuffersPerShaderStage, device.features.size], [4, 0]);
  const session = await load(`${folder}/model.onnx`, { device });
  equal([session.device === device, [...(await session.run(feeds())).y.data]], [true, expected]);
  device.destroy();
  await fails(() => session.run(feeds()), "device-lost");
  session.close();
}

export async function errorsHaveCodes(folder) {
  const model = `${folder}/model.onnx`;
  await fails(() => load(`${folder}/absent.onnx`), "load", "404");
  await fails(() => load(new TextEncoder().encode("<!doctype html><p>Hello")), "load", "HTML");
  await fails(() => load(), "input");
  await fails(() => load(null), "input");
  await fails(() => load({}), "input");
  await fails(() => load(model, { cpu_fallback: false }), "input", "cpuFallback");
  await fails(() => load(model, { splitK: "sometimes" }), "input", "sometimes");
  await fails(() => load(model, { device: "gpu" }), "input", "GPUDevice");
  await fails(() => requestDevice({ limits: { maxSpeed: 1 } }), "input", "maxSpeed");
  const session = await load(model);
  await fails(() => session.run({ z: feeds().x }), "input", "'z'");
  await fails(() => session.run({ x: { ...feeds().x, dims: [3, 2] } }), "input", "[3, 2]");
  session.close();
}

export async function reportsProgressAndCancels(folder, expected) {
  const model = `${folder}/model.onnx`;
  await fails(() => load(model, { signal: AbortSignal.abort() }), "cancelled");
  const controller = new AbortController();
  const midway = { signal: controller.signal, onProgress: () => controller.abort() };
  await fails(() => load(model, midway), "cancelled");
  const own = new Error("from the callback");
  const onProgress = () => {
    throw own;
  };
  equal((await load(model, { onProgress }).catch((error) => error)) === own, true);

  const reports = [];
  const session = await load(model, { onProgress: (...report) => reports.push(report) });
  const { byteLength } = await (await fetch(model)).arrayBuffer();
  equal(reports.at(-1), [byteLength, byteLength]);
  await fails(() => session.run(feeds(), { signal: AbortSignal.abort() }), "cancelled");
  equal([...(await session.run(feeds())).y.data], expected);
  session.close();
}
