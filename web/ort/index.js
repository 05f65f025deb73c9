// The entry point of `onnxide/ort`: onnxruntime-web's interface, with onnxide as its one backend.
// `env.versions.web` stays unset: libraries that see it download onnxruntime's WebAssembly.

import * as ort from "onnxruntime-common";

import { createHandler } from "./handler.js";

const backend = { init: async () => {}, createInferenceSessionHandler: createHandler };
for (const provider of ["webgpu", "wasm", "cpu", "webgl", "webnn", "xnnpack"])
  ort.registerBackend(provider, backend, 10);

export * from "onnxruntime-common";
export default ort;
