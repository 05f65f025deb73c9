// Importing this gives Node a `navigator.gpu`, from Dawn, and reports its errors to the rig.

import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { requireAdapter, watchErrors } from "./watch.js";

const modules =
  process.env.ONNXIDE_NODE_MODULES ??
  fileURLToPath(new URL("../../web/node_modules", import.meta.url));
const { create, globals } = await import(pathToFileURL(join(modules, "webgpu/index.js")).href);

Object.assign(globalThis, globals);
globalThis.navigator ??= {};
// Dawn crashes if this object is collected, so it has to stay reachable from a global.
navigator.gpu = create([
  // The second gives subgroup matrices.
  "enable-dawn-features=vulkan_enable_f16_on_nvidia,allow_unsafe_apis",
  // Otherwise profiles are rounded to 65 microseconds.
  "disable-dawn-features=timestamp_quantization",
]);

const errorFile = process.env.ONNXIDE_WEBGPU_ERRORS;
if (errorFile) watchErrors((message) => appendFileSync(errorFile, `${message}\0`));
await requireAdapter();
