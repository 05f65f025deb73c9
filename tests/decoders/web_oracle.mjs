// Runs models on onnxruntime-web's WebGPU provider: a line of JSON in, a line out.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const dist = join(process.env.ONNXIDE_NODE_MODULES, "onnxruntime-web/dist");
const ort = await import(pathToFileURL(join(dist, "ort.webgpu.min.mjs")).href);
ort.env.wasm.numThreads = 1;
ort.env.wasm.wasmBinary = readFileSync(join(dist, "ort-wasm-simd-threaded.asyncify.wasm"));

const KINDS = {
  float16: Uint16Array,
  float32: Float32Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
};
const bytes = (text) => Uint8Array.from(Buffer.from(text, "base64"));
const tensor = ([type, dims, data]) =>
  new ort.Tensor(type, new KINDS[type](bytes(data).buffer), dims);
const plain = ({ type, dims, data }) => [
  type,
  dims,
  Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64"),
];
const each = (values, change) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value)]));

for await (const line of createInterface({ input: process.stdin })) {
  const { model, feeds } = JSON.parse(line);
  try {
    const options = { executionProviders: ["webgpu"], logSeverityLevel: 3 };
    const session = await ort.InferenceSession.create(bytes(model), options);
    const outputs = each(await session.run(each(feeds, tensor)), plain);
    await session.release();
    console.log(JSON.stringify({ outputs }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
process.exit();
