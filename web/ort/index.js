// The entry point of `onnxide/ort`: onnxruntime-web's interface, with onnxide as its one backend.
// `env.versions.web` stays unset: libraries that see it download onnxruntime's WebAssembly.

import * as common from "onnxruntime-common";

import { createHandler } from "./handler.js";
import { Tensor } from "./tensors.js";

const backend = { init: async () => {}, createInferenceSessionHandler: createHandler };
for (const provider of ["webgpu", "wasm", "cpu", "webgl", "webnn", "xnnpack"])
  common.registerBackend(provider, backend, 10);

export * from "onnxruntime-common";
export { Tensor };
export default { ...common, Tensor };
