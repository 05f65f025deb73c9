// onnxruntime-web's own interface. Each case gives the same on the real package.

import * as ort from "onnxruntime-web/webgpu";
import whole from "onnxruntime-web";

ort.env.wasm.wasmPaths = "/peer/";
const { InferenceSession, Tensor } = ort;
const plain = ({ type, dims, data, location }) => ({ type, dims, location, data: [...data] });
const x = () => new Tensor("float32", [1, 2, 3, -4, 5, -6], [2, 3]);
const gain = () => new Tensor("int64", [2n]); // A scalar, fed as a vector of one.
const bytesOf = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());

const cases = {
  async session() {
    const session = await InferenceSession.create((await bytesOf("/hub/scale.onnx")).buffer, {
      executionProviders: ["wasm"],
      freeDimensionOverrides: { batch: 2 },
      graphOptimizationLevel: "all",
      logSeverityLevel: 3,
    });
    const feeds = { x: x(), gain: gain() };
    const { y } = await session.run(feeds);
    const refused = await session.run({ ...feeds, x: gain() }).catch((error) => error);
    const only = Object.keys(await session.run(feeds, ["negated"]));
    const longer = Object.assign(new Tensor("float32", [6, 5, 4, 3, 2, 1, 0]), { dims: [2, 3] });
    const cut = await session.run({ ...feeds, x: longer });
    const { inputNames, outputNames, inputMetadata } = session;
    await session.release();
    return {
      names: [inputNames, outputNames, inputMetadata, only, Object.keys(whole).includes("Tensor")],
      results: [plain(y), plain(cut.y), refused instanceof Error],
      classes: [y instanceof Tensor, y.constructor === Tensor],
    };
  },

  async buffers() {
    const session = await InferenceSession.create("/hub/scale.onnx", {
      executionProviders: ["webgpu"],
      preferredOutputLocation: { y: "gpu-buffer" },
    });
    const device = await ort.env.webgpu.device;
    const { y, negated } = await session.run({ x: x(), gain: gain() });
    const locations = [y.location, negated.location];
    const again = await session.run({ x: y, gain: gain() });
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const own = (buffer) => Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [2, 3] });
    const target = device.createBuffer({ size: 32, usage });
    await session.run({ x: own(y.gpuBuffer), gain: gain() }, { y: own(target) });
    const last = await session.run({ x: own(target), gain: gain() });
    await again.y.getData(true);
    y.dispose();
    return [locations, plain(again.y), plain(last.negated), y.location];
  },

  /** An output's buffer is the page's to write to, and a later run's too. */
  async reuse() {
    const session = await InferenceSession.create("/hub/scale.onnx", {
      executionProviders: [{ name: "webgpu" }],
      preferredOutputLocation: "gpu-buffer",
    });
    const device = await ort.env.webgpu.device;
    const { y, negated } = await session.run({ x: x(), gain: gain() });
    device.queue.writeBuffer(y.gpuBuffer, 0, Float32Array.of(10, 20));
    await session.run({ x: y, gain: gain() }, { negated });
    return [[...(await y.getData())], [...(await negated.getData())]];
  },

  /** A captured graph leaves its outputs on the GPU, in the same buffers each time. */
  async capture() {
    const { InferenceSession, Tensor, env } = whole;
    env.wasm.wasmPaths = "/peer/";
    const options = { executionProviders: ["webgpu"], enableGraphCapture: true };
    const session = await InferenceSession.create("/hub/square.onnx", options);
    const device = await env.webgpu.device;
    const { STORAGE, COPY_DST } = GPUBufferUsage;
    const input = device.createBuffer({ size: 16, usage: STORAGE | COPY_DST });
    const feeds = { x: Tensor.fromGpuBuffer(input, { dataType: "float32", dims: [4] }) };
    const run = (...numbers) => {
      device.queue.writeBuffer(input, 0, Float32Array.from(numbers));
      return session.run(feeds);
    };
    const { gpuBuffer } = (await run(1, 2, 3, 4)).y;
    await run(2, 3, 4, 5);
    const { y } = await run(5, 6, 7, 8);
    return [y.location, await readBuffer(device, gpuBuffer, 16), [...(await y.getData())]];
  },

  /** A hand-written loop that looks into its cache, in each way that a tensor on the host allows. */
  async cache() {
    const ways = [
      (tensor) => tensor.data,
      (tensor) => tensor.cpuData,
      (tensor) => tensor.getData(),
      (tensor) => tensor.reshape([tensor.size]).data,
      (tensor) => structuredClone(tensor).cpuData,
    ];
    const seen = [];
    for (const look of ways) {
      const session = await decoder();
      const first = await prompt(session);
      const keys = await look(first["present.0.key"]);
      seen.push([...keys]);
      keys.fill(0, 0, 64);
      seen.push(plain((await step(session, [7], 11, first)).logits));
      await session.release();
    }
    return seen;
  },

  /** A cache that is only fed back, and one that was asked for on the GPU and is used there. */
  async steps() {
    const session = await decoder();
    const second = await step(session, [7], 11, await prompt(session));
    const third = await step(session, [8], 12, second);
    globalThis.cacheLocation = third["present.0.value"].location;
    const asking = await decoder({
      executionProviders: ["webgpu"],
      preferredOutputLocation: "gpu-buffer",
    });
    const { gpuBuffer, dims } = (await prompt(asking))["present.0.value"];
    const values = await readBuffer(await ort.env.webgpu.device, gpuBuffer, 4 * dims[1] * 11 * 16);
    return [[...(await third["present.0.value"].getData())], values];
  },

  async reactive() {
    const session = reactive(await decoder());
    const first = reactive(await prompt(session));
    const second = reactive(await step(session, [7], 11, first));
    first["present.0.key"].dispose();
    await session.release();
    const options = { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer" };
    const scale = reactive(await InferenceSession.create("/hub/scale.onnx", options));
    const { y } = reactive(await scale.run(reactive({ x: x(), gain: gain() })));
    const again = reactive(await scale.run({ x: y, gain: gain() }));
    return [[...second["present.0.value"].data], [...(await again.y.getData())]];
  },
};

async function readBuffer(device, buffer, size) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const [seen, encoder] = [device.createBuffer({ size, usage }), device.createCommandEncoder()];
  encoder.copyBufferToBuffer(buffer, 0, seen, 0, size);
  device.queue.submit([encoder.finish()]);
  await seen.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(seen.getMappedRange())];
}

function decoder(options) {
  const externalData = [{ path: "./model.onnx_data", data: "/hub/llama/onnx/model.onnx_data" }];
  return InferenceSession.create("/hub/llama/onnx/model.onnx", { externalData, ...options });
}

const prompt = (session) => step(session, [...Array(11).keys()], 0, {});

function step(session, ids, start, before) {
  const numbers = (items) => new Tensor("int64", items, [1, items.length]);
  const empty = new Tensor("float32", [], [1, 2, 0, 16]);
  return session.run({
    input_ids: numbers(ids),
    position_ids: numbers(ids.map((_, i) => start + i)),
    attention_mask: numbers(Array(start + ids.length).fill(1)),
    "past_key_values.0.key": before["present.0.key"] ?? empty,
    "past_key_values.0.value": before["present.0.value"] ?? empty,
  });
}

/** As Vue wraps a component's state. */
function reactive(value) {
  const isWrapped = /Object]|\[object Array/.test({}.toString.call(value));
  return isWrapped && Object.isExtensible(value)
    ? new Proxy(value, { get: (...given) => reactive(Reflect.get(...given)) })
    : value;
}

globalThis.perform = (name) => cases[name]();
