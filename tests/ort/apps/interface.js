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
    const { inputNames, outputNames, inputMetadata } = session;
    await session.release();
    return {
      names: [inputNames, outputNames, inputMetadata, only, Object.keys(whole).includes("Tensor")],
      results: [y instanceof Tensor, plain(y), refused instanceof Error],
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

  /** A hand-written loop that looks into its cache. */
  async cache() {
    const externalData = [{ path: "./model.onnx_data", data: "/hub/llama/onnx/model.onnx_data" }];
    const session = await InferenceSession.create("/hub/llama/onnx/model.onnx", { externalData });
    const numbers = (...items) => new Tensor("int64", items, [1, items.length]);
    const empty = new Tensor("float32", [], [1, 2, 0, 16]);
    const step = (ids, positions, length, key, value) =>
      session.run({
        input_ids: numbers(...ids),
        position_ids: numbers(...positions),
        attention_mask: numbers(...Array(length).fill(1)),
        "past_key_values.0.key": key,
        "past_key_values.0.value": value,
      });
    const ids = Array.from({ length: 11 }, (_, i) => i);
    const first = await step(ids, ids, 11, empty, empty);
    const keys = [...first["present.0.key"].data];
    const second = await step([7], [11], 12, first["present.0.key"], first["present.0.value"]);
    return [keys, [...second["present.0.value"].data], plain(second.logits)];
  },
};

globalThis.perform = (name) => cases[name]();
