// Finds a WebGPU adapter, or says why there is none and what the visitor can do about it.

import { OnnxideError } from "../../common/errors.js";
import { installDawn } from "./dawn.js";

/** The feature by which an adapter for compatibility mode offers all of WebGPU after all. */
export const CORE = "core-features-and-limits";
const INFO = [
  "vendor",
  "architecture",
  "device",
  "description",
  "isFallbackAdapter",
  "subgroupMinSize",
  "subgroupMaxSize",
];

/** @param {GPUAdapterInfo | undefined} info @returns {Record<string, any>} */
export function describeAdapter(info) {
  const fields = /** @type {Record<string, any>} */ (info ?? {});
  return Object.fromEntries(INFO.map((name) => [name, fields[name] ?? null]));
}

export async function findAdapter() {
  const gpu = globalThis.navigator?.gpu ?? installDawn();
  if (!gpu) throw new OnnxideError("device", whyNoWebGpu());
  // Many phones have only compatibility mode, and offer it only when asked by name.
  for (const featureLevel of ["core", "compatibility"]) {
    const options = /** @type {const} */ ({ powerPreference: "high-performance", featureLevel });
    const adapter = await gpu.requestAdapter(options).catch(() => null);
    if (adapter) return adapter;
  }
  if (!globalThis.location)
    throw new OnnxideError("device", "WebGPU found no adapter: install or update the GPU's driver");
  throw new OnnxideError(
    "device",
    "WebGPU found no adapter: the GPU or its driver is blocked, or hardware acceleration is off. " +
      "Turn it on, or update the browser and the driver",
  );
}

function whyNoWebGpu() {
  if (globalThis.isSecureContext === false)
    return "there is no WebGPU on an insecure page: open it over https, or on localhost";
  return "this browser has no WebGPU, or has it off: update it, or try another browser";
}

/** Whether models can run here. It downloads nothing, and makes no device. */
export async function support() {
  try {
    const adapter = /** @type {any} */ (describeAdapter((await findAdapter()).info));
    return { ok: true, reason: null, adapter };
  } catch (error) {
    return { ok: false, reason: /** @type {Error} */ (error).message, adapter: null };
  }
}
