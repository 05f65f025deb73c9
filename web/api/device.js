// The device as JavaScript sees it. None of this needs Python.

import { adoptDevice, deviceById, methods } from "../bridge/bridge.js";
import { OnnxideError } from "../common/errors.js";
import { Proxyable, workThroughProxies } from "../common/proxies.js";

/** @import * as api from "../npm/onnxide.js" */

/** @implements {api.Device} */
class Device extends Proxyable {
  #inner;

  /** @param {number} id */
  constructor(id) {
    super();
    this.#inner = deviceById(id);
    this.gpuDevice = this.#inner.gpu;
    this.info = /** @type {api.Device["info"]} */ ({ ...this.#inner.info });
    this.limits = Object.freeze({ ...this.#inner.limits });
    this.features = new Set(this.#inner.features);
  }

  get lost() {
    return Boolean(this.#inner.loss);
  }

  memory() {
    const { bytes, pool, peakBytes } = this.#inner;
    return { live: bytes, idle: pool.idleBytes, peak: peakBytes };
  }

  destroy() {
    this.#inner.destroy();
  }
}
workThroughProxies(Device);

/** @type {WeakMap<GPUDevice, Device>} */
const wrappers = new WeakMap();

/** @param {GPUDevice} gpu */
export function wrapDevice(gpu) {
  const device = wrappers.get(gpu) ?? new Device(adoptDevice(gpu));
  wrappers.set(gpu, device);
  return device;
}

/**
 * The executor's id for what a user gave as `device`.
 * @param {api.Device | GPUDevice} device
 */
export function deviceId(device) {
  const gpu = /** @type {GPUDevice} */ (device instanceof Device ? device.gpuDevice : device);
  if (typeof gpu.createBuffer !== "function") {
    throw new OnnxideError("input", "device must be a GPUDevice, or come from requestDevice()");
  }
  return adoptDevice(gpu);
}

/** @type {typeof api.requestDevice} */
export async function requestDevice({ limits, features } = {}) {
  if (typeof features === "string") {
    throw new OnnxideError("input", "features must be a list of names, not one string");
  }
  const request = /** @type {(options: object) => Promise<any>} */ (methods.requestDevice);
  const { reply: id } = await request({ limits, features: features && [...features] });
  return wrapDevice(deviceById(id).gpu);
}
